"""How many points share a grid cell with each of a few probes, in one pass and without an index."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from mpi_cluster.kernels.jobs cimport Job
from mpi_cluster.kernels.types cimport real

import numpy as np

cdef enum:
    PIECE = 1 << 10
    SPARE_BITS = 2  # so that few probes share a slot with another cell

cdef double WHOLE = 1.5 * 2.0**52  # adding it rounds to a whole number, in the low bits


cdef void hash_cells(
    const real[:, :] points, Py_ssize_t start, Py_ssize_t stop, double per_side, uint64_t *keys
) noexcept nogil:
    cdef Py_ssize_t row, axis
    cdef uint64_t key, bits
    cdef double cell
    for row in range(start, stop):
        key = 0
        for axis in range(points.shape[1]):
            cell = points[row, axis] * per_side + WHOLE
            memcpy(&bits, &cell, 8)
            key = ((key ^ key >> 29) + bits) * 0x9E3779B97F4A7C15ull
        keys[row - start] = key


cdef class Crowding(Job):
    cdef const float[:, :] narrow
    cdef const double[:, :] wide
    cdef bint single, noting
    cdef double per_side
    cdef int shift
    cdef uint64_t[::1] keys  # of the probes; then by slot
    cdef int64_t[:, ::1] counts  # thread, slot

    cdef take(self, points, int threads):
        self.single = points.itemsize == 4
        if self.single:
            self.narrow = points
        else:
            self.wide = points
        self.run(len(points), PIECE, threads)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef uint64_t[PIECE] found
        cdef uint64_t *keys = &self.keys[start] if self.noting else found
        cdef Py_ssize_t i, slot
        if self.single:
            hash_cells(self.narrow, start, stop, self.per_side, keys)
        else:
            hash_cells(self.wide, start, stop, self.per_side, keys)
        if not self.noting:
            for i in range(stop - start):
                slot = keys[i] >> self.shift
                if self.keys[slot] == keys[i]:
                    self.counts[thread, slot] += 1


def cell_counts(points, probes, double side, int threads):
    """Points in each probe's cell; -1 for the few probes whose slot another cell took."""
    cdef Crowding job = Crowding()
    bits = len(probes).bit_length() + SPARE_BITS
    keys, table = np.empty(len(probes), np.uint64), np.zeros(1 << bits, np.uint64)
    counts = np.zeros((threads, 1 << bits), np.int64)
    job.per_side, job.shift, job.keys, job.noting = 1 / side, 64 - bits, keys, True
    job.take(probes, threads)
    slots = (keys >> job.shift).astype(np.intp)
    table[slots] = keys
    job.keys, job.counts, job.noting = table, counts, False
    job.take(points, threads)
    return np.where(table[slots] == keys, counts[:, slots].sum(axis=0), -1)
