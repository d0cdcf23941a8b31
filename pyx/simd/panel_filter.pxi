# Approximate distances between two panels, a few rows at a time with the sums held in registers.
# Columns come in order of falling variance, so most pairs are out of reach after the first few.

from mpi_cluster.kernels.simd.panel_filter cimport PANEL, STRIDE, Screen, Screening

cdef extern from "vectors.h" nogil:
    ctypedef float floats  # 2 * WIDTH of them
    enum: FLOATS, PANEL_PARTS, PANEL_ROWS
    floats splat_floats(float value)
    floats load_floats(const float *values)
    floats add_square(floats total, floats gap)
    floats magnitude(floats gap)
    floats larger_floats(floats a, floats b)
    floats smaller_floats(floats a, floats b)
    uint32_t floats_at_most(floats a, floats b)


cdef inline floats add_term(int norm, floats total, floats gap) noexcept nogil:
    if norm == EUCLIDEAN:
        return add_square(total, gap)
    return total + magnitude(gap) if norm == MANHATTAN else larger_floats(total, magnitude(gap))


cdef inline uint32_t screen_rows(
    int norm, Screening *found, const float *panel, const float *other, int first
) noexcept nogil:
    cdef floats[8] totals  # PANEL_ROWS by PANEL_PARTS
    cdef floats gap, least
    cdef Py_ssize_t stride, axis, row, part, lane, i
    cdef uint32_t hit = 0
    cdef float outer = found.outer[first]
    for row in range(PANEL_ROWS):
        outer = max(outer, found.outer[first + row])
    for i in range(8):
        totals[i] = splat_floats(0)
    for stride in range(found.dims // STRIDE):
        for axis in range(stride * STRIDE, stride * STRIDE + STRIDE):
            for row in range(PANEL_ROWS):
                for part in range(PANEL_PARTS):
                    i = row * PANEL_PARTS + part
                    gap = load_floats(other + axis * PANEL + part * FLOATS)
                    gap = gap - splat_floats(panel[axis * PANEL + first + row])
                    totals[i] = add_term(norm, totals[i], gap)
        least = totals[0]
        for i in range(1, 8):
            least = smaller_floats(least, totals[i])
        if not floats_at_most(least, splat_floats(outer)):
            return 0
    for row in range(first, first + PANEL_ROWS):
        found.sure[row] = found.possible[row] = 0
    for row in range(PANEL_ROWS):
        for part in range(PANEL_PARTS):
            least, i = totals[row * PANEL_PARTS + part], first + row
            lane = part * FLOATS
            found.sure[i] |= floats_at_most(least, splat_floats(found.inner[i])) << lane
            found.possible[i] |= floats_at_most(least, splat_floats(found.outer[i])) << lane
        hit |= <uint32_t>(found.possible[first + row] != 0) << (first + row)
    return hit


cdef uint32_t screen_panels(
    Screening *found, const float *panel, const float *other, uint32_t rows
) noexcept nogil:
    cdef uint32_t hit = 0
    cdef int group, first
    for group in range(PANEL // PANEL_ROWS):
        first = group * PANEL_ROWS
        if not rows >> first & first_bits(PANEL_ROWS):
            continue
        if found.norm == EUCLIDEAN:
            hit |= screen_rows(EUCLIDEAN, found, panel, other, first)
        elif found.norm == MANHATTAN:
            hit |= screen_rows(MANHATTAN, found, panel, other, first)
        else:
            hit |= screen_rows(CHEBYSHEV, found, panel, other, first)
    return hit & rows


screen = PyCapsule_New(<void *><Screen>screen_panels, NULL, NULL)
