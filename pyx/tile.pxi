# The one distance routine, `measure_lanes`, and the uses of it that tile.pxd lists.
#
# It measures 16 points or boxes, held in vector lanes, against one point or box: in float64, axis
# by axis, in column order. Rounding is monotone, so the same formula on the gap between two boxes
# never exceeds its value for points inside them, and the tree prunes exactly, with no margin.
#
# tile_baseline, tile_avx2 and tile_avx512 compile this text for their instruction sets. Everything
# is inlined into `specialise`, which turns the norm and the usual widths into constants.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, uint32_t

from mpi_cluster.kernels.tile cimport (
    CHEBYSHEV, EUCLIDEAN, LANES, MANHATTAN, Layout, Node, Probe, Routines, first_bits, pop_bit
)
from mpi_cluster.kernels.types cimport real

cdef extern from "vectors.h" nogil:
    ctypedef double vector  # WIDTH doubles, with C's arithmetic
    enum: WIDTH, PARTS
    vector splat(double value)
    vector load(const double *values)
    vector widen(const float *values)
    void store(double *values, vector lanes)
    vector larger(vector a, vector b)
    vector smaller(vector a, vector b)
    uint32_t at_most(vector a, vector b)
    int count_bits "__builtin_popcount"(uint32_t mask)

cdef enum Use:
    NEAR, SIFT, TOUCHING, ENCLOSING, TIGHT, TILE, TALLY, MEASURE

cdef struct Form:
    int norm
    Py_ssize_t dims
    const double *periods


cdef inline vector fetch(const real *values) noexcept nogil:
    if real is float:
        return widen(values)
    else:
        return load(values)


cdef inline uint32_t measure_lanes(
    Form form, bint boxes,
    const real *lower, const real *upper, Py_ssize_t stride,
    const double *one_lower, const double *one_upper, Py_ssize_t one_stride,
    double limit, double *reduced,
) noexcept nogil:
    """The lanes within `limit`. Swapping lower and upper on both sides gives the farthest."""
    cdef vector[LANES] totals
    cdef vector gap, low, high, one_low, one_high, zero = splat(0)
    cdef Py_ssize_t axis, part
    cdef uint32_t mask = 0
    for part in range(PARTS):
        totals[part] = zero
    for axis in range(form.dims):
        one_low, one_high = splat(one_lower[axis * one_stride]), splat(one_upper[axis * one_stride])
        for part in range(PARTS):
            low = fetch(lower + axis * stride + part * WIDTH)
            if boxes:
                high = fetch(upper + axis * stride + part * WIDTH)
                gap = larger(larger(low - one_high, one_low - high), zero)
                if form.periods:
                    low = splat(form.periods[axis]) - larger(high - one_low, one_high - low)
                    gap = smaller(gap, larger(low, zero))
            else:
                gap = low - one_low
                if form.periods:
                    gap = larger(gap, -gap)
                    gap = smaller(gap, splat(form.periods[axis]) - gap)
                if form.norm != EUCLIDEAN:
                    gap = larger(gap, -gap)
            if form.norm == EUCLIDEAN:
                gap = gap * gap
            if form.norm == CHEBYSHEV:
                totals[part] = larger(totals[part], gap)
            else:
                totals[part] = gap if axis == 0 and form.dims <= 3 else totals[part] + gap
    for part in range(PARTS):
        mask |= at_most(totals[part], splat(limit)) << (part * WIDTH)
        if reduced:
            store(reduced + part * WIDTH, totals[part])
    return mask


cdef inline uint32_t children_near(
    Form form, Probe *probe, int32_t node,
    const double *lower, const double *upper, Py_ssize_t stride, double *reduced,
) noexcept nogil:
    cdef const Layout *tree = probe.tree
    cdef int32_t first = tree.nodes[node].child
    return first_bits(tree.nodes[node].children) & measure_lanes(
        form, True, tree.lower + first, tree.upper + first, tree.stride,
        lower, upper, stride, probe.limit, reduced,
    )


cdef inline uint32_t rows_near(
    Form form, Probe *probe, const double *lower, const double *upper
) noexcept nogil:
    return measure_lanes(
        form, True, probe.lanes, probe.lanes, LANES,
        lower, upper, probe.tree.stride, probe.limit, NULL,
    )


