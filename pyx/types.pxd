# Types that the kernels share.

from libc.stdint cimport int32_t, int64_t

ctypedef fused real:
    float
    double

ctypedef fused label_t:
    int32_t
    int64_t

# What counting says of a point. FRINGE is not core, but may have a core in reach.
cdef enum:
    ALONE, FRINGE, CORE
