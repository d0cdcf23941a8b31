"""Puts points in tree order, and marks where the leaves begin.

A pass halves the widest axis of a range's box up to MOST_BITS times, which gives each point a
digit, and sorts the range by digit. The digits' bits are the levels of a binary tree. Runs of at
most LANES points become leaves, and fuller buckets get a pass of their own, in their own tight box:
so there is no grid to overflow, and a far outlier costs one pass. Halving would take many passes to
strip heavy tails from the bulk, so one pass does it: each point of the tails goes by the side of
the bulk that it lies on, and by the logarithm of its distance.

Big ranges are sorted by all threads together, then small ones by one thread each. Neither changes
the order. Threads need no atomics: a piece scatters to places that the counts set aside for it
alone, and small ranges do not overlap.
"""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from mpi_cluster.kernels.base.columns cimport copy_row, widen_box
from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.simd.routines cimport CHEBYSHEV, EUCLIDEAN, LANES
from mpi_cluster.kernels.base.types cimport prefetch, real

import numpy as np

from mpi_cluster.base.arrays import large_empty

cdef enum:
    MOST_BITS = 11
    BIG_BITS = 8  # beyond the cache, more buckets than this scatter slowly
    BUCKETS = 1 << MOST_BITS
    SMALL = 1 << 16  # the most points that one thread sorts alone
    PIECE = 1 << 14
    CLUMP = 512  # a clump no wider than eps is not worth sorting below this size
    SAMPLE = 9  # points that show where the bulk is

cdef double BULK = 8  # times the radius that holds most of a sample: light tails end within that
cdef double FAR_WIDER = 8  # than the bulk: halving such a box would leave the bulk whole again
cdef double NARROWEST = 1e-290  # width whose reciprocal leaves room for a pass's halvings

cdef struct Range:
    Py_ssize_t begin, end
    int depth  # of the binary tree, at this range
    bint lopsided  # whether a pass above it left most of its points in one bucket

cdef enum Step:
    BOUND, COUNT, SCATTER, COPY_BACK, FINISH

include "digits.pxi"


cdef void scatter(
    const char *points, const int32_t *rows, int32_t first_row, const uint16_t *digits,
    Py_ssize_t count, Py_ssize_t size, int32_t *cursors, char *new_points, int32_t *new_rows,
    bint far,
) noexcept nogil:
    cdef Py_ssize_t i, place
    for i in range(count):
        place = cursors[digits[i]]
        cursors[digits[i]] = place + 1
        if far:
            prefetch(new_points + place * size + 128)
            prefetch(new_rows + place + 16)
        new_rows[place] = rows[i] if rows else first_row + i
        copy_row(new_points + place * size, points + i * size, size)


