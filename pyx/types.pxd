# Types that the kernels share.

from libc.stdint cimport int32_t, int64_t

ctypedef fused real:
    float
    double

ctypedef fused label_t:
    int32_t
    int64_t
