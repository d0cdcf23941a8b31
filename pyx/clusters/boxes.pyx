"""Each cluster's bounding box and centroid.

Coordinates are summed as fixed-point offsets from the middle of their own cluster's box: neither
a large offset nor a far outlier elsewhere costs precision.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint16_t, uint64_t
from libc.string cimport memcpy

from mpi_cluster.kernels.base.geometry cimport image_from, middle
from mpi_cluster.kernels.base.types cimport prefetch, real
from mpi_cluster.kernels.clusters.cluster_pass cimport AHEAD, ClusterPass, Records

import numpy as np

cdef extern from * nogil:
    int leading_zeros "__builtin_clzll"(uint64_t)

cdef enum Adding:
    BOXES, OFFSETS


cdef inline void add_coordinates(ClusterPass job, Adding what, const Records *batch) noexcept nogil:
    cdef const double *periods = &job.periods[0] if job.periodic else NULL
    if job.floats:
        add_by_width(what, batch, job.floats, job.columns, periods)
    else:
        add_by_width(what, batch, job.doubles, job.columns, periods)


cdef inline void add_by_width(
    Adding what, const Records *batch, const real *points, Py_ssize_t dims, const double *periods
) noexcept nogil:
    """The usual numbers of columns become constants, and their loops are unrolled."""
    if dims == 1:
        add_rows(what, batch, points, 1, periods)
    elif dims == 2:
        add_rows(what, batch, points, 2, periods)
    elif dims == 3:
        add_rows(what, batch, points, 3, periods)
    else:
        add_rows(what, batch, points, dims, periods)


cdef inline void add_rows(
    Adding what, const Records *batch, const real *points, Py_ssize_t dims, const double *periods
) noexcept nogil:
    if what == BOXES:
        enclose(batch, points, dims, periods)
    else:
        add_offsets(batch, points, dims, periods)


cdef class Enclose(ClusterPass):
    """A record is doubles: the size, the lower corner, the upper corner and any seams."""
    cdef const double[:, ::1] seams
    cdef int64_t[::1] sizes
    cdef double[:, ::1] lower, upper

    cdef void open(self, Py_ssize_t cluster, char *record) noexcept nogil:
        cdef double *box = <double *>record + 1
        cdef Py_ssize_t axis, dims = self.columns
        (<double *>record)[0] = 0
        for axis in range(dims):
            box[axis], box[dims + axis] = INFINITY, -INFINITY
            if self.periodic:
                box[2 * dims + axis] = self.seams[cluster, axis]

    cdef void add(self, const Records *batch) noexcept nogil:
        add_coordinates(self, BOXES, batch)

    cdef void close(self, Py_ssize_t cluster, const char *record, bint first) noexcept nogil:
        cdef const double *box = <const double *>record + 1
        cdef int64_t size = <int64_t>(<const double *>record)[0]
        cdef double *lower = &self.lower[cluster, 0]
        cdef double *upper = &self.upper[cluster, 0]
        cdef double low, high
        cdef Py_ssize_t axis
        self.sizes[cluster] = size + (0 if first else self.sizes[cluster])
        for axis in range(self.columns):
            low, high = box[axis] + 0.0, box[self.columns + axis] + 0.0  # no zero is negative
            lower[axis] = low if first else min(low, lower[axis])
            upper[axis] = high if first else max(high, upper[axis])


cdef inline void enclose(
    const Records *batch, const real *points, Py_ssize_t dims, const double *periods
) noexcept nogil:
    cdef Py_ssize_t i, axis
    cdef const real *point
    cdef double *box
    cdef double x, low, high
    for i in range(batch.size):
        prefetch(batch.records[i + AHEAD])
        point, box = points + batch.rows[i] * dims, <double *>batch.records[i] + 1
        (<double *>batch.records[i])[0] += 1
        for axis in range(dims):
            x, low, high = point[axis], box[axis], box[dims + axis]
            if periods != NULL:
                x = image_from(x, box[2 * dims + axis], periods[axis])
            box[axis], box[dims + axis] = low if low < x else x, high if high > x else x


def enclose_labels(points, labels, Py_ssize_t count, int threads, periods=None, seams=None):
    """Each label's size, lower corner and upper corner.

    With `periods`, points count at their image just above their label's row of `seams`.
    """
    cdef Enclose job = Enclose()
    job.prepare(points, periods)
    sizes = np.empty(count, np.int64)
    lower, upper = np.empty((count, job.columns)), np.empty((count, job.columns))
    job.seams, job.sizes, job.lower, job.upper = seams, sizes, lower, upper
    job.fill(labels, count, 8 + (24 if job.periodic else 16) * job.columns, threads)
    return sizes, lower, upper


cdef inline uint16_t finest_scale(int64_t size, double lower, double upper) noexcept nogil:
    """The exponent field of the greatest power of two at which a sum of offsets fits 62 bits."""
    cdef double centre = middle(lower, upper), reach = max(upper - centre, centre - lower)
    cdef uint64_t bits
    memcpy(&bits, &reach, 8)
    return min(2043 + leading_zeros(size | 1) - <int>(bits >> 52 & 2047), 2046)


cdef inline double power_of_two(uint64_t exponent_field) noexcept nogil:
    cdef double power
    exponent_field <<= 52
    memcpy(&power, &exponent_field, 8)
    return power


cdef class Sum(ClusterPass):
    """A record is the box's middle as doubles, the sums as int64 and the scales as uint16."""
    cdef const int64_t[::1] sizes
    cdef const double[:, ::1] lower, upper
    cdef int64_t[:, ::1] sums

    cdef void open(self, Py_ssize_t cluster, char *record) noexcept nogil:
        cdef Py_ssize_t axis, dims = self.columns
        cdef double low, high
        for axis in range(dims):
            low, high = self.lower[cluster, axis], self.upper[cluster, axis]
            (<double *>record)[axis] = middle(low, high)
            (<int64_t *>record)[dims + axis] = 0
            (<uint16_t *>record)[8 * dims + axis] = finest_scale(self.sizes[cluster], low, high)

    cdef void add(self, const Records *batch) noexcept nogil:
        add_coordinates(self, OFFSETS, batch)

    cdef void close(self, Py_ssize_t cluster, const char *record, bint first) noexcept nogil:
        cdef int64_t *sums = &self.sums[cluster, 0]
        cdef const int64_t *partial = <const int64_t *>record + self.columns
        cdef Py_ssize_t axis
        for axis in range(self.columns):
            sums[axis] = partial[axis] + (0 if first else sums[axis])


