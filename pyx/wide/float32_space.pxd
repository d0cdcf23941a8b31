from libc.stdint cimport int32_t

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.simd.panel_filter cimport PANEL, Filter, Meeting, Shape, Source

cdef extern from *:
    """
    #define NO_REACH (-1e30f)
    """
    const float NO_REACH  # of a point that wants no pair

cdef enum:
    TILE_PANELS = 8
    TILE = TILE_PANELS * PANEL  # the most points in a tile


cdef class Float32Space:
    cdef Shape shape
    cdef Filter filter
    cdef readonly object periods
    cdef const float[::1] scaled_periods, zeros


cdef struct Desk:  # one thread's room
    Meeting meeting
    float *panels  # of a tile
    float *shift
    double *point
    double *other


cdef class DeskJob(Job):
    cdef Float32Space space32
    cdef const Shape *shape
    cdef Filter filter
    cdef int threads
    cdef float[:, ::1] desks

    cdef int prepare(self, Float32Space space32, int threads) except -1
    cdef Desk *desk(self, int thread) noexcept nogil
    cdef void pack(self, const float *rows, Py_ssize_t count, float *panels) noexcept nogil
    cdef float shift_between(
        self, const double *centre, const double *origin, float *shift
    ) noexcept nogil


cdef class TileView:
    cdef object tiles
    cdef Source source
    cdef Py_ssize_t count
    cdef const int32_t[::1] rows, starts, cells
    cdef const float[:, ::1] residuals, margins
    cdef const float[::1] lengths, slacks
    cdef const double[:, ::1] centres


cdef Source source_of(vectors) except *
