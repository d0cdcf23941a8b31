# The routines that routines.pxd lists. The three routines_*.pyx each compile this text
# for their instruction set. Everything is inlined into `specialise`, which turns the norm and the
# usual numbers of columns into constants.

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t
from libc.string cimport memcpy

from mpi_cluster.kernels.simd.routines cimport (
    CHEBYSHEV, EUCLIDEAN, LANES, MANHATTAN, PLACES, QUICK_DIMS, SLOTS,
    CLIMB, COLLECT, LIGHTEST, MOST_PENDING, SMALLEST, Batch, Goal, Layout, Node, Probe, Radii,
    Routines, first_bits, lowest_bit, pop_bit, prefetch_leaf,
)
from mpi_cluster.kernels.base.types cimport real

cdef enum Use:
    SIFT, TOUCHING, ENCLOSING, TIGHT, TILE, TALLY, MEASURE, SPREAD, FOCUS, COUNT, PAIRS

include "distance.pxi"
include "panel_filter.pxi"
include "leaf_filter.pxi"
include "hit_lists.pxi"
include "own_radii.pxi"


cdef inline uint32_t on_points(
    Use use, Form form, Probe *probe, const real *values, int32_t node, uint32_t mask
) noexcept nogil:
    if use == COUNT:
        return count_quickly(form, probe, values)
    if use == PAIRS:
        return list_pairs(form, probe, values)
    return against_leaf(use, form, probe, probe.tree.nodes + node, values, mask)


cdef inline uint32_t perform(
    Use use, Form form, Probe *probe, int32_t node, uint32_t mask
) noexcept nogil:
    cdef const Layout *tree = probe.tree
    cdef const double *lower = tree.lower + node
    cdef const double *upper = tree.upper + node
    if use == SIFT:
        mask &= children_near(form, probe, node, probe.lower, probe.upper, probe.stride, NULL)
        return sift_children(form, probe, node, mask)
    if use == TOUCHING:
        return mask & rows_near(form, probe, lower, upper, False)
    if use == ENCLOSING:
        return mask & rows_near(form, probe, lower, upper, True)
    if use == TIGHT:
        return mask & measure_lanes(
            form, DIAGONALS, lower, upper, tree.stride, lower, upper, 0, probe.limit, NULL, 0
        )
    if use == MEASURE and node >= tree.leaves:
        lower = probe.lanes + mask
        return children_near(form, probe, node, lower, lower, LANES, probe.reduced)
    if use == SPREAD:
        return spread_leaves(form, probe, node, mask)
    if use == FOCUS:
        return focus_batch(form, probe)
    if tree.single and not form.clocks:
        return on_points(use, form, probe, <const float *>tree.values, node, mask)
    return on_points(use, form, probe, <const double *>tree.values, node, mask)


cdef inline uint32_t by_width(
    Use use, int norm, Probe *probe, int32_t node, uint32_t mask
) noexcept nogil:
    if probe.tree.dims == 3:
        return perform(use, Form(norm, 3, NULL, 0, NULL), probe, node, mask)
    if probe.tree.dims == 2:
        return perform(use, Form(norm, 2, NULL, 0, NULL), probe, node, mask)
    return perform(use, Form(norm, probe.tree.dims, NULL, 0, NULL), probe, node, mask)


cdef inline uint32_t with_time(Use use, Probe *probe, int32_t node, uint32_t mask) noexcept nogil:
    cdef const Layout *tree = probe.tree
    cdef const double *periods = tree.periods if probe.wraps else NULL
    cdef const double *window = &tree.window[0]
    if tree.norm != EUCLIDEAN or periods or tree.clocks > 1:
        return perform(
            use, Form(tree.norm, tree.dims, periods, tree.clocks, window), probe, node, mask
        )
    if tree.dims == 3:
        return perform(use, Form(EUCLIDEAN, 3, NULL, 1, window), probe, node, mask)
    if tree.dims == 4:
        return perform(use, Form(EUCLIDEAN, 4, NULL, 1, window), probe, node, mask)
    return perform(use, Form(EUCLIDEAN, tree.dims, NULL, 1, window), probe, node, mask)


cdef inline uint32_t specialise(Use use, Probe *probe, int32_t node, uint32_t mask) noexcept nogil:
    cdef const Layout *tree = probe.tree
    if tree.clocks:
        return with_time(use, probe, node, mask)
    if probe.wraps:
        return perform(use, Form(tree.norm, tree.dims, tree.periods, 0, NULL), probe, node, mask)
    if tree.norm == EUCLIDEAN:
        return by_width(use, EUCLIDEAN, probe, node, mask)
    if tree.norm == MANHATTAN:
        return by_width(use, MANHATTAN, probe, node, mask)
    return by_width(use, CHEBYSHEV, probe, node, mask)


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


cdef uint32_t spread(Probe *probe, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(SPREAD, probe, node, mask)


cdef void focus(Probe *probe) noexcept nogil:
    probe.batch.quick = specialise(FOCUS, probe, 0, 0)


cdef void count(Probe *probe, const int32_t *leaves, int size) noexcept nogil:
    cdef uint32_t doubtful = probe.rows
    cdef int slot
    probe.batch.leaves, probe.batch.size = leaves, size
    if probe.batch.quick:
        doubtful = specialise(COUNT, probe, 0, 0)
    for slot in range(size):
        doubtful &= probe.rows
        if not doubtful:
            break
        probe.rows &= ~tally(probe, leaves[slot], touching(probe, leaves[slot], doubtful))


cdef int pairs(Probe *probe, const int32_t *leaves, int size) noexcept nogil:
    probe.batch.leaves, probe.batch.size = leaves, size
    return specialise(PAIRS, probe, 0, 0)


cdef Routines table = Routines(
    sift, touching, enclosing, tight, tile, tally, measure, spread, focus, count, pairs,
    count_hits, lower_labels, walk_radii,
)
routines = PyCapsule_New(&table, NULL, NULL)
