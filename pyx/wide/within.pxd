from libc.stdint cimport int32_t, int64_t, uint32_t

from mpi_cluster.kernels.wide.pair_scan cimport PairScan

cdef struct Pairs:  # of one point, with the masked hosts from `first` on
    int32_t point, first
    uint32_t hosts


cdef class Within(PairScan):
    cdef double limit

    cdef void take(self, const Pairs *pairs, int count) noexcept nogil


cdef class Count(Within):
    cdef readonly object weights, sums
    cdef int64_t[::1] weight_of, sum_of
    cdef int64_t enough

    cdef void add(self, int32_t point, int64_t weight) noexcept nogil
