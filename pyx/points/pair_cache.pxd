from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

cdef enum:
    MOST_HITS = 255  # for one leaf

# Points of the tree, each with the rows of one leaf that are in its reach.
cdef struct Hits:
    int count
    int32_t positions[MOST_HITS + 1]
    uint32_t rows[MOST_HITS + 1]


cdef class PairCache:
    cdef Py_ssize_t used
    cdef int32_t[::1] positions
    cdef uint16_t[::1] rows
    cdef uint8_t[::1] counts  # by leaf
    cdef int64_t[::1] starts  # by group; negative if it is not known

    cdef bint has_room(self) noexcept nogil
    cdef void keep(self, int32_t group, int32_t first, int leaves, const Hits *hits) noexcept nogil
    cdef int64_t recall(
        self, int64_t start, int32_t leaf, uint32_t rows, int32_t before, const uint8_t *kinds,
        Hits *hits,
    ) noexcept nogil
