"""Sums over each cluster's points, for labels in any order.

With millions of clusters every point costs a cache miss. So a cluster's running values share one
cache line, which is fetched some points ahead. Threads fill a table each while tables are small
beside the points. Otherwise they share one table, each taking the points of one range of labels.

Every result is a minimum, a maximum, a union or a sum of integers, so order cannot change it.
Coordinates are summed as fixed-point offsets from the middle of their own cluster's box: neither
a large offset nor a far outlier elsewhere costs precision.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from mpi_cluster.kernels.base.geometry cimport image_from, middle
from mpi_cluster.kernels.base.rows cimport RowJob, value_at
from mpi_cluster.kernels.base.types cimport prefetch, real

import numpy as np

cdef extern from * nogil:
    int leading_zeros "__builtin_clzll"(uint64_t)

cdef enum:
    LINE = 64  # bytes
    BATCH = 2048  # rows
    AHEAD = 96
    POINTS_PER_RECORD = 8  # with fewer, threads share one table

cdef enum Phase:
    OPEN, ADD, CLOSE

cdef enum Adding:
    BOXES, OFFSETS

cdef struct Records:
    Py_ssize_t size
    int32_t rows[BATCH]
    char *records[BATCH + AHEAD]


cdef class ClusterPass(RowJob):
    """Opens a record per cluster, adds each labelled row to its record, and closes the records."""
    cdef const int32_t[::1] labels
    cdef const double[::1] periods
    cdef bint periodic
    cdef Py_ssize_t count, stride, copies, shares
    cdef char *table
    cdef Phase phase

    cdef void open(self, Py_ssize_t cluster, char *record) noexcept nogil:
        pass

    cdef void add(self, const Records *batch) noexcept nogil:
        pass

    cdef void close(self, Py_ssize_t cluster, const char *record, bint first) noexcept nogil:
        pass

    cdef prepare(self, points, periods):
        self.read(points)
        self.periodic = periods is not None and np.isfinite(periods).any()
        if self.periodic:
            self.periods = periods

    cdef fill(self, labels, Py_ssize_t count, Py_ssize_t size, int threads, bint zeroed=False):
        """Run with records of `size` bytes. Zeroed ones are neither opened nor closed.

        Returns the bytes by copy, cluster and place.
        """
        self.labels, self.count, self.stride = labels, count, 4
        while self.stride < size:
            self.stride += min(self.stride, <Py_ssize_t>LINE)
        if len(labels) * max(self.columns, 1) < 16 * BATCH:
            threads = 1
        self.copies = threads if count * threads * POINTS_PER_RECORD <= len(labels) else 1
        self.shares = threads // self.copies
        cdef Py_ssize_t spaced = self.spacing(), length = self.copies * spaced
        memory = (np.zeros if zeroed else np.empty)(length + LINE, np.uint8)
        cdef uint8_t[::1] view = memory
        cdef Py_ssize_t skip = -<size_t>&view[0] % LINE
        self.table = <char *>&view[skip]
        if not zeroed:
            self.enter(OPEN, count, 4 * BATCH, threads)
        if self.shares > 1:
            self.enter(ADD, self.shares, 1, threads)
        else:
            self.enter(ADD, len(labels), 8 * BATCH, threads)
        if not zeroed:
            self.enter(CLOSE, count, 4 * BATCH, threads)
        copies = memory[skip:skip + length].reshape(self.copies, spaced)
        return copies[:, :count * self.stride].reshape(self.copies, count, self.stride)

    cdef inline Py_ssize_t spacing(self) noexcept nogil:
        """Bytes from one copy of the table to the next: threads must not share a page."""
        return (self.count * self.stride // 4096 + 2) * 4096

    cdef int enter(self, Phase phase, Py_ssize_t items, Py_ssize_t step, int threads) except -1:
        self.phase = phase
        return self.run(items, step, threads)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t copy, cluster
        cdef char *table
        if self.phase == ADD and self.shares > 1:
            start, stop = start * self.count // self.shares, stop * self.count // self.shares
            self.scan(0, self.labels.shape[0], start, stop - start, self.table, thread)
        elif self.phase == ADD:
            self.scan(start, stop, 0, self.count, self.table + thread * self.spacing(), thread)
        else:
            for copy in range(self.copies):
                table = self.table + copy * self.spacing()
                for cluster in range(start, stop):
                    if self.phase == OPEN:
                        self.open(cluster, table + cluster * self.stride)
                    else:
                        self.close(cluster, table + cluster * self.stride, copy == 0)

    cdef void scan(
        self, Py_ssize_t start, Py_ssize_t stop, uint32_t lowest, uint32_t span, char *table,
        int thread,
    ) noexcept nogil:
        """Add the rows whose labels are among the `span` from `lowest`."""
        cdef Records batch
        cdef const int32_t *labels = &self.labels[0]
        cdef Py_ssize_t row, size, stride = self.stride
        while start < stop and not self.should_stop(thread):
            size = 0
            for row in range(start, min(start + BATCH, stop)):
                batch.rows[size], batch.records[size] = row, table + labels[row] * stride
                size += <uint32_t>labels[row] - lowest < span
            for row in range(AHEAD):
                batch.records[size + row] = table
            batch.size = size
            self.add(&batch)
            start += BATCH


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


cdef class CountRows(ClusterPass):
    cdef void add(self, const Records *batch) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(batch.size):
            prefetch(batch.records[i + AHEAD])
            (<int32_t *>batch.records[i])[0] += 1


def count_labels(labels, Py_ssize_t count, int threads):
    """How many rows have each label from 0 to count - 1."""
    copies = CountRows().fill(labels, count, 4, threads, True)
    return copies.view(np.int32)[..., 0].sum(axis=0, dtype=np.int64)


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


cdef struct Moments:
    double origin, scale
    int64_t sums[6]  # as `sum_moments` returns them


cdef class SumMoments(ClusterPass):
    """A record is `Moments` for each column."""
    cdef const double[:, ::1] origins, scales
    cdef const double[::1] weights
    cdef bint weighted
    cdef double unit
    cdef int64_t[:, :, ::1] sums

    cdef void open(self, Py_ssize_t cluster, char *record) noexcept nogil:
        cdef Moments *moments = <Moments *>record
        cdef Py_ssize_t axis
        memset(record, 0, self.columns * sizeof(Moments))
        for axis in range(self.columns):
            moments[axis].origin = self.origins[cluster, axis]
            moments[axis].scale = self.scales[cluster, axis]

    cdef void add(self, const Records *batch) noexcept nogil:
        cdef const double *weights = &self.weights[0] if self.weighted else NULL
        if self.floats:
            add_moments(batch, self.floats, self.columns, weights, self.unit)
        elif self.columns == 1 and weights == NULL:  # as constants, they leave a plain loop
            add_moments(batch, self.doubles, 1, NULL, self.unit)
        else:
            add_moments(batch, self.doubles, self.columns, weights, self.unit)

    cdef void close(self, Py_ssize_t cluster, const char *record, bint first) noexcept nogil:
        cdef Py_ssize_t axis, i
        for axis in range(self.columns):
            for i in range(6):
                self.sums[cluster, axis, i] += (<const Moments *>record)[axis].sums[i]


cdef inline void add_in_parts(
    int64_t *sums, double first, double second, double unit
) noexcept nogil:
    """Two terms at once. Adding 1.5 * 2^52 rounds each to an integer, in the last bits."""
    cdef double rounder = 6755399441055744.0
    cdef double[4] parts
    cdef int64_t[4] bits
    cdef int i
    parts[0], parts[1] = first + rounder, second + rounder
    parts[2] = (first - (parts[0] - rounder)) * unit + rounder
    parts[3] = (second - (parts[1] - rounder)) * unit + rounder
    memcpy(bits, parts, sizeof(bits))
    for i in range(4):
        sums[i] += bits[i] - 0x4338000000000000LL


cdef inline void add_moments(
    const Records *batch, const real *values, Py_ssize_t dims, const double *weights, double unit
) noexcept nogil:
    cdef Py_ssize_t i, axis
    cdef Moments *moments
    cdef double offset, weight = unit
    cdef Py_ssize_t size = batch.size
    for i in range(size):
        prefetch(batch.records[i + AHEAD])
        for axis in range(dims):
            moments = <Moments *>batch.records[i] + axis
            offset = (values[batch.rows[i] * dims + axis] - moments.origin) * moments.scale
            if weights != NULL:
                weight = weights[batch.rows[i]] * unit
                moments.sums[4] += <int64_t>weight
                moments.sums[5] += <int64_t>((weight - <int64_t>weight) * unit)
            add_in_parts(moments.sums, weight * offset, weight * offset * offset, unit)


def sum_moments(values, labels, origins, scales, weights, int bits, int threads):
    """By label and column, the sums of w u, of w u^2 and, with weights, of w.

    u is (value - origin) * scale, and neither it nor w may exceed 1. Each sum is a high part, at
    0, 1 and 4, in units of 2^-bits, and a low part in units of its square. `bits` is at most 50.
    """
    cdef SumMoments job = SumMoments()
    job.prepare(values, None)
    sums = np.zeros((len(origins), job.columns, 6), np.int64)
    job.origins, job.scales, job.sums, job.unit = origins, scales, sums, 2.0 ** bits
    job.weights, job.weighted = weights, weights is not None
    job.fill(labels, len(origins), sizeof(Moments) * job.columns, threads)
    return sums


cdef enum:
    ARCS = 256  # equal parts of a periodic axis


cdef class Occupy(ClusterPass):
    """A record is a bit for each arc of each axis."""
    cdef const double[::1] starts

    cdef void add(self, const Records *batch) noexcept nogil:
        cdef Py_ssize_t i, axis
        cdef double x, period, start, per_unit
        cdef uint64_t arc
        for axis in range(self.columns):
            start, period = self.starts[axis], self.periods[axis]
            per_unit = ARCS / period
            for i in range(batch.size if period < INFINITY else 0):
                prefetch(batch.records[i + AHEAD] + axis * ARCS // 8)
                x = value_at(self, batch.rows[i], axis)
                arc = <int64_t>((image_from(x, start, period) - start) * per_unit)
                arc = axis * ARCS + min(arc, <uint64_t>ARCS - 1)
                (<uint64_t *>batch.records[i])[arc // 64] |= <uint64_t>1 << arc % 64


def occupied_arcs(points, labels, Py_ssize_t count, starts, periods, int threads):
    """For each label and axis, int64 words with a bit for each arc from `starts` with a point."""
    cdef Occupy job = Occupy()
    job.prepare(points, periods)
    job.starts, size = starts, job.columns * ARCS // 8
    copies = job.fill(labels, count, size, threads, True).view(np.int64)
    return np.bitwise_or.reduce(copies[..., :size // 8]).reshape(count, job.columns, ARCS // 64)


def widest_gaps(const int64_t[:, ::1] masks):
    """The middle of each mask's longest run of empty arcs, as a share of the circle.

    0 where the run that includes the circle's start is as long as any, or no arc is empty.
    """
    result = np.zeros(masks.shape[0])
    cdef double[::1] shares = result
    cdef Py_ssize_t i, arc, first, last, widest
    with nogil:
        for i in range(masks.shape[0]):
            first = last = -1
            widest = 1
            for arc in range(ARCS):
                if masks[i, arc // 64] >> arc % 64 & 1:
                    if first < 0:
                        first = arc
                    elif arc - last > widest:
                        widest, shares[i] = arc - last, (last + 1 + arc) / (2.0 * ARCS)
                    last = arc
            if first + ARCS - last >= widest:
                shares[i] = 0
    return result
