"""Sums over a condensed tree's points, in integers."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t

import numpy as np


def level_sums(
    const int32_t[::1] nodes, const int32_t[::1] levels, const int64_t[::1] masses, Py_ssize_t count
):
    """Of each node's points: the mass, the sum of mass times level, and the least level.

    Without `masses`, each point has 1.
    """
    found = tuple(np.full(count, start, np.int64) for start in (0, 0, INT32_MAX))
    cdef int64_t[::1] total = found[0], moment = found[1], least = found[2]
    cdef bint weighted = masses is not None
    cdef int64_t mass
    cdef Py_ssize_t point, node
    with nogil:
        for point in range(nodes.shape[0]):
            node, mass = nodes[point], masses[point] if weighted else 1
            total[node] += mass
            moment[node] += mass * levels[point]
            least[node] = min(least[node], levels[point])
    return found
