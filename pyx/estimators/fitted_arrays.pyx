"""The arrays that a fitted estimator shows. NumPy would take a fifth of the whole fit over them."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from mpi_cluster.kernels.base.columns cimport copy_row
from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.base.rows cimport bytes_of

import numpy as np

from mpi_cluster.base.arrays import large_empty

cdef enum:
    PIECE = 1 << 12


cdef class Widen(Job):
    cdef const int32_t[::1] narrow
    cdef int64_t[::1] wide

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const int32_t *narrow = &self.narrow[0]
        cdef int64_t *wide = &self.wide[0]
        cdef Py_ssize_t i
        for i in range(start, stop):
            wide[i] = narrow[i]


def as_int64(labels, int threads):
    if labels.dtype != np.int32:
        return labels.astype(np.int64)
    cdef Widen job = Widen()
    wide = large_empty(len(labels), np.int64)
    job.narrow, job.wide = labels, wide
    job.run(len(labels), 16 * PIECE, threads)
    return wide


cdef class Select(Job):
    cdef const uint8_t[::1] chosen, points, copies
    cdef int64_t[::1] ends, rows  # `ends` is by piece: first its count, then the running total
    cdef Py_ssize_t size
    cdef bint counting

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const uint8_t *chosen = &self.chosen[0]
        cdef int64_t[PIECE] found
        cdef Py_ssize_t i, place, size = self.size
        cdef int count = 0
        if self.counting:
            for i in range(start, stop):
                count += chosen[i]
            self.ends[start // PIECE] = count
            return
        place = self.ends[start // PIECE - 1] if start else 0
        if place == self.ends[start // PIECE]:
            return
        cdef int64_t *rows = &self.rows[place]
        cdef char *copies = <char *>&self.copies[place * size]
        cdef const char *points = <const char *>&self.points[0]
        if self.ends[start // PIECE] - place == stop - start:
            for i in range(stop - start):
                rows[i] = start + i
            memcpy(copies, points + start * size, (stop - start) * size)
            return
        for i in range(start, stop):
            found[count] = i
            count += chosen[i]
        for i in range(count):
            rows[i] = found[i]
            copy_row(copies + i * size, points + found[i] * size, size)


def select_rows(points, chosen, int threads):
    """`np.flatnonzero(chosen)` and `points[chosen]`."""
    cdef Select job = Select()
    ends = np.zeros((len(points) + PIECE - 1) // PIECE + 1, np.int64)
    job.chosen, job.points, job.size = chosen.view(np.uint8), bytes_of(points), points[:1].nbytes
    job.ends, job.counting = ends, True
    job.run(len(points), PIECE, threads)
    count = ends.cumsum(out=ends)[len(ends) - 1]
    rows, dims = large_empty(count, np.int64), points.shape[1]
    copies = large_empty(count * dims, points.dtype).reshape(count, dims)
    job.rows, job.copies, job.counting = rows, bytes_of(copies), False
    job.run(len(points), PIECE, threads)
    return rows, copies
