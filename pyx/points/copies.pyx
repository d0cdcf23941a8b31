"""A key for each point that depends only on its coordinates, and the rows that share a key."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from mpi_cluster.kernels.base.rows cimport RowJob, value_at

import numpy as np

from mpi_cluster.base.arrays import large_empty


cdef inline uint64_t splitmix64(uint64_t value) noexcept nogil:
    value = (value + 1) * 0x9E3779B97F4A7C15ULL
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9ULL
    value = (value ^ value >> 27) * 0x94D049BB133111EBULL
    return value ^ value >> 31


cdef class Keys(RowJob):
    cdef uint64_t[::1] keys

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, axis
        cdef uint64_t key, bits = 0
        cdef double value
        for row in range(start, stop):
            key = 0
            for axis in range(self.columns):
                value = value_at(self, row, axis) + 0.0  # -0.0 is 0.0
                memcpy(&bits, &value, sizeof(bits))
                key = splitmix64(key ^ bits)
            self.keys[row] = key


def point_keys(points, int threads):
    """A well-spread uint64 for each row, the same in float32 as in float64."""
    cdef Keys job = Keys()
    job.read(points)
    job.keys = keys = large_empty(len(points), np.uint64)
    job.run(len(points), 1 << 12, threads)
    return keys


def first_with_key(const uint64_t[::1] keys):
    """For each row, the first row that has its key."""
    cdef Py_ssize_t row
    cdef uint64_t slot, mask = (<uint64_t>2 << int(len(keys)).bit_length()) - 1
    cdef int32_t[::1] table = np.zeros(mask + 1, np.int32)  # a row + 1
    firsts = np.empty(len(keys), np.int64)
    cdef int64_t[::1] first_of = firsts
    for row in range(keys.shape[0]):
        slot = keys[row] & mask
        while table[slot] and keys[table[slot] - 1] != keys[row]:
            slot = (slot + 1) & mask
        if not table[slot]:
            table[slot] = row + 1
        first_of[row] = table[slot] - 1
    return firsts
