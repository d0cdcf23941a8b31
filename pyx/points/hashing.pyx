"""Hashes of numbers and of points' coordinates, and the rows that share a hash."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from mpi_cluster.kernels.base.rows cimport RowJob, value_at

import numpy as np

from mpi_cluster.base.arrays import large_empty

cdef enum:
    TOGETHER = 6  # rows: each step of one key waits for the last


cdef inline uint64_t mixed(uint64_t value) noexcept nogil:
    value = (value + 1) * 0x9E3779B97F4A7C15ULL
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9ULL
    value = (value ^ value >> 27) * 0x94D049BB133111EBULL
    return value ^ value >> 31


def splitmix64(values):
    """Steele, Lea and Flood's mixing function: consecutive integers to well-spread uint64."""
    hashes = values.astype(np.uint64, order="C")
    cdef uint64_t[::1] words = hashes.reshape(-1)
    cdef Py_ssize_t i
    with nogil:
        for i in range(words.shape[0]):
            words[i] = mixed(words[i])
    return hashes


cdef class Keys(RowJob):
    cdef uint64_t[::1] keys
    cdef const double[::1] divisors
    cdef Py_ssize_t divided

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i, axis
        cdef Py_ssize_t[TOGETHER] rows
        cdef uint64_t[TOGETHER] keys
        cdef uint64_t bits = 0
        cdef double value
        while start < stop:
            for i in range(TOGETHER):
                rows[i], keys[i] = min(start + i, stop - 1), 0
            for axis in range(self.columns):
                for i in range(TOGETHER):
                    value = value_at(self, rows[i], axis)
                    if axis < self.divided:
                        value /= self.divisors[rows[i]]
                    value += 0.0  # -0.0 is 0.0
                    memcpy(&bits, &value, sizeof(bits))
                    keys[i] = mixed(keys[i] ^ bits)
            for i in range(TOGETHER):
                self.keys[rows[i]] = keys[i]
            start += TOGETHER


def point_keys(points, int threads, divisors=None, Py_ssize_t divided=0):
    """A well-spread uint64 for each row, the same in float32 as in float64. See `Vectors`."""
    cdef Keys job = Keys()
    job.read(points)
    job.divisors, job.divided = divisors, 0 if divisors is None else divided
    job.keys = keys = large_empty(len(points), np.uint64)
    job.run(len(points), TOGETHER + (1 << 15) // points.shape[1], threads)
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
