# What the passes make of a list of hits: all 16 rows at a time, so with no branch on a mask.

cdef extern from "vectors.h" nogil:
    ints is_zero(ints lanes)  # as all ones
    ints lower_unsigned(ints a, ints b)

cdef int32_t[LANES] ROW_BITS = [1 << row for row in range(LANES)]


cdef inline ints missed(uint16_t rows, int part) noexcept nogil:
    return is_zero(splat_ints(rows) & load_ints(&ROW_BITS[part * FLOATS]))


cdef void count_hits(int64_t *sums, const uint16_t *hits, int count) noexcept nogil:
    cdef ints[4] totals
    cdef int32_t[LANES] counts
    cdef int i, part
    for part in range(FLOAT_PARTS):
        totals[part] = splat_ints(count)
    for i in range(count):
        for part in range(FLOAT_PARTS):
            totals[part] = totals[part] + missed(hits[i], part)
    for part in range(FLOAT_PARTS):
        store_ints(&counts[part * FLOATS], totals[part])
    for i in range(LANES):
        sums[i] += counts[i]


cdef void lower_labels(
    uint32_t *lowest, const uint32_t *labels, const int32_t *positions, const uint16_t *hits,
    int count,
) noexcept nogil:
    cdef ints[4] least
    cdef ints label
    cdef int i, part
    for part in range(FLOAT_PARTS):
        least[part] = load_ints(lowest + part * FLOATS)
    for i in range(count):
        label = splat_ints(labels[positions[i] if positions else i])
        for part in range(FLOAT_PARTS):
            least[part] = lower_unsigned(least[part], label | missed(hits[i], part))
    for part in range(FLOAT_PARTS):
        store_ints(lowest + part * FLOATS, least[part])
