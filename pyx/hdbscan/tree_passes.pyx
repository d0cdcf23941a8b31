"""Passes up and down a forest, in place. Parents come first, and a root's parent is negative."""

from libc.stdint cimport int32_t, int64_t

ctypedef fused value_t:
    int32_t
    int64_t
    double


def fold_up(
    const int32_t[::1] parent, value_t[::1] below, bint summing,
    const value_t[::1] gains=None, const value_t[::1] floors=None, Py_ssize_t start=0,
):
    """Each node from `start` on gives max(below + gain, floor) to its parent's sum or maximum."""
    cdef bint gaining = gains is not None, floored = floors is not None
    cdef Py_ssize_t node, above
    cdef value_t value
    with nogil:
        for node in range(parent.shape[0] - 1, start - 1, -1):
            above, value = parent[node], below[node] + gains[node] if gaining else below[node]
            if floored:
                value = max(value, floors[node])
            if above >= 0:
                below[above] = below[above] + value if summing else max(below[above], value)


def hand_down(const int32_t[::1] parent, value_t[::1] values, bint nearest, Py_ssize_t start=0):
    """Each node from `start` on takes the highest or nearest value that is not negative."""
    cdef Py_ssize_t node, above
    with nogil:
        for node in range(start, parent.shape[0]):
            above = parent[node]
            if above >= 0 and values[above] >= 0 and not (nearest and values[node] >= 0):
                values[node] = values[above]
