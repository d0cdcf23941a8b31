"""The per-point work of a dense grid: each row's cell."""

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

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int32_t *cells = &self.cells[start]
        cdef Py_ssize_t count = stop - start
        if self.floats:
            find_cells(self.floats + start * self.columns, count, self.columns, self.axes, cells)
        else:
            find_cells(self.doubles + start * self.columns, count, self.columns, self.axes, cells)


def bin_points(points, axes, int threads):
    """Each row's cell in C order, -1 outside the grid; for up to 3 axes."""
    cdef Bin job = Bin()
    if not points.shape[1] == len(axes) <= 3:
        raise ValueError("one axis for each of at most 3 columns is needed")
    job.read(points)
    job.axes[1].cells = job.axes[2].cells = 1
    for i, axis in enumerate(axes):
        job.axes[i] = axis_from(axis)
    job.cells = cells = np.empty(len(points), np.int32)
    job.run(len(points), PIECE, threads)
    return cells
