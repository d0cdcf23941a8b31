from libc.stdint cimport int32_t, uint32_t

from mpi_cluster.kernels.base.rows cimport RowJob
from mpi_cluster.kernels.simd.panel_filter cimport Screen
from mpi_cluster.kernels.points.search cimport Search


cdef class Panels:
    cdef readonly object rows
    cdef const int32_t[::1] row_at
    cdef Py_ssize_t size, count, first_panel
    cdef const float[:, :, ::1] values  # panel, column, lane
    cdef const float[::1] inner, outer  # by position
    cdef float[:, :, ::1] boxes  # node, lower or upper, column
    cdef const int32_t[::1] telling  # by node: how many runs of its columns are worth testing
    cdef float[::1] reach  # by node: the greatest `outer` below it
    cdef RowJob points


cdef class Pairs(Search):
    cdef Panels queries, targets
    cdef Screen screen
    cdef int32_t[::1] settled  # by node of the targets: negative, or what `settle` gave
    cdef bint on_diagonal

    cdef sweep(self, Panels queries, Panels targets, int norm, double limit, int threads)
    cdef bint in_reach(self, int32_t query, int32_t target, int thread) noexcept nogil
    cdef bint boxes_meet(self, Py_ssize_t query, Py_ssize_t target) noexcept nogil
    cdef bint needless(self, Py_ssize_t query, Py_ssize_t target) noexcept nogil
    cdef void refresh(self, Py_ssize_t node) noexcept nogil
    cdef void meet(self, Py_ssize_t panel, Py_ssize_t other, int thread) noexcept nogil
    cdef void descend(
        self, Py_ssize_t block, Py_ssize_t node, Py_ssize_t first, Py_ssize_t width, int thread
    ) noexcept nogil

    # What a pass overrides:
    cdef int32_t settle(self, Py_ssize_t panel) noexcept nogil
    cdef bint agree(self, int32_t a, int32_t b) noexcept nogil
    cdef uint32_t wanted_rows(self, Py_ssize_t panel, Py_ssize_t other) noexcept nogil
    cdef void consume(
        self, Py_ssize_t panel, Py_ssize_t other, uint32_t rows, const uint32_t *masks
    ) noexcept nogil
