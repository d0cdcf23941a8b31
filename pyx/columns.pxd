from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from mpi_cluster.kernels.types cimport real


cdef const uint8_t[::1] bytes_of(array)


cdef inline void copy_row(char *target, const char *source, Py_ssize_t size) noexcept nogil:
    """memcpy of a size known only at run time, without a call for the usual sizes."""
    if 8 <= size <= 16:
        memcpy(target, source, 8)
        memcpy(target + size - 8, source + size - 8, 8)
    elif 16 < size <= 32:
        memcpy(target, source, 16)
        memcpy(target + size - 16, source + size - 16, 16)
    elif size == 4:
        memcpy(target, source, 4)
    elif size == 1:
        target[0] = source[0]
    elif 32 < size <= 64:
        memcpy(target, source, 32)
        memcpy(target + size - 32, source + size - 32, 32)
    else:
        memcpy(target, source, size)


cdef inline void widen_box(
    const real *rows, Py_ssize_t count, Py_ssize_t dims, double *lower, double *upper
) noexcept nogil:
    """Widen a box to hold `count` rows. Two columns at a time, to keep the extremes in registers."""
    cdef Py_ssize_t i, axis, other
    cdef real low, high, other_low, other_high, x, y
    if count == 0:
        return
    for axis in range(0, dims, 2):
        other = min(axis + 1, dims - 1)
        low = high = rows[axis]
        other_low = other_high = rows[other]
        for i in range(1, count):
            x, y = rows[i * dims + axis], rows[i * dims + other]
            low, high = low if low < x else x, high if high > x else x
            other_low = other_low if other_low < y else y
            other_high = other_high if other_high > y else y
        lower[axis], upper[axis] = min(lower[axis], low), max(upper[axis], high)
        lower[other], upper[other] = min(lower[other], other_low), max(upper[other], other_high)
