"""Takes points down the tree of breakpoints: to their block's rank, and to others in reach."""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t

from mpi_cluster.kernels.base.columns cimport widen_box
from mpi_cluster.kernels.base.rows cimport RowJob, value_at
from mpi_cluster.kernels.base.types cimport real

import numpy as np

cdef struct Cut:
    int32_t axis
    int32_t sides[2]  # below the value, and from it up: another cut, or ~block
    double value
    double low, high  # the ends, on this axis, of the region that it cuts

CUT = np.dtype(
    [("axis", "i4"), ("sides", "i4", 2), ("value", "f8"), ("low", "f8"), ("high", "f8")], align=True
)
cdef Py_ssize_t PIECE = 1 << 14
cdef enum:
    BATCH = 2048


cdef void divide(Cut *cuts, int32_t node, double[:, ::1] box, double[:, :, ::1] boxes) noexcept:
    cdef Py_ssize_t axis
    if node < 0:
        for axis in range(box.shape[1]):
            boxes[0, ~node, axis], boxes[1, ~node, axis] = box[0, axis], box[1, axis]
        return
    cdef Cut *cut = cuts + node
    cdef double low = box[0, cut.axis], high = box[1, cut.axis]
    cut.low, cut.high = low, high
    box[1, cut.axis] = min(max(cut.value, low), high)
    divide(cuts, cut.sides[0], box, boxes)
    box[0, cut.axis], box[1, cut.axis] = box[1, cut.axis], high
    divide(cuts, cut.sides[1], box, boxes)
    box[0, cut.axis] = low


def cut_box(cuts, Py_ssize_t blocks, lower, upper):
    """The blocks' lower and upper corners. Fills in the cuts' `low` and `high`."""
    cdef unsigned char[::1] cut_bytes = cuts.view(np.uint8)
    boxes = np.empty((2, blocks, len(lower)))
    if len(cuts):
        divide(<Cut *>&cut_bytes[0], 0, np.array([lower, upper]), boxes)
    else:
        boxes[:, 0] = lower, upper
    return tuple(boxes)


def histogram_costs(const real[:, ::1] points, axes, const double[:, ::1] edges):
    """For each axis, the cost below each edge and from the one before; the last has the rest.

    A point's last column is its cost. The number of edges before the last is a power of two.
    """
    sums = np.zeros((edges.shape[0], edges.shape[1]), np.int64)
    cdef int64_t[:, ::1] found = sums
    cdef Py_ssize_t place, axis, row, passed, step
    cdef int64_t cost
    cdef const double *at
    for place, axis in enumerate(axes):
        at = &edges[place, 0]
        for row in range(points.shape[0]):
            passed, step, cost = 0, edges.shape[1] // 2, <int64_t>points[row, points.shape[1] - 1]
            while step:
                passed += step * (at[passed + step - 1] <= points[row, axis])
                step //= 2
            found[place, passed + (at[passed] <= points[row, axis])] += cost
    return sums


cdef void find_blocks(
    const real *points, Py_ssize_t count, Py_ssize_t dims, const Cut *cuts, int32_t *nodes
) noexcept nogil:
    """Each point's ~block. All go down a level at a time, so that none waits for the one before."""
    cdef Py_ssize_t row
    cdef int32_t finished = cuts.sides[0] & cuts.sides[1]  # negative if all are
    cdef const Cut *cut
    for row in range(count):
        nodes[row] = cuts.sides[points[row * dims + cuts.axis] >= cuts.value]
    while finished >= 0:
        finished = -1
        for row in range(count):
            if nodes[row] >= 0:
                cut = cuts + nodes[row]
                nodes[row] = cut.sides[points[row * dims + cut.axis] >= cut.value]
            finished &= nodes[row]


cdef class Descent(RowJob):
    cdef const unsigned char[::1] cut_bytes
    cdef const Cut *cuts
    cdef const int32_t[::1] names  # by block

    def __init__(self, points, cuts, names):
        self.read(points)
        self.names = names
        self.cut_bytes = cuts.view(np.uint8)
        self.cuts = <const Cut *>&self.cut_bytes[0]


cdef class Owners(Descent):
    cdef uint8_t[::1] found  # the bytes of the names
    cdef bint narrow

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int32_t[BATCH] nodes
        cdef const int32_t *names = &self.names[0]
        cdef uint8_t *found = &self.found[0]
        cdef Py_ssize_t row, count = stop - start, dims = self.columns
        if self.floats:
            find_blocks(self.floats + start * dims, count, dims, self.cuts, nodes)
        else:
            find_blocks(self.doubles + start * dims, count, dims, self.cuts, nodes)
        if self.narrow:
            for row in range(count):
                found[start + row] = names[~nodes[row]]
        else:
            for row in range(count):
                (<int32_t *>found)[start + row] = names[~nodes[row]]


def owners(points, cuts, names, int threads, bint narrow=False):
    """The `names` entry of each point's block: int32, or uint8 if `narrow`. There is a cut."""
    cdef Owners job = Owners(points, cuts, names)
    found = np.empty(len(points), np.uint8 if narrow else np.int32)
    job.found, job.narrow = found.view(np.uint8), narrow
    job.run(len(points), BATCH, threads)
    return found


cdef class Clearances(Descent):
    cdef const double[::1] periods
    cdef double[::1] found

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const Cut *cut
        cdef Py_ssize_t row
        cdef int32_t node
        cdef double x, least, farthest
        for row in range(start, stop):
            node, least = 0, INFINITY
            while node >= 0:
                cut = self.cuts + node
                x = value_at(self, row, cut.axis)
                farthest = x - cut.low if x >= cut.value else cut.high - x
                least = min(least, fabs(x - cut.value), self.periods[cut.axis] - farthest)
                node = cut.sides[x >= cut.value]
            self.found[row] = max(least, 0.0)


