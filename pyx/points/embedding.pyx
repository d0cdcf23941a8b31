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
        self.run(len(points), PIECE // dims, threads)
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


cdef class Directions(Embedding):
    cdef bint met_zero

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row, axis, dims = self.vectors.shape[1]
        cdef double largest, length
        cdef double *vector
        for row in range(start, stop):
            vector, largest, length = &self.vectors[row, 0], 0, 0
            for axis in range(dims):
                vector[axis] = value_at(self, row, axis)
                largest = max(largest, fabs(vector[axis]))
            if largest == 0:
                self.met_zero = True
                continue
            if not 1e-100 < largest < 1e100:  # its squares would vanish or overflow
                for axis in range(dims):
                    vector[axis] /= largest
            for axis in range(dims):
                length += vector[axis] * vector[axis]
            length = sqrt(length)
            for axis in range(dims):
                vector[axis] /= length


def unit_rows(points, int threads):
    """The rows scaled to length 1, and the first row that is all zeros or else -1."""
    cdef Directions job = Directions()
    vectors = job.fill(points, points.shape[1], threads)
    return vectors, int(np.argmin(vectors.any(axis=1))) if job.met_zero else -1
