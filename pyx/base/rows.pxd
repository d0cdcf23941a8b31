from libc.stdint cimport uint8_t

from mpi_cluster.kernels.base.jobs cimport Job

cdef const uint8_t[::1] bytes_of(array)


cdef class RowJob(Job):
    cdef const uint8_t[::1] memory
    cdef const float *floats  # the points, row by row: one of these two is NULL
    cdef const double *doubles
    cdef Py_ssize_t columns

    cdef int read(self, points) except -1


cdef inline double value_at(RowJob job, Py_ssize_t row, Py_ssize_t axis) noexcept nogil:
    cdef Py_ssize_t place = row * job.columns + axis
    return job.floats[place] if job.floats else job.doubles[place]
