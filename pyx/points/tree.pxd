from libc.stdint cimport int32_t

from mpi_cluster.kernels.simd.routines cimport TreeView, Routines

cdef class Tree:
    cdef TreeView view
    cdef Routines routines
    cdef readonly int threads
    cdef readonly object rows  # int32: the input row at each position
    cdef readonly list levels  # the first node of each level from the leaves up, then their total
    cdef const int32_t *row_at
    cdef object values, boxes, nodes, periods  # own what `view` points to
