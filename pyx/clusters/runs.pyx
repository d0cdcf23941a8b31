"""Passes over points that lie in a run for each cluster, so that none misses the cache."""

from libc.math cimport INFINITY, fabs, hypot, round, sqrt
from libc.stdint cimport int64_t

from mpi_cluster.kernels.base.quantile cimport value_reaching
from mpi_cluster.kernels.base.rows cimport RowJob, value_at
from mpi_cluster.kernels.base.types cimport real
from mpi_cluster.kernels.simd.routines cimport EUCLIDEAN, MANHATTAN

import numpy as np

cdef enum:
    SHORT = 128
    BATCH = 512  # rows

SHORT_RUN = SHORT  # the longest in which every pair is measured


cdef class RunJob(RowJob):
    cdef const int64_t[::1] starts
    cdef const double[:, ::1] centres
    cdef const double[::1] periods
    cdef int norm

    cdef void visit(self, Py_ssize_t run, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        pass

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t run
        for run in range(start, stop):
            if self.starts[run + 1] > self.starts[run]:
                self.visit(run, self.starts[run], self.starts[run + 1] - self.starts[run])

    cdef visit_all(self, points, starts, int threads):
        self.read(points)
        self.starts = starts
        self.run(len(starts) - 1, len(starts) // 1024 + 1, threads)


cdef class Unwrap(RunJob):
    cdef double[:, ::1] out

    cdef void visit(self, Py_ssize_t run, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t row, axis
        cdef double x, gap, period
        for row in range(start, start + size):
            for axis in range(self.columns):
                x, period = value_at(self, row, axis), self.periods[axis]
                gap = x - self.centres[run, axis]
                if fabs(gap) > period / 2:
                    x -= period * round(gap / period)
                self.out[row, axis] = x


def unwrapped(points, starts, centres, periods, int threads):
    """Each point's image nearest to its run's centre."""
    cdef Unwrap job = Unwrap()
    job.out = out = np.empty(points.shape)
    job.centres, job.periods = centres, periods
    job.visit_all(points, starts, threads)
    return out


cdef class Flatten(RunJob):
    cdef double[:, ::1] out

    cdef void visit(self, Py_ssize_t run, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        cdef const double *centre = &self.centres[run, 0]
        cdef double x, y, z, stretch, level = hypot(centre[0], centre[1])
        cdef double east_x = -centre[1] / level, east_y = centre[0] / level
        cdef Py_ssize_t row
        for row in range(start, start + size):
            x, y = value_at(self, row, 0) - centre[0], value_at(self, row, 1) - centre[1]
            z = value_at(self, row, 2) - centre[2]
            stretch = 1 / sqrt(max(1 - (x * x + y * y + z * z) / 4, 1e-16))
            self.out[row, 0] = stretch * (level * z + centre[2] * (y * east_x - x * east_y))
            self.out[row, 1] = stretch * (x * east_x + y * east_y)


def flattened(vectors, starts, centres, int threads):
    """Unit vectors as north and east on Lambert's equal-area map about their run's centre."""
    cdef Flatten job = Flatten()
    job.out = out = np.empty((len(vectors), 2))
    job.centres = centres
    job.visit_all(vectors, starts, threads)
    return out


cdef inline void add_gaps(
    double *reduced, const real *values, Py_ssize_t size, Py_ssize_t stride, double one,
    double period, int norm,
) noexcept nogil:
    """One axis's part of the reduced distances, by the same steps as the tree takes."""
    cdef Py_ssize_t i
    cdef double gap
    if norm == EUCLIDEAN and period == INFINITY:
        for i in range(size):
            gap = values[i * stride] - one
            reduced[i] += gap * gap
        return
    for i in range(size):
        gap = fabs(values[i * stride] - one)
        gap = min(gap, fabs(period - gap))
        if norm == EUCLIDEAN:
            reduced[i] += gap * gap
        else:
            reduced[i] = reduced[i] + gap if norm == MANHATTAN else max(reduced[i], gap)


cdef inline void measure(
    RunJob job, double *reduced, Py_ssize_t start, Py_ssize_t size, Py_ssize_t axis, double one
) noexcept nogil:
    cdef Py_ssize_t dims = job.columns, first = start * dims + axis
    if job.floats:
        add_gaps(reduced, job.floats + first, size, dims, one, job.periods[axis], job.norm)
    else:
        add_gaps(reduced, job.doubles + first, size, dims, one, job.periods[axis], job.norm)


cdef class Distances(RunJob):
    cdef double[::1] out

    cdef void visit(self, Py_ssize_t run, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t axis, batch
        while size:
            batch = min(size, <Py_ssize_t>BATCH)
            for axis in range(self.columns):
                measure(self, &self.out[start], start, batch, axis, self.centres[run, axis])
            start, size = start + batch, size - batch


def distances(points, starts, centres, int norm, periods, int threads):
    """Reduced, from each point to its run's centre."""
    cdef Distances job = Distances()
    job.out = out = np.zeros(len(points))
    job.centres, job.norm, job.periods = centres, norm, periods
    job.visit_all(points, starts, threads)
    return out


cdef class Sum(RunJob):
    cdef const double[::1] scales, units
    cdef int64_t[:, ::1] sums

    cdef void visit(self, Py_ssize_t run, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        cdef double term, scale = self.scales[run], unit = self.units[run]
        cdef int64_t high = 0, low = 0
        cdef Py_ssize_t row
        for row in range(start, start + size):
            term = self.doubles[row] * scale * unit
            high, low = high + <int64_t>term, low + <int64_t>((term - <int64_t>term) * unit)
        self.sums[run, 0], self.sums[run, 1] = high, low


def sum_runs(values, starts, scales, units, int threads):
    """Each run's sum of value * scale, as integers: in 1 / unit, and the rest in 1 / unit^2."""
    cdef Sum job = Sum()
    job.sums = sums = np.zeros((len(scales), 2), np.int64)
    job.scales, job.units = scales, units
    job.visit_all(values[:, None], starts, threads)
    return sums


cdef class Densest(RunJob):
    cdef const int64_t[::1] needs, weights
    cdef bint weighted
    cdef int64_t[::1] found

    cdef void visit(self, Py_ssize_t run, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        cdef double[SHORT] reduced
        cdef int64_t[SHORT] weights
        cdef int64_t mass, need = self.needs[run]
        cdef Py_ssize_t i, j, axis, count, best = 0
        cdef double radius, least = INFINITY
        for i in range(size if need else 0):
            for j in range(size):
                reduced[j] = 0
            for axis in range(self.columns):
                measure(self, reduced, start, size, axis, value_at(self, start + i, axis))
            mass = count = 0
            for j in range(size):  # most points are ruled out by this, with no selection
                reduced[count] = radius = reduced[j]
                if self.weighted:
                    weights[count] = self.weights[start + j]
                    mass += weights[count] * (radius <= least)
                count += radius <= least
            if (mass if self.weighted else count) < need:
                continue
            if self.weighted:
                radius = value_reaching(reduced, weights, &count, need)
            else:
                radius = kth_least(reduced, count, need)
            if radius < least or (
                self.weighted and self.weights[start + i] > self.weights[start + best]
            ):
                best, least = i, radius
        self.found[run] = start + best


cdef inline double kth_least(double *values, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    """Among few, counting has no branch to mispredict."""
    cdef Py_ssize_t i, j, under
    cdef double found = 0
    if count > 16:
        return value_reaching(values, NULL, &count, k)
    for i in range(count):
        under = 0
        for j in range(count):
            under += values[j] < values[i]
        found = max(found, values[i] * (under < k))
    return found


def densest(points, starts, needs, weights, int norm, periods, int threads):
    """In each run, the point with its `need` of points or weight nearest: the heaviest and then the
    first among equals. A run of over SHORT_RUN must need 0, which skips it."""
    cdef Densest job = Densest()
    job.found = found = np.zeros(len(needs), np.int64)
    job.needs, job.weights, job.weighted = needs, weights, weights is not None
    job.norm, job.periods = norm, periods
    job.visit_all(points, starts, threads)
    return found