def clearances(points, cuts, periods, int threads):
    """For each point, a distance along some axis that parts it from every other block."""
    cdef Clearances job = Clearances(points, cuts, None)
    found = np.empty(len(points))
    job.periods, job.found = periods * (1 - 1e-12), found
    job.run(len(points), PIECE, threads)
    return found


cdef class Reached(Descent):
    cdef const double[:] reaches  # by row
    cdef const double[::1] periods
    cdef const double[:, :, ::1] boxes  # rank, lower or upper, axis
    cdef int32_t rank
    cdef int32_t[:, ::1] last_sent  # thread, rank: the row
    cdef int32_t[:, :, ::1] pairs  # thread, row or rank, index
    cdef Py_ssize_t[:, ::1] filled  # thread
    cdef list pieces
    cdef const int32_t[::1] rows
    cdef bint all_rows

    cdef void flush(self, int thread) noexcept nogil:
        with gil:
            self.pieces.append(np.array(self.pairs[thread, :, :self.filled[thread, 0]]))
        self.filled[thread, 0] = 0

    cdef bint meets(self, int32_t row, int32_t rank) noexcept nogil:
        cdef Py_ssize_t axis
        cdef double x, low, high, reach = self.reaches[row]
        for axis in range(self.columns):
            x = value_at(self, row, axis)
            low, high = self.boxes[rank, 0, axis], self.boxes[rank, 1, axis]
            if low > high:  # it is empty
                return False
            if max(low - x, x - high) > reach:
                if not max(high - x, x - low) >= self.periods[axis] - reach:
                    return False
        return True

    cdef void send(self, int32_t row, int32_t rank, int thread) noexcept nogil:
        cdef Py_ssize_t place = self.filled[thread, 0]
        if self.last_sent[thread, rank] == row:
            return
        self.last_sent[thread, rank] = row
        if self.meets(row, rank):
            self.pairs[thread, 0, place], self.pairs[thread, 1, place] = row, rank
            self.filled[thread, 0] += 1
            if place + 1 == self.pairs.shape[2]:
                self.flush(thread)

    cdef inline void visit(self, int32_t row, int32_t node, int thread) noexcept nogil:
        cdef const Cut *cut
        cdef double x, far, reach = self.reaches[row]
        cdef bint below, above
        while node >= 0:
            cut = self.cuts + node
            x = value_at(self, row, cut.axis)
            far = self.periods[cut.axis] - reach  # points this far apart meet round the back
            below = (x - cut.value <= reach) | (x - cut.low >= far)
            above = (cut.value - x <= reach) | (cut.high - x >= far)
            if below and above:
                self.branch(row, cut.sides[0], thread)
            node = cut.sides[above]
        if self.names[~node] != self.rank:
            self.send(row, self.names[~node], thread)

    cdef void branch(self, int32_t row, int32_t node, int thread) noexcept nogil:
        self.visit(row, node, thread)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(start, stop):
            Reached.visit(self, i if self.all_rows else self.rows[i], 0, thread)


def reached(points, reaches, cuts, ranks, boxes, int32_t skipped, periods, int threads, rows):
    """Each row, with each rank but `skipped` whose block and box it reaches along every axis.

    Only `rows` are tried, unless that is None.
    """
    cdef Reached job = Reached(points, cuts, ranks)
    job.reaches, job.boxes = reaches, boxes
    job.rank, job.periods = skipped, periods * (1 - 1e-12)
    job.last_sent = np.full((threads, ranks.max() + 17), -1, np.int32)
    job.pairs, job.filled = np.empty((threads, 2, PIECE), np.int32), np.zeros((threads, 8), np.intp)
    job.pieces, job.rows, job.all_rows = [], rows, rows is None
    job.run(len(points if rows is None else rows), PIECE, threads)
    for thread in range(threads):
        job.flush(thread)
    return tuple(np.concatenate(job.pieces, axis=1))


cdef class Rim(RowJob):
    cdef const int64_t[::1] axes
    cdef const double[:, ::1] inner  # lower or upper, axis
    cdef double[:, :, ::1] boxes  # thread, lower or upper, axis
    cdef uint8_t[::1] outside

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        if self.floats:
            survey_rim(self, self.floats + start * self.columns, start, stop - start, thread)
        else:
            survey_rim(self, self.doubles + start * self.columns, start, stop - start, thread)


cdef void survey_rim(
    Rim job, const real *points, Py_ssize_t first, Py_ssize_t count, int thread
) noexcept nogil:
    cdef Py_ssize_t place, row, axis, dims = job.columns
    cdef const real *values
    cdef double low, high
    cdef double *lower = &job.boxes[thread, 0, 0]
    cdef double *upper = &job.boxes[thread, 1, 0]
    cdef uint8_t *outside = &job.outside[first]
    widen_box(points, count, dims, lower, upper)
    for place in range(job.axes.shape[0]):
        axis = job.axes[place]
        values, low, high = points + axis, job.inner[0, axis], job.inner[1, axis]
        for row in range(count):
            outside[row] |= not (low < values[row * dims]) & (values[row * dims] < high)


def box_and_rim(points, axes, inner, int threads):
    """The points' box; and the rows that are not strictly within the box `inner` on all `axes`."""
    cdef Rim job = Rim()
    job.read(points)
    boxes = np.full((threads, 2, job.columns + 16), np.inf)  # threads keep apart
    boxes[:, 1] = -np.inf
    outside = np.zeros(len(points), np.uint8)
    job.axes, job.inner, job.boxes, job.outside = axes, inner, boxes, outside
    job.run(len(points), PIECE // job.columns, threads)
    box = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])[:, :job.columns]
    return box, np.flatnonzero(outside.view(np.bool_)).astype(np.int32)
