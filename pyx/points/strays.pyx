"""The rows that lie outside an extent's spans. Each row's flag has one writer."""

from libc.stdint cimport int64_t, uint8_t

from mpi_cluster.kernels.base.rows cimport RowJob, value_at

import numpy as np


cdef class Strays(RowJob):
    cdef const int64_t[::1] axes
    cdef const double[:, ::1] stretches
    cdef uint8_t[::1] flags

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, row, axis
        cdef double value, low, high
        cdef uint8_t *flags = &self.flags[0]
        for i in range(self.axes.shape[0]):
            axis, low, high = self.axes[i], self.stretches[i, 0], self.stretches[i, 1]
            for row in range(start, stop):
                value = value_at(self, row, axis)
                if (value > low) & (value < high):
                    flags[row] = 1


def rows_within(points, axes, stretches, int threads):
    """Those with a value strictly inside any (start, stop) of `stretches`, on its own axis."""
    cdef Strays job = Strays()
    flags = np.zeros(len(points), bool)
    job.read(points)
    job.axes, job.stretches, job.flags = axes, stretches, flags.view(np.uint8)
    job.run(len(points), 1 << 10, threads)
    return np.flatnonzero(flags)
