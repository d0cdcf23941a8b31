"""Basins and saddles on lists of neighbours. An edge lies at the greater level of its ends."""

from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

cdef enum:
    RECENT_BITS = 14  # vertices come in spatial order, so a pair of basins is met in one stretch


def highest_neighbours(const int64_t[:, ::1] ids, int64_t first, const double[::1] levels):
    """For each own vertex, the own one of least level among itself and its list."""
    cdef Py_ssize_t count = ids.shape[0], vertex, place, other, best
    found = np.empty(count, np.int64)
    cdef int64_t[::1] highest = found
    with nogil:
        for vertex in range(count):
            best = vertex
            for place in range(ids.shape[1]):
                other = ids[vertex, place] - first
                if 0 <= other < count and levels[other] <= levels[best]:
                    best = other
            highest[vertex] = best
    return found


def saddles(
    const int64_t[::1] basins, const double[::1] levels,
    const int64_t[:, ::1] listed_basins, const double[:, ::1] listed_levels,
):
    """Ends and levels of edges between basins: the lowest for each pair, and a few more."""
    cdef Py_ssize_t vertex, place, count = 0, most = listed_basins.shape[0] * listed_basins.shape[1]
    cdef int32_t[::1] recent = np.full(1 << RECENT_BITS, -1, np.int32)
    found = np.empty((most, 2), np.int64), np.empty(most)
    cdef int64_t[:, ::1] ends = found[0]
    cdef double[::1] lowest = found[1]
    cdef int32_t *edge
    cdef int64_t a, b
    cdef uint64_t hashed
    cdef double level
    with nogil:
        for vertex in range(listed_basins.shape[0]):
            for place in range(listed_basins.shape[1]):
                a, b = basins[vertex], listed_basins[vertex, place]
                if a == b:
                    continue
                a, b = min(a, b), max(a, b)
                level = max(levels[vertex], listed_levels[vertex, place])
                hashed = (<uint64_t>a << 32 ^ <uint64_t>b) * 0x9E3779B97F4A7C15ULL
                edge = &recent[hashed >> 64 - RECENT_BITS]
                if edge[0] >= 0 and ends[edge[0], 0] == a and ends[edge[0], 1] == b:
                    lowest[edge[0]] = min(lowest[edge[0]], level)
                else:
                    ends[count, 0], ends[count, 1], lowest[count], edge[0] = a, b, level, count
                    count += 1
    return found[0][:count].copy(), found[1][:count].copy()
