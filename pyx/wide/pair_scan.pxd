from libc.stdint cimport int32_t, uint8_t, uint32_t

from mpi_cluster.kernels.simd.panel_filter cimport PANEL
from mpi_cluster.kernels.wide.float32_space cimport TILE_PANELS, Desk, DeskJob, TileView

cdef enum:
    NO_TAG = -1

cdef struct Summary:  # of some points in a row
    int32_t first, size
    int32_t tag  # that they all have, or NO_TAG
    float reach, length  # the greatest

cdef struct Turn:  # one tile's, against the rows that wait for it
    Desk *desk
    bint packed
    Summary tile
    int panel_count
    Summary panels[TILE_PANELS]
    int waiting
    int32_t points[PANEL]
    int32_t tags[PANEL]
    float gaps[PANEL]  # the least distance to the tile,
    float totals[PANEL]  # and the sum for that to its centre


cdef class PairScan(DeskJob):
    cdef TileView hosts, guests
    cdef readonly Py_ssize_t size, room  # the number of hosts, and the most guests
    cdef Py_ssize_t first_guest
    cdef readonly object reach
    cdef float[::1] reaches, slacks
    cdef const uint8_t[::1] parities
    cdef float[::1] tile_reaches, tile_lengths, tile_slacks  # the greatest in each guest tile
    cdef uint8_t[::1] alike  # whether it has one tag
    cdef bint at_home
    cdef bint needs_sums  # or else only which pairs are in reach

    cdef double exact(self, int32_t a, int32_t b, Desk *desk) noexcept nogil
    cdef void summarise(self, Summary *points) noexcept nogil
    cdef void refresh(self, Turn *turn) noexcept nogil
    cdef void begin(self, Turn *turn, Py_ssize_t tile) noexcept nogil
    cdef void flush(self, Turn *turn) noexcept nogil
    cdef void admit(self, Turn *turn, Py_ssize_t tile, Py_ssize_t other) noexcept nogil

    # What a pass overrides:
    cdef int32_t tag_of(self, int32_t point) noexcept nogil
    cdef void consume(self, Turn *turn, int32_t first, uint32_t rows) noexcept nogil
