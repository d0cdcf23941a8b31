# The one exact distance routine, `measure_lanes`, and its direct uses.
#
# It measures 16 points or boxes, held in vector lanes, against one point or box: in float64, axis
# by axis, in column order. Rounding is monotone, so the same formula on the gap between two boxes
# never exceeds its value for points inside them, and the tree prunes exactly, with no margin.
# A time is no part of the distance, but one more condition on being in reach.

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

ctypedef fused other_real:
    float
    double

cdef enum Lanes:
    POINTS, BOXES, DIAGONALS

cdef struct Form:
    int norm
    Py_ssize_t dims
    const double *periods
    int clocks
    const double *window


cdef inline vector fetch(const real *values) noexcept nogil:
    if real is float:
        return widen(values)
    else:
        return load(values)


cdef inline uint32_t lanes_within(const vector *totals, double limit) noexcept nogil:
    cdef uint32_t mask = 0
    cdef Py_ssize_t part
    for part in range(PARTS):
        mask |= at_most(totals[part], splat(limit)) << (part * WIDTH)
    return mask


cdef inline uint32_t measure_lanes(
    Form form, Lanes kind,
    const real *lower, const real *upper, Py_ssize_t stride,
    const other_real *one_lower, const other_real *one_upper, Py_ssize_t one_stride,
    double limit, double *reduced, uint32_t watched,
) noexcept nogil:
    """The lanes within `limit`. Swapping lower and upper on both sides gives the farthest.

    Given `watched` lanes, it may stop once those are all past the limit, and leave partial sums.
    """
    cdef vector[LANES] totals
    cdef vector gap, low, high, one_low, one_high, early, late, zero = splat(0)
    cdef Py_ssize_t axis, part
    cdef uint32_t in_time = 0 if form.clocks else first_bits(LANES)
    for part in range(PARTS if form.clocks else 0):
        early = late = zero  # by how much the window is missed; with two axes, the sign is exact
        for axis in range(form.dims - form.clocks, form.dims):
            low = fetch(lower + axis * stride + part * WIDTH)
            high = low if kind == POINTS else fetch(upper + axis * stride + part * WIDTH)
            if kind == DIAGONALS:
                low, high, one_low, one_high = high, low, high, low
            else:
                one_low = splat(one_lower[axis * one_stride])
                one_high = splat(one_upper[axis * one_stride])
            gap = splat(form.window[axis - form.dims + form.clocks])
            early, late = early + (one_low - high - gap), late + (low - one_high - gap)
        in_time |= at_most(larger(early, late), zero) << (part * WIDTH)
    for part in range(PARTS):
        totals[part] = zero
    for axis in range(form.dims - form.clocks):
        one_low, one_high = splat(one_lower[axis * one_stride]), splat(one_upper[axis * one_stride])
        for part in range(PARTS):
            low = fetch(lower + axis * stride + part * WIDTH)
            if kind == DIAGONALS:
                gap = fetch(upper + axis * stride + part * WIDTH) - low
            elif kind == BOXES:
                high = fetch(upper + axis * stride + part * WIDTH)
                gap = larger(larger(low - one_high, one_low - high), zero)
                if form.periods:
                    low = splat(form.periods[axis]) - larger(high - one_low, one_high - low)
                    high = gap - splat(form.periods[axis])
                    gap = smaller(gap, larger(larger(low, high), zero))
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
        if axis % 8 == 7 and axis + 8 < form.dims and watched:  # a look must be able to save much
            if not watched & lanes_within(totals, limit):
                break
    for part in range(PARTS):
        if reduced:
            store(reduced + part * WIDTH, totals[part])
    return in_time & lanes_within(totals, limit)


cdef inline uint32_t children_near(
    Form form, Packet *packet, int32_t node,
    const double *lower, const double *upper, Py_ssize_t stride, double *reduced,
) noexcept nogil:
    cdef const TreeView *tree = packet.tree
    cdef int32_t first = tree.nodes[node].child
    return first_bits(tree.nodes[node].children) & measure_lanes(
        form, BOXES, tree.lower + first, tree.upper + first, tree.stride,
        lower, upper, stride, packet.limit, reduced, 0,
    )


cdef inline uint32_t rows_near(
    Form form, Packet *packet, const double *lower, const double *upper, bint farthest
) noexcept nogil:
    cdef const double *row_lower = packet.row_upper if farthest else packet.row_lower
    cdef const double *row_upper = packet.row_lower if farthest else packet.row_upper
    if farthest:
        lower, upper = upper, lower
    return measure_lanes(
        form, BOXES, row_lower, row_upper, packet.row_stride,
        lower, upper, packet.tree.stride, packet.limit, NULL, 0,
    )


cdef inline uint32_t sift_children(
    Form form, Packet *packet, int32_t node, uint32_t children
) noexcept nogil:
    cdef const double *lower = packet.tree.lower + packet.tree.nodes[node].child
    cdef const double *upper = packet.tree.upper + packet.tree.nodes[node].child
    cdef uint32_t found, kept = 0, rows = packet.rows
    cdef int child
    while children:
        child = pop_bit(&children)
        found = rows & rows_near(form, packet, lower + child, upper + child, False)
        packet.masks[child] = found
        kept |= <uint32_t>(found != 0) << child
    return kept


cdef inline uint32_t against_leaf(
    Use use, Form form, Packet *packet, const Node *leaf, const real *values, uint32_t rows
) noexcept nogil:
    cdef const real *points = values + leaf.begin * form.dims
    cdef const double *lanes = packet.lanes
    cdef Py_ssize_t row, size = leaf.size
    cdef uint32_t found, result = 0, present = first_bits(size)
    cdef double limit = packet.limit
    if use == MEASURE:
        return present & measure_lanes(
            form, POINTS, points, points, size, lanes + rows, lanes + rows, LANES, limit,
            packet.reduced, 0,
        )
    while rows:
        row = pop_bit(&rows)
        found = present & measure_lanes(
            form, POINTS, points, points, size, lanes + row, lanes + row, LANES, limit, NULL, 0
        )
        if use == TALLY:
            packet.sums[row] += count_bits(found)
            result |= <uint32_t>(packet.sums[row] >= packet.enough) << row
        else:
            packet.masks[row] = found
            result |= <uint32_t>(found != 0) << row
    return result
