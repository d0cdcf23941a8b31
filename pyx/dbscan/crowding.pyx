"""Names for the cells of a grid, by which points can be counted without an index."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from mpi_cluster.kernels.base.rows cimport RowJob, value_at

import numpy as np

cdef enum:
    PIECE = 1 << 12

cdef double WHOLE = 1.5 * 2.0**52  # adding it rounds to a whole number, in the low bits


cdef class CellKeys(RowJob):
    cdef Py_ssize_t spacing
    cdef double per_side
    cdef uint64_t[::1] keys

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, axis
        cdef uint64_t bits, key
        cdef double cell
        for row in range(start, stop):
            key = 0
            for axis in range(self.columns):
                cell = value_at(self, row * self.spacing, axis) * self.per_side + WHOLE
                memcpy(&bits, &cell, 8)
                key = ((key ^ key >> 29) + bits) * 0x9E3779B97F4A7C15ull
            self.keys[row] = key


def cell_keys(points, Py_ssize_t spacing, double side, int threads):
    """A hash of the cell of every `spacing`-th point, whose high bits are well spread."""
    cdef CellKeys job = CellKeys()
    job.read(points)
    keys = np.empty(len(points[::spacing]), np.uint64)
    job.spacing, job.per_side, job.keys = spacing, 1 / side, keys
    job.run(len(keys), PIECE, threads)
    return keys
