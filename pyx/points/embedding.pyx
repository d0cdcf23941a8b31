"""Points as unit vectors, where the angle between two grows with the chord that joins them."""

from libc.math cimport cos, fabs, sin, sqrt

from mpi_cluster.kernels.base.rows cimport RowJob, value_at

import numpy as np

cdef Py_ssize_t PIECE = 1 << 14  # values in one task


cdef class Embedding(RowJob):
    cdef double[:, ::1] vectors

    cdef object fill(self, points, Py_ssize_t dims, int threads):
        self.read(points)
        vectors = np.empty((len(points), dims))
        self.vectors = vectors
        self.run(len(points), PIECE // max(dims, self.columns), threads)
        return vectors


cdef class Sphere(Embedding):
    cdef double radians

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row
        cdef double latitude, longitude, ring
        for row in range(start, stop):
            latitude = value_at(self, row, 0) * self.radians
            longitude = value_at(self, row, 1) * self.radians
            ring, self.vectors[row, 2] = cos(latitude), sin(latitude)
            self.vectors[row, 0] = ring * cos(longitude)
            self.vectors[row, 1] = ring * sin(longitude)


def on_sphere(points, double radians, int threads):
    """Rows of latitude and longitude, in units of `radians`, as (x, y, z)."""
    cdef Sphere job = Sphere()
    job.radians = radians
    return job.fill(points, 3, threads)


cdef inline double length_of(RowJob job, Py_ssize_t row, double unit) noexcept nogil:
    """Of a row over `unit`. If its squares would vanish or overflow, minus its largest value."""
    cdef Py_ssize_t axis
    cdef double value, largest = 0, total = 0
    for axis in range(job.columns):
        value = value_at(job, row, axis)
        value = value if unit == 1 else value / unit
        largest, total = max(largest, fabs(value)), total + value * value
    return sqrt(total) if 1e-100 < largest < 1e100 else -largest


cdef class Lengths(Embedding):
    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(start, stop):
            self.vectors[row, 0] = length_of(self, row, 1)


def row_lengths(points, int threads):
    """What `unit_rows` divides each row by. Not positive where one division would not do."""
    return (<Lengths>Lengths()).fill(points, 1, threads).ravel()


cdef class Directions(Embedding):
    cdef bint met_zero

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, axis, dims = self.vectors.shape[1]
        cdef double length
        cdef double *vector
        for row in range(start, stop):
            vector, length = &self.vectors[row, 0], length_of(self, row, 1)
            for axis in range(dims):
                vector[axis] = value_at(self, row, axis)
            if length == 0:
                self.met_zero = True
                continue
            if length < 0:
                for axis in range(dims):
                    vector[axis] /= -length
                length = length_of(self, row, -length)
            for axis in range(dims):
                vector[axis] /= length


def unit_rows(points, int threads):
    """The rows scaled to length 1, and the first row that is all zeros or else -1."""
    cdef Directions job = Directions()
    vectors = job.fill(points, points.shape[1], threads)
    return vectors, int(np.argmin(vectors.any(axis=1))) if job.met_zero else -1
