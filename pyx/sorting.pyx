"""Puts points in tree order, and marks where the leaves begin.

A pass halves the widest axis of a range's box up to MOST_BITS times, which gives each point a
digit, and sorts the range by digit. The digits' bits are the levels of a binary tree. Runs of at
most LANES points become leaves, and fuller buckets get a pass of their own, in their own tight box:
so there is no grid to overflow, and a far outlier costs one pass. Big ranges are sorted by all
threads together, then small ones by one thread each. Neither changes the order.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from mpi_cluster.kernels.columns cimport copy_row, widen_box
from mpi_cluster.kernels.jobs cimport Job
from mpi_cluster.kernels.tile cimport CHEBYSHEV, EUCLIDEAN, LANES
from mpi_cluster.kernels.types cimport prefetch, real

import numpy as np

cdef enum:
    MOST_BITS = 11
    BIG_BITS = 8  # beyond the cache, more buckets than this scatter slowly
    BUCKETS = 1 << MOST_BITS
    SMALL = 1 << 16  # the most points that one thread sorts alone
    PIECE = 1 << 14
    CLUMP = 512  # a clump no wider than eps is not worth sorting below this size
    PATIENCE = 3  # lopsided passes before binning by exponent, which bounds the depth

cdef struct Range:
    Py_ssize_t begin, end
    int depth  # of the binary tree, at this range
    int stalls

cdef struct Plan:
    int bits
    int clump_bits  # after this many, cells are no wider than eps
    bint by_exponent
    int axes  # that are halved at all
    Py_ssize_t axis[MOST_BITS]
    int halvings[MOST_BITS]
    double origin[MOST_BITS]
    double scale[MOST_BITS]
    int table_at[MOST_BITS]
    uint16_t tables[BUCKETS + 2 * MOST_BITS]  # from an axis's cell to its bits of the digit

cdef enum Step:
    BOUND, COUNT, SCATTER, COPY_BACK, FINISH


cdef inline uint64_t ordinal(double value) noexcept nogil:
    """Grows with the value, by one for each float64."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return ~bits if bits >> 63 else bits | (<uint64_t>1 << 63)


cdef void fill_tables(Plan *plan, const int *halved) noexcept nogil:
    """`halved` lists the plan's axes in the order that they are halved."""
    cdef int slot, bit, cell, filled, used = 0
    cdef uint16_t *table
    for slot in range(plan.axes):
        plan.table_at[slot], table, filled = used, plan.tables + used, 1
        table[0] = 0
        for bit in range(plan.bits):
            if halved[plan.bits - 1 - bit] == slot:
                for cell in range(filled):
                    table[filled + cell] = table[cell] | (1 << bit)
                filled *= 2
        used += filled


