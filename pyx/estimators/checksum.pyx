"""A checksum at the speed of memory, to notice that an array was edited or reordered."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.base.rows cimport bytes_of

import numpy as np

cdef enum:
    PIECE = 1 << 15  # words


cdef inline uint64_t mixed(uint32_t low, uint32_t high, uint64_t place) noexcept nogil:
    cdef uint64_t word = (<uint64_t>high << 32 | low) + place * 0x9E3779B97F4A7C15ULL
    word = (word ^ word >> 32) * 0xBF58476D1CE4E5B9ULL
    return word ^ word >> 29


cdef class Checksum(Job):
    cdef const uint8_t[::1] memory
    cdef uint64_t[::1] sums  # by piece

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const uint32_t *words = <const uint32_t *>&self.memory[0]
        cdef uint64_t total = mixed(words[stop - 1], 0, stop)
        cdef Py_ssize_t pair
        for pair in range(start // 2, stop // 2):
            total += mixed(words[2 * pair], words[2 * pair + 1], pair)
        self.sums[start // PIECE] = total


def checksum(points, int threads):
    """Of contiguous floats."""
    cdef Checksum job = Checksum()
    sums = np.zeros(points.nbytes // 4 // PIECE + 1, np.uint64)
    job.memory, job.sums = bytes_of(points), sums
    job.run(points.nbytes // 4, PIECE, threads)
    return int(sums.sum())
