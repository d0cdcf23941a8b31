# A Z-order code interleaves the bits of a cell's coordinates, axis 0 lowest. Shifting it right by
# the number of axes gives the parent cell, so sorted cells stay sorted at every coarser level.

from libc.stdint cimport int32_t, int64_t

cdef enum:
    SPREAD_BITS = 10


cdef inline void fill_spread(int64_t *spread, int dims) noexcept nogil:
    """For each value of SPREAD_BITS bits, those bits `dims` apart, as far as they fit."""
    cdef int value
    spread[0] = 0
    for value in range(1, 1 << SPREAD_BITS):
        spread[value] = (spread[value >> 1] & (0x7FFFFFFFFFFFFFFFLL >> dims)) << dims | value & 1


cdef inline int32_t coordinate(int64_t code, int axis, int dims, int bits) noexcept nogil:
    cdef int32_t value = 0
    cdef int bit
    for bit in range(bits):
        value |= (code >> (bit * dims + axis) & 1) << bit
    return value
