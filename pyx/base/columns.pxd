from libc.string cimport memcpy

from mpi_cluster.kernels.base.types cimport real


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


cdef enum:
    RUN = 96  # values


cdef inline void widen_by_runs(
    const real *rows, Py_ssize_t count, Py_ssize_t dims, Py_ssize_t together,
    double *lower, double *upper,
) noexcept nogil:
    """Some rows together are a run of values, whose extremes the compiler finds in vectors."""
    cdef real[RUN] low, high
    cdef Py_ssize_t i, axis, start = 0, length = together * dims, last = (count - together) * dims
    for i in range(length):
        low[i] = high[i] = rows[last + i]
    while start < last:
        for i in range(length):
            low[i] = low[i] if low[i] < rows[start + i] else rows[start + i]
            high[i] = high[i] if high[i] > rows[start + i] else rows[start + i]
        start += length
    for i in range(together):
        for axis in range(dims):
            lower[axis] = min(lower[axis], low[i * dims + axis])
            upper[axis] = max(upper[axis], high[i * dims + axis])


cdef inline void widen_box(
    const real *rows, Py_ssize_t count, Py_ssize_t dims, double *lower, double *upper
) noexcept nogil:
    """Widen a box to hold `count` rows."""
    cdef Py_ssize_t i, axis
    if count >= 16 and dims <= RUN // 4:
        widen_by_runs(rows, count, dims, 16 if dims <= 3 and count > 64 else 4, lower, upper)
        return
    for i in range(count):
        for axis in range(dims):
            lower[axis] = min(lower[axis], rows[i * dims + axis])
            upper[axis] = max(upper[axis], rows[i * dims + axis])
