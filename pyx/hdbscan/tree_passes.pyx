"""Passes up and down a tree given by each node's parent. Node 0 is the root; parents come first."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

ctypedef fused value_t:
    int64_t
    double

# A sum of stabilities is good to far more digits than this. Equal ones must compare as equal.
cdef double TIE = 1 + 1e-11


def fold_minimum(const int32_t[::1] parent, value_t[::1] values):
    """Lower each node's value to the least below it."""
    cdef Py_ssize_t node
    with nogil:
        for node in range(parent.shape[0] - 1, 0, -1):
            values[parent[node]] = min(values[parent[node]], values[node])


def fold_sum(const int32_t[::1] parent, int64_t[::1] values):
    """Add to each node's value all those below it."""
    cdef Py_ssize_t node
    with nogil:
        for node in range(parent.shape[0] - 1, 0, -1):
            values[parent[node]] += values[node]


def flagged_above(const int32_t[::1] parent, flags, bint nearest=False):
    """For each node, the highest or the nearest flagged one of itself and those above; or -1."""
    cdef const uint8_t[::1] flagged = flags.view(np.uint8)
    found = np.empty(parent.shape[0], np.int32)
    cdef int32_t[::1] top = found
    cdef int32_t node
    with nogil:
        for node in range(parent.shape[0]):
            top[node] = top[parent[node]] if node else -1
            if flagged[node] and (nearest or top[node] < 0):
                top[node] = node
    return found


def excess_of_mass(
    const int32_t[::1] parent, const double[::1] stability, double[::1] below, wins,
    Py_ssize_t start, Py_ssize_t stop,
):
    """Up through a range of nodes, clear `wins` where the best selection `below` is better."""
    cdef uint8_t[::1] winning = wins.view(np.uint8)
    cdef Py_ssize_t node
    with nogil:
        for node in range(stop - 1, start - 1, -1):
            winning[node] &= not below[node] > stability[node] * TIE
            if node:
                below[parent[node]] += stability[node] if winning[node] else below[node]