cdef inline uint32_t sift_children(
    Form form, Probe *probe, int32_t node, uint32_t children
) noexcept nogil:
    cdef const double *lower = probe.tree.lower + probe.tree.nodes[node].child
    cdef const double *upper = probe.tree.upper + probe.tree.nodes[node].child
    cdef uint32_t found, kept = 0, rows = probe.rows
    cdef int child
    while children:
        child = pop_bit(&children)
        found = rows & rows_near(form, probe, lower + child, upper + child)
        probe.masks[child] = found
        kept |= <uint32_t>(found != 0) << child
    return kept


cdef inline uint32_t against_leaf(
    Use use, Form form, Probe *probe, const Node *leaf, const real *values, uint32_t rows
) noexcept nogil:
    cdef const real *points = values + leaf.begin * form.dims
    cdef const double *lanes = probe.lanes
    cdef Py_ssize_t row, size = leaf.size
    cdef uint32_t found, result = 0, present = first_bits(size)
    cdef double limit = probe.limit
    if use == MEASURE:
        return present & measure_lanes(
            form, False, points, points, size, lanes + rows, lanes + rows, LANES, limit,
            probe.reduced,
        )
    while rows:
        row = pop_bit(&rows)
        found = present & measure_lanes(
            form, False, points, points, size, lanes + row, lanes + row, LANES, limit, NULL
        )
        if use == TALLY:
            probe.sums[row] += count_bits(found)
            result |= <uint32_t>(probe.sums[row] >= probe.enough) << row
        else:
            probe.masks[row] = found
            result |= <uint32_t>(found != 0) << row
    return result


cdef inline uint32_t perform(
    Use use, Form form, Probe *probe, int32_t node, uint32_t mask
) noexcept nogil:
    cdef const Layout *tree = probe.tree
    cdef const double *lower = tree.lower + node
    cdef const double *upper = tree.upper + node
    if use == NEAR or use == SIFT:
        mask &= children_near(form, probe, node, probe.lower, probe.upper, probe.stride, NULL)
        return mask if use == NEAR else sift_children(form, probe, node, mask)
    if use == TOUCHING:
        return mask & rows_near(form, probe, lower, upper)
    if use == ENCLOSING or use == TIGHT:
        form.periods = NULL  # the direct way is never the shorter
        if use == ENCLOSING:
            return mask & rows_near(form, probe, upper, lower)
        return 1 & measure_lanes(
            form, True, upper, lower, tree.stride, upper, lower, tree.stride, probe.limit, NULL
        )
    if use == MEASURE and node >= tree.leaves:
        lower = probe.lanes + mask
        return children_near(form, probe, node, lower, lower, LANES, probe.reduced)
    if tree.single:
        return against_leaf(use, form, probe, tree.nodes + node, <const float *>tree.values, mask)
    return against_leaf(use, form, probe, tree.nodes + node, <const double *>tree.values, mask)


cdef inline uint32_t by_width(
    Use use, int norm, Probe *probe, int32_t node, uint32_t mask
) noexcept nogil:
    if probe.tree.dims == 3:
        return perform(use, Form(norm, 3, NULL), probe, node, mask)
    if probe.tree.dims == 2:
        return perform(use, Form(norm, 2, NULL), probe, node, mask)
    return perform(use, Form(norm, probe.tree.dims, NULL), probe, node, mask)


cdef inline uint32_t specialise(Use use, Probe *probe, int32_t node, uint32_t mask) noexcept nogil:
    cdef const Layout *tree = probe.tree
    if probe.wraps:
        return perform(use, Form(tree.norm, tree.dims, tree.periods), probe, node, mask)
    if tree.norm == EUCLIDEAN:
        return by_width(use, EUCLIDEAN, probe, node, mask)
    if tree.norm == MANHATTAN:
        return by_width(use, MANHATTAN, probe, node, mask)
    return by_width(use, CHEBYSHEV, probe, node, mask)


cdef uint32_t near(Probe *probe, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(NEAR, probe, node, mask)


cdef uint32_t sift(Probe *probe, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(SIFT, probe, node, mask)


cdef uint32_t touching(Probe *probe, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(TOUCHING, probe, node, mask)


cdef uint32_t enclosing(Probe *probe, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(ENCLOSING, probe, node, mask)


cdef uint32_t tight(Probe *probe, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(TIGHT, probe, node, mask)


cdef uint32_t tile(Probe *probe, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(TILE, probe, node, mask)


cdef uint32_t tally(Probe *probe, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(TALLY, probe, node, mask)


cdef uint32_t measure(Probe *probe, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(MEASURE, probe, node, mask)


cdef Routines table = Routines(near, sift, touching, enclosing, tight, tile, tally, measure)
routines = PyCapsule_New(&table, NULL, NULL)
