"""How many points share a grid cell with each of a few probes, in one pass and without an index."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from mpi_cluster.kernels.base.rows cimport RowJob, value_at

import numpy as np

cdef enum:
    PIECE = 1 << 10
    SPARE_BITS = 2  # so that few probes share a slot with another cell

cdef double WHOLE = 1.5 * 2.0**52  # adding it rounds to a whole number, in the low bits


cdef class Crowding(RowJob):
    cdef bint noting
    cdef Py_ssize_t spacing
    cdef double per_side
    cdef int shift
    cdef uint64_t[::1] keys  # of the probes; then by slot
    cdef int64_t[:, ::1] counts  # thread, slot

    cdef take(self, points, Py_ssize_t spacing, int threads):
        self.read(points)
        self.spacing = spacing
        self.run(len(points[::spacing]), PIECE, threads)

    cdef inline uint64_t key_of(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t axis
        cdef uint64_t bits, key = 0
        cdef double cell
        for axis in range(self.columns):
            cell = value_at(self, row, axis) * self.per_side + WHOLE
            memcpy(&bits, &cell, 8)
            key = ((key ^ key >> 29) + bits) * 0x9E3779B97F4A7C15ull
        return key

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i
        cdef uint64_t key
        for i in range(start, stop):
            key = self.key_of(i * self.spacing)
            if self.noting:
                self.keys[i] = key
            elif self.keys[key >> self.shift] == key:
                self.counts[thread, key >> self.shift] += 1


def cell_counts(points, Py_ssize_t spacing, probes, double side, int threads):
    """Of every `spacing`-th point, those in each probe's cell; -1 if another cell took its slot."""
    cdef Crowding job = Crowding()
    bits = len(probes).bit_length() + SPARE_BITS
    keys, table = np.empty(len(probes), np.uint64), np.zeros(1 << bits, np.uint64)
    counts = np.zeros((threads, 1 << bits), np.int64)
    job.per_side, job.shift, job.keys, job.noting = 1 / side, 64 - bits, keys, True
    job.take(probes, 1, threads)
    slots = (keys >> job.shift).astype(np.intp)
    table[slots] = keys
    job.keys, job.counts, job.noting = table, counts, False
    job.take(points, spacing, threads)
    return np.where(table[slots] == keys, counts[:, slots].sum(axis=0), -1)
