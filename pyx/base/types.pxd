# Types that the kernels share.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void *place)

ctypedef fused real:
    float
    double

ctypedef fused label_t:
    int32_t
    int64_t

# What counting says of a point. FRINGE is not core, but may have a core in reach.
cdef enum:
    ALONE, FRINGE, CORE

cdef enum:
    NOT_CORE = -1  # in place of a parent in the union-find


cdef inline uint32_t mask_of_kind(const uint8_t *kinds, int size, uint8_t kind) noexcept nogil:
    """Which of up to 16 kinds are FRINGE, or CORE. Reads all 16, eight at a time."""
    cdef uint64_t[2] words
    cdef uint64_t ones = 0x0101010101010101, gather = 0x0102040810204080
    memcpy(words, kinds, 16)
    words[0] = (words[0] >> (kind - 1) & ones) * gather >> 56
    words[1] = (words[1] >> (kind - 1) & ones) * gather >> 56
    return (words[0] | words[1] << 8) & ((1u << size) - 1)
