from libc.stdint cimport int32_t

from mpi_cluster.kernels.simd.routines cimport TreeView


cdef class TiltedBounds:
    cdef const TreeView *tree
    cdef double reach
    cdef int32_t[::1] states  # by inner node
    cdef double[:, ::1] slabs  # by inner node: the lowest and highest height, then the normal

    cdef bint fit(self, int32_t node, double *slab, int32_t group) noexcept nogil
    cdef bint part(self, int32_t group, int32_t node) noexcept nogil
