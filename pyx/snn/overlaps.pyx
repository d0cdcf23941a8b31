"""How many entries each point's list shares with each of its neighbours' lists.

A thread puts one list in a sparse hash table of its own, and looks the others' entries up there.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.base.types cimport prefetch

import numpy as np

cdef enum:
    EMPTY = -2  # which no list holds
    SPARSE = 32  # places for each entry, so that few look-ups take a second step


cdef inline int64_t *place_of(int64_t *table, int bits, int64_t name) noexcept nogil:
    cdef uint64_t place = <uint64_t>name * 0x9E3779B97F4A7C15ULL >> (64 - bits)
    while min(<uint64_t>(table[place] ^ name), <uint64_t>(table[place] ^ EMPTY)):
        place = (place + 1) & ((<uint64_t>1 << bits) - 1)
    return table + place


cdef class Overlaps(Job):
    cdef const int64_t[:, ::1] lists
    cdef const int32_t[:, ::1] neighbours
    cdef int32_t[:, ::1] shared
    cdef uint8_t[:, ::1] mutual
    cdef int64_t[:, ::1] tables
    cdef int bits

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t point, i, j, length = self.lists.shape[1]
        cdef int64_t *table = &self.tables[thread, 0]
        cdef const int64_t *own
        cdef const int64_t *other
        cdef int bits = self.bits, count, mutual
        for point in range(start, stop):
            own = &self.lists[point, 0]
            for i in range(length):
                if own[i] >= 0:
                    place_of(table, bits, own[i])[0] = own[i]
            for i in range(length - 1):
                prefetch(&self.lists[max(self.neighbours[min(point + 1, stop - 1), i], 0), 0])
                count = mutual = 0
                if self.neighbours[point, i] >= 0:
                    other = &self.lists[self.neighbours[point, i], 0]
                    for j in range(length):
                        count += place_of(table, bits, other[j])[0] != EMPTY
                        mutual |= other[j] == own[0]
                self.shared[point, i], self.mutual[point, i] = count, mutual
            for i in range(length - 1, -1, -1):  # the last in goes first, so no chain is cut
                place_of(table, bits, own[i])[0] = EMPTY


def count_shared(lists, neighbours, int threads):
    """For each of the `neighbours`: the shared entries, and whether its list has the point.

    They are rows of `lists`, where the points' own come first. A list begins with its own point,
    and a negative entry is none.
    """
    cdef Overlaps job = Overlaps()
    job.lists, job.neighbours = lists, neighbours
    job.shared = shared = np.empty_like(neighbours)
    job.mutual = mutual = np.empty(neighbours.shape, np.uint8)
    job.bits = (SPARSE * lists.shape[1]).bit_length()
    job.tables = np.full((threads, 1 << job.bits), EMPTY, np.int64)
    job.run(len(neighbours), 1 + (1 << 16) // lists.shape[1] ** 2, threads)
    return shared, mutual.view(np.bool_)