cdef void find_digits(
    Plan *plan, const real *points, Py_ssize_t count, Py_ssize_t dims, uint16_t *digits
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int slot
    cdef const real *x
    cdef const real *y
    cdef const real *z
    cdef const uint16_t *xs
    cdef const uint16_t *ys
    cdef const uint16_t *zs
    cdef double x0, y0, z0, sx, sy, sz
    if plan.by_exponent:
        x = points + plan.axis[0]
        for i in range(count):
            digits[i] = (ordinal(x[i * dims] + 0.0) - ordinal(plan.origin[0])) >> plan.halvings[0]
        return
    for slot in range(0, plan.axes, 3):  # three axes at a time stay in registers
        x, xs = points + plan.axis[slot], &plan.tables[plan.table_at[slot]]
        x0, sx = plan.origin[slot], plan.scale[slot]
        y, ys, y0, sy = x, xs, x0, sx
        if slot + 1 < plan.axes:
            y, ys = points + plan.axis[slot + 1], &plan.tables[plan.table_at[slot + 1]]
            y0, sy = plan.origin[slot + 1], plan.scale[slot + 1]
        if slot + 2 < plan.axes:
            z, zs = points + plan.axis[slot + 2], &plan.tables[plan.table_at[slot + 2]]
            z0, sz = plan.origin[slot + 2], plan.scale[slot + 2]
            for i in range(count):
                digits[i] = (
                    (digits[i] if slot else 0) | xs[<Py_ssize_t>((x[i * dims] - x0) * sx)]
                    | ys[<Py_ssize_t>((y[i * dims] - y0) * sy)]
                    | zs[<Py_ssize_t>((z[i * dims] - z0) * sz)]
                )
        else:
            for i in range(count):
                digits[i] = (
                    (digits[i] if slot else 0) | xs[<Py_ssize_t>((x[i * dims] - x0) * sx)]
                    | ys[<Py_ssize_t>((y[i * dims] - y0) * sy)]
                )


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
    cdef double[:, :, ::1] boxes  # thread, lower or upper, axis
    cdef Py_ssize_t spare_each  # rows of spare room for each thread
    # The step that all threads are on:
    cdef Step stage
    cdef Range big
    cdef bint from_source
    cdef Plan plan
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

    cdef void make_plan(self, Plan *plan, Range span, int thread) noexcept nogil:
        """Choose the halvings for the box that `bound` left. No bits means coinciding points."""
        cdef const double *lower = &self.boxes[thread, 0, 0]
        cdef const double *upper = &self.boxes[thread, 1, 0]
        cdef double *widths = &self.boxes[thread, 2, 0]
        cdef Py_ssize_t axis, widest, count = span.end - span.begin
        cdef int slot, most = BIG_BITS if count > SMALL else MOST_BITS
        cdef int[MOST_BITS] halved
        cdef double diameter
        for axis in range(self.dims):
            widths[axis] = upper[axis] - lower[axis]
        plan.bits, plan.axes, plan.clump_bits, plan.by_exponent = 0, 0, MOST_BITS + 1, False
        while True:
            widest, diameter = 0, 0
            for axis in range(self.dims):
                widest = axis if widths[axis] > widths[widest] else widest
                diameter += widths[axis] * (widths[axis] if self.norm == EUCLIDEAN else 1)
            if (widths[widest] if self.norm == CHEBYSHEV else diameter) <= self.limit:
                plan.clump_bits = min(plan.clump_bits, plan.bits)
            if plan.bits == most or count >> plan.bits < 3 or widths[widest] == 0:
                break
            if span.stalls >= PATIENCE or not 1e-290 < widths[widest] < INFINITY:
                if plan.bits:
                    break
                plan.bits, plan.by_exponent, plan.clump_bits = BIG_BITS, True, MOST_BITS + 1
                plan.axis[0], plan.origin[0], plan.halvings[0] = widest, lower[widest] + 0.0, 0
                while ordinal(upper[widest] + 0.0) - ordinal(plan.origin[0]) >> plan.halvings[0] >> BIG_BITS:
                    plan.halvings[0] += 1
                return
            slot = 0
            while slot < plan.axes and plan.axis[slot] != widest:
                slot += 1
            if slot == plan.axes:
                plan.axis[slot], plan.origin[slot] = widest, lower[widest]
                plan.scale[slot] = (1 - 1e-9) / widths[widest]  # keeps the top in the last cell
                plan.axes += 1
            plan.scale[slot] *= 2
            widths[widest] /= 2
            halved[plan.bits] = slot
            plan.bits += 1
        fill_tables(plan, halved)

    cdef void count(
        self, Plan *plan, const char *points, Py_ssize_t begin, Py_ssize_t end, int32_t *sizes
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
        self, const Plan *plan, const Range *whole, const int32_t *starts, int bits, int thread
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
            rest = Range(begin, end, depth, whole.stalls)
            rest.stalls += 2 * (end - begin) > whole.end - whole.begin
            if self.stage == FINISH:
                self.sort_small(rest, thread)
            else:
                with gil:
                    self.postpone(rest)

    cdef void sort_small(self, Range span, int thread) noexcept nogil:
        cdef Py_ssize_t bucket, count = span.end - span.begin, spare = thread * self.spare_each
        cdef char *points = <char *>&self.values[span.begin * self.row_size]
        cdef char *spare_points = <char *>&self.spare_values[spare * self.row_size]
        cdef Plan plan
        cdef int32_t[BUCKETS + 2] starts
        self.empty_box(thread)
        self.bound(points, count, thread)
        self.make_plan(&plan, span, thread)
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

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t task, begin = self.big.begin + start, count = stop - start
        cdef const char *points
        if self.stage == FINISH:
            for task in range(start, stop):
                self.sort_small((<const Range *>&self.listed[task, 0])[0], thread)
            return
        points = <const char *>(&self.source[0] if self.from_source else &self.values[0])
        points += begin * self.row_size
        if self.stage == BOUND:
            self.bound(points, count, thread)
        elif self.stage == COUNT:
            self.count(&self.plan, points, begin, begin + count, &self.cursors[start // self.step, 0])
        elif self.stage == COPY_BACK:
            self.copy_back(begin, start, count)
        elif self.from_source:
            scatter(
                points, NULL, begin, &self.digits[begin], count, self.row_size,
                &self.cursors[start // self.step, 0], <char *>&self.values[0], &self.rows[0], True,
            )
        else:
            scatter(
                points, &self.rows[begin], 0, &self.digits[begin], count, self.row_size,
                &self.cursors[start // self.step, 0], <char *>&self.spare_values[0],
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
        self.make_plan(&self.plan, span, 0)
        if self.plan.bits == 0:
            if self.from_source:
                memcpy(&self.values[0], &self.source[0], count * self.row_size)
                np.asarray(self.rows)[:] = np.arange(count, dtype=np.int32)
            self.chop(span.begin, span.end, span.depth)
            return
        self.cursors = np.zeros(((count - 1) // self.piece_size() + 1, 1 << self.plan.bits), np.int32)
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
    values = np.empty(count * job.dims + LANES, points.dtype)
    values[count * job.dims:] = 0
    rows, cuts = np.empty(count, np.int32), np.zeros(count, np.uint8)
    job.source, job.values = points.reshape(-1).view(np.uint8), values.view(np.uint8)
    job.rows, job.cuts, job.digits = rows, cuts, np.empty(count, np.uint16)
    job.spare_rows, job.boxes = rows[:0], np.empty((threads, 3, job.dims + 8))
    job.big_ranges, job.small_ranges = [], []
    job.cut(0, 0)

    job.from_source = True
    job.sort_big(Range(0, count, 0, 0), bounds)
    job.from_source = False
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
