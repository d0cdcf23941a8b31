"""Passes over the whole levels of a terrain's points, which are by position."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t

import numpy as np

from mpi_cluster.base.arrays import large_empty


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


def strengths_of(
    const int32_t[::1] places, const int32_t[::1] levels, const int32_t[::1] rows, tops, limits
):
    """By row: from 1 at a cluster's top down to 0 just past its limit, in proportion to the level.

    `places` index the `tops` and `limits`, or are their count for no cluster.
    """
    found = large_empty(len(places), np.float64)
    cdef double[::1] strengths = found, ends = np.append(limits + 1.0, 0)
    cdef double[::1] slopes = np.append(1 / np.maximum(limits + 1.0 - tops, 1), 0)
    cdef Py_ssize_t point
    cdef double strength
    with nogil:
        for point in range(places.shape[0]):
            strength = (ends[places[point]] - levels[point]) * slopes[places[point]]
            strengths[rows[point]] = min(strength, 1) if strength > 0 else 0
    return found
