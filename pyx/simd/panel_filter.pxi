# Approximate distances from rows to a panel, a few rows at a time with the sums held in registers.
# A sum only grows, so the rows are given up once every pair is out of reach.

from libc.math cimport rint

from mpi_cluster.kernels.simd.panel_filter cimport (
    CLIPPED, FAR, PANEL, STRIDE, Filter, Meeting, Shape, Source
)

cdef extern from "vectors.h" nogil:
    ctypedef float floats  # 2 * WIDTH of them
    enum: FLOATS
    floats splat_floats(float value)
    floats load_floats(const float *values)
    void store_floats(float *values, floats lanes)
    floats add_square(floats total, floats gap)
    floats magnitude(floats gap)
    floats larger_floats(floats a, floats b)
    floats smaller_floats(floats a, floats b)
    uint32_t floats_at_most(floats a, floats b)

cdef enum:
    ROWS = 4  # that are screened together,
    HALVES = 2  # against so many vectors of lanes
    BLIND_BITS = 4


cdef inline floats add_term(int norm, floats total, floats gap) noexcept nogil:
    if norm == EUCLIDEAN:
        return add_square(total, gap)
    return total + magnitude(gap) if norm == MANHATTAN else larger_floats(total, magnitude(gap))


cdef inline floats wrapped(floats gap, floats period) noexcept nogil:
    return smaller_floats(magnitude(gap), period - magnitude(gap))


cdef inline floats as_sum(int norm, floats distance, float factor) noexcept nogil:
    """A negative distance stays negative."""
    distance = distance * splat_floats(factor)
    return distance * magnitude(distance) if norm == EUCLIDEAN else distance


cdef inline floats outer_limit(
    int norm, const Shape *shape, const Meeting *meeting, Py_ssize_t lane, float reach, float slack
) noexcept nogil:
    cdef floats either = larger_floats(load_floats(meeting.lane_reach + lane), splat_floats(reach))
    cdef floats both = load_floats(meeting.lane_slack + lane) + splat_floats(slack)
    return as_sum(norm, either + both, 1 + shape.rounding)


cdef inline uint32_t judge(
    int norm, const Shape *shape, Meeting *meeting, int row, Py_ssize_t lane, floats total,
    uint32_t hit,
) noexcept nogil:
    """Record one vector of a row's sums. Gives the rows that are `hit` now."""
    cdef float reach = meeting.reach[row], slack = meeting.slack[row]
    cdef floats limit = outer_limit(norm, shape, meeting, lane, reach, slack)
    cdef uint32_t possible = floats_at_most(total, limit)
    if not possible:
        return hit
    if not hit >> row & 1:
        meeting.possible[row] = meeting.sure[row] = 0
    limit = splat_floats(min(reach, FAR) - slack) - load_floats(meeting.lane_slack + lane)
    meeting.possible[row] |= possible << lane
    meeting.sure[row] |= floats_at_most(total, as_sum(norm, limit, 1 - shape.rounding)) << lane
    store_floats(&meeting.sums[row][lane], total)
    return hit | 1u << row


cdef inline void add_columns(
    int norm, const float *periods, const float *lanes, const float **rows, Py_ssize_t first,
    floats *totals,
) noexcept nogil:
    """Two of them: the compiler would not unroll a loop over all of a stride."""
    cdef Py_ssize_t column, axis, row, half, i
    cdef floats gap
    for column in range(2):
        axis = first + column
        for row in range(ROWS):
            for half in range(HALVES):
                gap = load_floats(lanes + axis * PANEL + half * FLOATS)
                gap, i = gap - splat_floats(rows[row][axis]), row * HALVES + half
                if periods:
                    gap = wrapped(gap, splat_floats(periods[axis]))
                totals[i] = add_term(norm, totals[i], gap)


cdef inline bint any_within(const floats *totals, const floats *limits) noexcept nogil:
    cdef floats[HALVES] least
    cdef Py_ssize_t half, row
    for half in range(HALVES):
        least[half] = totals[half]
        for row in range(1, ROWS):
            least[half] = smaller_floats(least[half], totals[row * HALVES + half])
    return floats_at_most(least[0], limits[0]) | floats_at_most(least[1], limits[1])