cdef class Sorter(Job):
    cdef Py_ssize_t dims, row_size
    cdef bint single
    cdef int norm, threads
    cdef double limit
    cdef Py_ssize_t least_clump
    cdef const uint8_t[::1] source
    cdef uint8_t[::1] values, cuts, spare_values
    cdef int32_t[::1] rows, spare_rows
    cdef uint16_t[::1] digits
    cdef double[:, :, ::1] boxes  # thread; lower, upper or width; axis
    cdef Py_ssize_t spare_each  # rows of spare room for each thread
    # The step that all threads are on:
    cdef Step stage
    cdef Range big
    cdef bint from_source
    cdef Division plan
    cdef int32_t[:, ::1] cursors  # piece, bucket
    cdef list big_ranges, small_ranges
    cdef const int64_t[:, ::1] listed

    cdef void bound(self, const char *points, Py_ssize_t count, int thread) noexcept nogil:
        cdef double *lower = &self.boxes[thread, 0, 0]
        cdef double *upper = &self.boxes[thread, 1, 0]
        if self.single:
            widen_box(<const float *>points, count, self.dims, lower, upper)
        else:
            widen_box(<const double *>points, count, self.dims, lower, upper)

    cdef void empty_box(self, int thread) noexcept nogil:
        cdef Py_ssize_t axis
        for axis in range(self.dims):
            self.boxes[thread, 0, axis], self.boxes[thread, 1, axis] = INFINITY, -INFINITY

    cdef void plan_for(
        self, Division *plan, Range span, const char *points, int thread
    ) noexcept nogil:
        """For the box that `bound` left."""
        cdef Py_ssize_t axis, count = span.end - span.begin
        cdef const double *lower = &self.boxes[thread, 0, 0]
        cdef double *widths = &self.boxes[thread, 2, 0]
        cdef double radius, widest = 0
        for axis in range(self.dims):
            widths[axis] = self.boxes[thread, 1, axis] - lower[axis]
            widest = max(widest, widths[axis])
        cdef bint can_halve = NARROWEST <= widest < INFINITY
        if widest and (span.lopsided or not can_halve):
            if self.single:
                radius = BULK * find_bulk(<const float *>points, count, self.dims, &plan.centre)
            else:
                radius = BULK * find_bulk(<const double *>points, count, self.dims, &plan.centre)
            if widest > FAR_WIDER * radius or not can_halve:
                plan_tails(plan, radius, widest, self.dims)
                return
        plan_halving(plan, count, lower, widths, self.dims, self.norm, self.limit)

    cdef void count(
        self, Division *plan, const char *points, Py_ssize_t begin, Py_ssize_t end, int32_t *sizes
    ) noexcept nogil:
        cdef uint16_t *digits = &self.digits[begin]
        cdef Py_ssize_t i
        if self.single:
            find_digits(plan, <const float *>points, end - begin, self.dims, digits)
        else:
            find_digits(plan, <const double *>points, end - begin, self.dims, digits)
        for i in range(end - begin):
            sizes[digits[i]] += 1

    cdef inline void cut(self, Py_ssize_t position, int depth) noexcept nogil:
        self.cuts[position] = min(depth + 1, 255)

    cdef void chop(self, Py_ssize_t begin, Py_ssize_t end, int depth) noexcept nogil:
        while end - begin > LANES:
            begin += LANES
            self.cut(begin, depth)

    cdef void divide(
        self, const Division *plan, const Range *whole, const int32_t *starts, int bits, int thread
    ) noexcept nogil:
        """Mark the leaves in the buckets at `starts` that share their first `bits` bits."""
        cdef int buckets = 1 << (plan.bits - bits), depth = whole.depth + bits
        cdef Py_ssize_t begin = whole.begin + starts[0], end = whole.begin + starts[buckets]
        cdef Py_ssize_t middle = whole.begin + starts[buckets // 2]
        cdef Range rest
        if bits >= plan.clump_bits and self.least_clump <= end - begin <= CLUMP:
            self.chop(begin, end, depth)
        elif buckets > 1:
            if begin < middle < end:
                self.cut(middle, depth)
            if middle - begin > LANES:
                self.divide(plan, whole, starts, bits + 1, thread)
            if end - middle > LANES:
                self.divide(plan, whole, starts + buckets // 2, bits + 1, thread)
        else:
            rest = Range(begin, end, depth, whole.lopsided)
            rest.lopsided |= 2 * (end - begin) > whole.end - whole.begin
            if self.stage == FINISH:
                self.sort_small(rest, thread)
            else:
                with gil:
                    self.postpone(rest)

    cdef void sort_small(self, Range span, int thread) noexcept nogil:
        cdef Py_ssize_t bucket, count = span.end - span.begin, spare = thread * self.spare_each
        cdef char *points = <char *>&self.values[span.begin * self.row_size]
        cdef char *spare_points = <char *>&self.spare_values[spare * self.row_size]
        cdef Division plan
        cdef int32_t[BUCKETS + 2] starts
        self.empty_box(thread)
        self.bound(points, count, thread)
        self.plan_for(&plan, span, points, thread)
        if plan.bits == 0 or plan.clump_bits == 0 and self.least_clump <= count <= CLUMP:
            self.chop(span.begin, span.end, span.depth)
            return
        # Counted two places up, so that the scatter's cursors end as the buckets' starts.
        memset(starts, 0, ((1 << plan.bits) + 2) * sizeof(int32_t))
        self.count(&plan, points, span.begin, span.end, &starts[2])
        for bucket in range(1 << plan.bits):
            starts[bucket + 2] += starts[bucket + 1]
        scatter(
            points, &self.rows[span.begin], 0, &self.digits[span.begin], count, self.row_size,
            &starts[1], spare_points, &self.spare_rows[spare], False,
        )
        self.copy_back(span.begin, spare, count)
        self.divide(&plan, &span, starts, 0, thread)

    cdef void copy_back(self, Py_ssize_t begin, Py_ssize_t spare, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t size = self.row_size
        memcpy(&self.values[begin * size], &self.spare_values[spare * size], count * size)
        memcpy(&self.rows[begin], &self.spare_rows[spare], count * sizeof(int32_t))

    cdef const char *big_points(self, Py_ssize_t start) noexcept nogil:
        cdef const uint8_t *points = &self.source[0] if self.from_source else &self.values[0]
        return <const char *>points + (self.big.begin + start) * self.row_size

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t task, piece = start // self.step
        cdef Py_ssize_t begin = self.big.begin + start, count = stop - start
        cdef const char *points
        if self.stage == FINISH:
            for task in range(start, stop):
                self.sort_small((<const Range *>&self.listed[task, 0])[0], thread)
            return
        points = self.big_points(start)
        if self.stage == BOUND:
            self.bound(points, count, thread)
        elif self.stage == COUNT:
            if self.from_source:
                memset(&self.cuts[begin], 0, count)
            self.count(&self.plan, points, begin, begin + count, &self.cursors[piece, 0])
        elif self.stage == COPY_BACK:
            self.copy_back(begin, start, count)
        elif self.from_source:
            scatter(
                points, NULL, begin, &self.digits[begin], count, self.row_size,
                &self.cursors[piece, 0], <char *>&self.values[0], &self.rows[0], True,
            )
        else:
            scatter(
                points, &self.rows[begin], 0, &self.digits[begin], count, self.row_size,
                &self.cursors[piece, 0], <char *>&self.spare_values[0],
                &self.spare_rows[0], True,
            )

    cdef postpone(self, Range span):
        ranges = self.big_ranges if span.end - span.begin > SMALL else self.small_ranges
        ranges.append((<char *>&span)[:sizeof(Range)])

    cdef make_room(self, Py_ssize_t count):
        if self.spare_rows.shape[0] < count:
            self.spare_rows = np.empty(count, np.int32)
            self.spare_values = np.empty(count * self.row_size, np.uint8)

    cdef together(self, Step stage):
        cdef Py_ssize_t count = self.big.end - self.big.begin
        self.stage = stage
        self.run(count, self.piece_size(), self.threads)

    cdef Py_ssize_t piece_size(self):
        return max(<Py_ssize_t>PIECE, (self.big.end - self.big.begin) // (16 * self.threads) + 1)

    cdef sort_big(self, Range span, bounds):
        cdef Py_ssize_t piece, axis, bucket, count = span.end - span.begin
        cdef int thread
        cdef int32_t size, placed = 0
        cdef int32_t[BUCKETS + 1] starts
        self.big = span
        for thread in range(self.threads):
            self.empty_box(thread)
        if bounds is None:
            self.together(BOUND)
        else:
            np.asarray(self.boxes)[0, :2, :self.dims] = bounds
        for thread in range(1, self.threads):
            for axis in range(self.dims):
                self.boxes[0, 0, axis] = min(self.boxes[0, 0, axis], self.boxes[thread, 0, axis])
                self.boxes[0, 1, axis] = max(self.boxes[0, 1, axis], self.boxes[thread, 1, axis])
        self.plan_for(&self.plan, span, self.big_points(0), 0)
        if self.plan.bits == 0:
            if self.from_source:
                memcpy(&self.values[0], &self.source[0], count * self.row_size)
                memset(&self.cuts[0], 0, count)
                np.asarray(self.rows)[:] = np.arange(count, dtype=np.int32)
            self.chop(span.begin, span.end, span.depth)
            return
        pieces = (count - 1) // self.piece_size() + 1
        self.cursors = np.zeros((pieces, 1 << self.plan.bits), np.int32)
        self.together(COUNT)
        for bucket in range(self.cursors.shape[1]):
            starts[bucket] = placed
            for piece in range(self.cursors.shape[0]):
                size, self.cursors[piece, bucket] = self.cursors[piece, bucket], placed
                placed += size
        starts[self.cursors.shape[1]] = placed
        if self.from_source:
            self.together(SCATTER)
        else:
            self.make_room(count)
            self.together(SCATTER)
            self.together(COPY_BACK)
        if count > LANES:
            self.divide(&self.plan, &span, starts, 0, 0)


def sort_points(points, bounds, int norm, double limit, Py_ssize_t least_clump, int threads):
    """The points in tree order (flat, with LANES to spare), their rows, and the cuts.

    A cut is 0 inside a leaf. Where a leaf begins it is 1 + the depth at which the binary tree
    parts it from the one before. `bounds` is the points' box, or None.
    """
    cdef Sorter job = Sorter()
    cdef Py_ssize_t count = len(points)
    job.dims, job.single = points.shape[1], points.itemsize == 4
    job.row_size = job.dims * points.itemsize
    job.norm, job.limit, job.least_clump, job.threads = norm, limit, least_clump, threads
    values = large_empty(count * job.dims + LANES, points.dtype)
    values[count * job.dims:] = 0
    rows, cuts = large_empty(count, np.int32), large_empty(count, np.uint8)
    job.source, job.values = points.reshape(-1).view(np.uint8), values.view(np.uint8)
    job.rows, job.cuts, job.digits = rows, cuts, large_empty(count, np.uint16)
    job.spare_rows, job.boxes = rows[:0], np.empty((threads, 3, job.dims + 8))
    job.big_ranges, job.small_ranges = [], []

    job.from_source = True
    job.sort_big(Range(0, count, 0, False), bounds)
    job.from_source = False
    job.cut(0, 0)
    while job.big_ranges:
        span = job.big_ranges.pop()
        job.sort_big((<Range *><char *>span)[0], None)
    if job.small_ranges:
        listed = np.frombuffer(b"".join(job.small_ranges), np.int64).reshape(-1, sizeof(Range) // 8)
        job.listed, job.spare_each = listed, (listed[:, 1] - listed[:, 0]).max()
        job.make_room(job.spare_each * threads)
        job.stage = FINISH
        job.run(len(listed), 1 if count > PIECE else len(listed), threads)
    return values, rows, cuts
