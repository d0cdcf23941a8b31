"""The per-point work of a dense grid: each row's cell, and the cells' counts.

Each thread counts into a grid of its own.
"""

from libc.stdint cimport int32_t

from mpi_cluster.kernels.base.rows cimport RowJob
from mpi_cluster.kernels.base.types cimport real

import numpy as np

cdef Py_ssize_t PIECE = 1 << 12  # rows


cdef inline void find_cells(
    const real *rows, Py_ssize_t count, Py_ssize_t dims, const Axis *axes, int32_t *cells
) noexcept nogil:
    cdef Axis x = axes[0], y = axes[1], z = axes[2]
    cdef int32_t a, b = 0, c = 0
    cdef Py_ssize_t i
    for i in range(count):
        a = cell_along(rows[i * dims], &x)
        if dims > 1:
            b = cell_along(rows[i * dims + 1], &y)
        if dims > 2:
            c = cell_along(rows[i * dims + 2], &z)
        cells[i] = (a * y.cells + b) * z.cells + c if (a | b | c) >= 0 else -1


cdef class Bin(RowJob):
    cdef Axis axes[3]
    cdef int32_t[::1] cells
    cdef int32_t[:, ::1] counts  # thread, cell + 1
    cdef bint counting

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int32_t *cells = &self.cells[start]
        cdef int32_t *counts = &self.counts[thread, 1]
        cdef Py_ssize_t i, count = stop - start
        if self.floats:
            find_cells(self.floats + start * self.columns, count, self.columns, self.axes, cells)
        else:
            find_cells(self.doubles + start * self.columns, count, self.columns, self.axes, cells)
        for i in range(count if self.counting else 0):
            counts[cells[i]] += 1


def bin_points(points, axes, int threads, bint counting):
    """Each row's cell in C order, -1 outside the grid; and the flat counts, if `counting`."""
    cdef Bin job = Bin()
    if not points.shape[1] == len(axes) <= 3:
        raise ValueError("one axis for each of at most 3 columns is needed")
    job.read(points)
    size = 1
    job.axes[1].cells = job.axes[2].cells = 1
    for i, axis in enumerate(axes):
        job.axes[i], size = axis_from(axis), size * axis.cells
    size, job.counting = size if counting else 1, counting
    threads = max(1, min(threads, len(points) // size))  # no more counters than rows
    cells, counts = np.empty(len(points), np.int32), np.zeros((threads, size + 1), np.int32)
    job.cells, job.counts = cells, counts
    job.run(len(points), PIECE, threads)
    return cells, counts[:, 1:].sum(axis=0, dtype=np.int64)