cdef inline uint32_t screen_rows(
    int norm, const float *periods, const Shape *shape, Meeting *meeting, const float *panel,
    uint32_t rows,
) noexcept nogil:
    cdef floats[ROWS * HALVES] totals
    cdef floats[HALVES] limits
    cdef const float *values[ROWS]
    cdef int[ROWS] chosen
    cdef Py_ssize_t stride = 0, axis, row, half, block, lane, i
    cdef Py_ssize_t strides = (shape.dims + STRIDE - 1) // STRIDE, blind = meeting.blind
    cdef uint32_t hit = 0
    cdef float reach, slack
    while rows:
        reach, slack = -INFINITY, 0
        for row in range(ROWS):
            chosen[row] = pop_bit(&rows) if rows else chosen[0]
            values[row] = meeting.rows + chosen[row] * shape.width
            reach = max(reach, meeting.reach[chosen[row]])
            slack = max(slack, meeting.slack[chosen[row]])
        for block in range((meeting.lanes + HALVES * FLOATS - 1) // (HALVES * FLOATS)):
            lane = block * HALVES * FLOATS
            for half in range(HALVES):
                limits[half] = outer_limit(norm, shape, meeting, lane + half * FLOATS, reach, slack)
            for i in range(ROWS * HALVES):
                totals[i] = splat_floats(0)
            for stride in range(strides):
                axis = stride * STRIDE
                add_columns(norm, periods, panel + lane, values, axis, totals)
                add_columns(norm, periods, panel + lane, values, axis + 2, totals)
                add_columns(norm, periods, panel + lane, values, axis + 4, totals)
                add_columns(norm, periods, panel + lane, values, axis + 6, totals)
                if stride >= blind >> BLIND_BITS and not any_within(totals, limits):
                    break
            else:
                for row in range(ROWS):
                    for half in range(HALVES):
                        hit = judge(
                            norm, shape, meeting, chosen[row], lane + half * FLOATS,
                            totals[row * HALVES + half], hit,
                        )
            # Looks cost time. The first settles where it is too late about one time in eight.
            blind = max(blind - 7, 0) if stride == blind >> BLIND_BITS else blind + 1
    meeting.blind = blind
    return hit


cdef inline uint32_t screen_by_norm(
    const float *periods, const Shape *shape, Meeting *meeting, const float *panel, uint32_t rows
) noexcept nogil:
    if shape.norm == EUCLIDEAN:
        return screen_rows(EUCLIDEAN, periods, shape, meeting, panel, rows)
    if shape.norm == MANHATTAN:
        return screen_rows(MANHATTAN, periods, shape, meeting, panel, rows)
    return screen_rows(CHEBYSHEV, periods, shape, meeting, panel, rows)


cdef uint32_t screen(
    const Shape *shape, Meeting *meeting, const float *panel, uint32_t rows
) noexcept nogil:
    cdef const float *periods = shape.scaled_periods
    if periods:
        return screen_by_norm(periods, shape, meeting, panel, rows)
    return screen_by_norm(NULL, shape, meeting, panel, rows)


cdef void read_point(
    const Shape *shape, const Source *source, Py_ssize_t row, double *point
) noexcept nogil:
    cdef Py_ssize_t axis, dims = shape.dims
    cdef double divisor
    if source.floats:
        for axis in range(dims):
            point[axis] = source.floats[row * dims + axis]
    else:
        memcpy(point, source.doubles + row * dims, dims * sizeof(double))
    if source.divisors:
        divisor = source.divisors[row]
        for axis in range(source.divided):
            point[axis] /= divisor


cdef void offset_point(
    const Shape *shape, const double *point, const double *origin, float *row
) noexcept nogil:
    cdef Py_ssize_t axis
    cdef double gap, scale = shape.scale
    for axis in range(shape.dims):
        gap = point[axis] - origin[axis]
        if shape.periods and shape.periods[axis] < INFINITY:
            gap -= shape.periods[axis] * rint(gap / shape.periods[axis])
        row[axis] = gap * scale
    for axis in range(shape.width // FLOATS):
        store_floats(row + axis * FLOATS, larger_floats(
            smaller_floats(load_floats(row + axis * FLOATS), splat_floats(CLIPPED)),
            splat_floats(-CLIPPED),
        ))


cdef inline void fold(int norm, float *lanes, int half) noexcept nogil:
    cdef int i
    for i in range(half if half < FLOATS else 0):
        lanes[i] = (
            max(lanes[i], lanes[half + i]) if norm == CHEBYSHEV else lanes[i] + lanes[half + i]
        )


cdef inline float shift_row(
    int norm, const float *periods, Py_ssize_t width, const float *row, const float *shift,
    float *moved,
) noexcept nogil:
    cdef floats gap, total = splat_floats(0)
    cdef float[16] lanes
    cdef Py_ssize_t part
    for part in range(width // FLOATS):
        gap = load_floats(row + part * FLOATS) + load_floats(shift + part * FLOATS)
        store_floats(moved + part * FLOATS, gap)
        if periods:
            gap = wrapped(gap, load_floats(periods + part * FLOATS))
        total = add_term(norm, total, gap)
    store_floats(lanes, total)
    fold(norm, lanes, 8)
    fold(norm, lanes, 4)
    fold(norm, lanes, 2)
    fold(norm, lanes, 1)
    return lanes[0]


cdef float shifted(
    const Shape *shape, const float *row, const float *shift, float *moved
) noexcept nogil:
    if shape.norm == EUCLIDEAN and not shape.scaled_periods:
        return shift_row(EUCLIDEAN, NULL, shape.width, row, shift, moved)
    return shift_row(shape.norm, shape.scaled_periods, shape.width, row, shift, moved)


cdef double measure_pair(const Shape *shape, const double *a, const double *b) noexcept nogil:
    """Only the first lane holds a point."""
    cdef double[LANES] reduced
    cdef Form form = Form(shape.norm, shape.dims, shape.periods, 0, NULL)
    if form.norm == EUCLIDEAN and not form.periods:  # the same call, but compiled for that case
        form = Form(EUCLIDEAN, form.dims, NULL, 0, NULL)
        measure_lanes(form, POINTS, a, a, 1, b, b, 1, 0, reduced, 0)
    else:
        measure_lanes(form, POINTS, a, a, 1, b, b, 1, 0, reduced, 0)
    return reduced[0]


cdef Filter filter_table = Filter(screen, read_point, offset_point, shifted, measure_pair)
panel_filter = PyCapsule_New(&filter_table, NULL, NULL)
