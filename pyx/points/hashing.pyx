"""Hashes of numbers and of points' coordinates, and the rows that are duplicates."""

cimport cython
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
    """A row's first `divided` columns stand for themselves over its divisor, as in `Vectors`."""

    cdef uint64_t[::1] keys
    cdef const double[::1] divisors
    cdef Py_ssize_t divided

    def __init__(self, points, keys, divisors, Py_ssize_t divided):
        self.read(points)
        self.keys, self.divisors, self.divided = keys, divisors, 0 if divisors is None else divided

    @cython.final
    cdef inline double coordinate(self, Py_ssize_t row, Py_ssize_t axis) noexcept nogil:
        cdef double value = value_at(self, row, axis)
        if axis < self.divided:
            value /= self.divisors[row]
        return value + 0.0  # -0.0 is 0.0

    @cython.final
    cdef inline bint are_equal(self, Py_ssize_t row, Py_ssize_t other) noexcept nogil:
        """Among a billion points, two that differ may well share a key."""
        cdef Py_ssize_t axis
        if self.keys[row] != self.keys[other]:
            return False
        for axis in range(self.columns):
            if self.coordinate(row, axis) != self.coordinate(other, axis):
                return False
        return True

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
                    value = self.coordinate(rows[i], axis)
                    memcpy(&bits, &value, sizeof(bits))
                    keys[i] = mixed(keys[i] ^ bits)
            for i in range(TOGETHER):
                self.keys[rows[i]] = keys[i]
            start += TOGETHER


def point_keys(points, int threads, divisors=None, Py_ssize_t divided=0):
    """A well-spread uint64 for each row, the same in float32 as in float64."""
    keys = large_empty(len(points), np.uint64)
    cdef Keys job = Keys(points, keys, divisors, divided)
    job.run(len(points), TOGETHER + (1 << 15) // points.shape[1], threads)
    return keys


def first_equal(points, keys, divisors=None, Py_ssize_t divided=0):
    """For each row, the first row that equals it. Equal rows must have equal `keys`."""
    cdef Keys rows = Keys(points, keys, divisors, divided)
    cdef Py_ssize_t row
    cdef uint64_t slot, mask = (<uint64_t>2 << int(len(keys)).bit_length()) - 1
    cdef int32_t[::1] table = np.zeros(mask + 1, np.int32)  # a row + 1
    firsts = np.empty(len(keys), np.int64)
    cdef int64_t[::1] first_of = firsts
    for row in range(first_of.shape[0]):
        slot = rows.keys[row] & mask
        while table[slot] and not rows.are_equal(row, table[slot] - 1):
            slot = (slot + 1) & mask
        if not table[slot]:
            table[slot] = row + 1
        first_of[row] = table[slot] - 1
    return firsts
