"""The union-find of unionfind.pxd, for Python."""

from libc.stdint cimport int64_t

import numpy as np


def lowest_connected(Py_ssize_t count, const int64_t[:, ::1] pairs):
    """For each of `count` items, the lowest item that a chain of `pairs` connects it to."""
    roots = np.arange(count, dtype=np.int32)
    cdef int32_t[::1] parent = roots
    cdef Py_ssize_t i
    with nogil:
        for i in range(pairs.shape[0]):
            join(&parent[0], pairs[i, 0], pairs[i, 1])
        if count:
            flatten(&parent[0], count)
    return roots
