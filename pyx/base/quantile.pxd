# Weighted selection in place, by partitions that have no branch to mispredict.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t


cdef inline Py_ssize_t move_forward(
    double *values, int64_t *weights, Py_ssize_t count, double pivot, bint or_equal, int64_t *mass
) noexcept nogil:
    """Put the values under the pivot first. Gives their number, and in `mass` their weight."""
    cdef Py_ssize_t i, moved = 0
    cdef int64_t weight, total = 0
    cdef double value
    cdef bint chosen
    for i in range(count):
        value = values[i]
        chosen = value <= pivot if or_equal else value < pivot
        values[i] = values[moved]
        values[moved] = value
        if weights:
            weight = weights[i]
            weights[i] = weights[moved]
            weights[moved] = weight
            total += weight & -<int64_t>chosen
        moved += chosen
    mass[0] = total if weights else moved
    return moved


cdef inline double value_reaching(
    double *values, int64_t *weights, Py_ssize_t *count, int64_t need
) noexcept nogil:
    """The least value up to which the weights, or else the values' number, reach `need` >= 1.

    Infinity if they never do. The smaller values are left first, and `count` becomes their number.
    """
    cdef Py_ssize_t moved, done = 0, left = count[0]
    cdef uint64_t dice = left
    cdef int64_t mass
    cdef double a, b, c, pivot
    while left:
        dice = dice * 6364136223846793005ULL + 1442695040888963407ULL
        a, b, c = values[0], values[(dice >> 32) * left >> 32], values[left - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        moved = move_forward(values, weights, left, pivot, False, &mass)
        if mass >= need:
            left = moved
            continue
        if not moved:  # the pivot is the least: take it and its equals
            moved = move_forward(values, weights, left, pivot, True, &mass)
            if mass >= need:
                count[0] = done
                return pivot
        values, left, done, need = values + moved, left - moved, done + moved, need - mass
        weights = weights + moved if weights else NULL
    return INFINITY