cdef inline void add_offsets(
    const Records *batch, const real *points, Py_ssize_t dims, const double *periods
) noexcept nogil:
    cdef Py_ssize_t i, axis
    cdef const real *point
    cdef char *record
    cdef double x, centre, scale
    for i in range(batch.size):
        prefetch(batch.records[i + AHEAD])
        point, record = points + batch.rows[i] * dims, batch.records[i]
        for axis in range(dims):
            x, centre = point[axis], (<double *>record)[axis]
            if periods != NULL:
                x = image_from(x, centre - 0.5 * periods[axis], periods[axis])
            scale = power_of_two((<uint16_t *>record)[8 * dims + axis])
            (<int64_t *>record)[dims + axis] += <int64_t>((x - centre) * scale)


def sum_offsets(points, labels, sizes, lower, upper, periods, int threads):
    """Each label's fixed-point sums, given its size and box over all ranks."""
    cdef Sum job = Sum()
    job.prepare(points, periods)
    sums = np.empty(lower.shape, np.int64)
    job.sizes, job.lower, job.upper, job.sums = sizes, lower, upper, sums
    job.fill(labels, len(sizes), 18 * job.columns, threads)
    return sums


def means_of(
    totals, const int64_t[::1] sizes, const double[:, ::1] lower, const double[:, ::1] upper
):
    """The means that the totals of `sum_offsets` stand for, written over those totals."""
    result = totals.view(np.float64)
    cdef const int64_t[:, ::1] sums = totals
    cdef double[:, ::1] means = result
    cdef Py_ssize_t i, axis
    cdef double low, high, offset
    with nogil:
        for i in range(sums.shape[0]):
            for axis in range(sums.shape[1]):
                low, high = lower[i, axis], upper[i, axis]
                offset = <double>sums[i, axis] / sizes[i]
                offset /= power_of_two(finest_scale(sizes[i], low, high))
                means[i, axis] = min(max(middle(low, high) + offset, low), high)
    return result
