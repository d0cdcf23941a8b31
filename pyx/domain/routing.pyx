"""Takes points down the tree of breakpoints: to their block's rank, and to others in reach."""

from libc.stdint cimport int32_t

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


cdef void find_blocks(
    const real *points, Py_ssize_t count, Py_ssize_t dims, const Cut *cuts,
    const int32_t *names, int32_t *found,
) noexcept nogil:
    cdef Py_ssize_t row
    cdef int32_t node
    for row in range(count):
        node = cuts.sides[points[row * dims + cuts.axis] >= cuts.value]
        while node >= 0:
            node = cuts[node].sides[points[row * dims + cuts[node].axis] >= cuts[node].value]
        found[row] = names[~node]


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
    cdef int32_t[::1] found

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const int32_t *names = &self.names[0]
        cdef int32_t *found = &self.found[start]
        cdef Py_ssize_t count = stop - start, dims = self.columns
        if self.floats:
            find_blocks(self.floats + start * dims, count, dims, self.cuts, names, found)
        else:
            find_blocks(self.doubles + start * dims, count, dims, self.cuts, names, found)


def owners(points, cuts, names, int threads):
    """The int32 `names` entry of each point's block. There is at least one cut."""
    cdef Owners job = Owners(points, cuts, names)
    found = np.empty(len(points), np.int32)
    job.found = found
    job.run(len(points), PIECE, threads)
    return found


cdef class Halo(Descent):
    cdef double reach
    cdef const double[::1] wraps  # by axis: points this far apart, or more, meet round the back
    cdef int32_t rank
    cdef int32_t[:, ::1] last_sent  # thread, rank: the row
    cdef int32_t[:, :, ::1] pairs  # thread, row or rank, index
    cdef Py_ssize_t[:, ::1] filled  # thread
    cdef list pieces

    cdef void flush(self, int thread) noexcept nogil:
        with gil:
            self.pieces.append(np.array(self.pairs[thread, :, :self.filled[thread, 0]]))
        self.filled[thread, 0] = 0

    cdef void send(self, int32_t row, int32_t rank, int thread) noexcept nogil:
        cdef Py_ssize_t place = self.filled[thread, 0]
        if self.last_sent[thread, rank] != row:
            self.last_sent[thread, rank] = row
            self.pairs[thread, 0, place], self.pairs[thread, 1, place] = row, rank
            self.filled[thread, 0] += 1
            if place + 1 == self.pairs.shape[2]:
                self.flush(thread)

    cdef inline void visit(self, int32_t row, int32_t node, int thread) noexcept nogil:
        cdef const Cut *cut
        cdef double x, far
        cdef bint below, above
        while node >= 0:
            cut = self.cuts + node
            x = value_at(self, row, cut.axis)
            far = self.wraps[cut.axis]
            below = (x - cut.value <= self.reach) | (x - cut.low >= far)
            above = (cut.value - x <= self.reach) | (cut.high - x >= far)
            if below and above:
                self.branch(row, cut.sides[0], thread)
            node = cut.sides[above]
        if self.names[~node] != self.rank:
            self.send(row, self.names[~node], thread)

    cdef void branch(self, int32_t row, int32_t node, int thread) noexcept nogil:
        self.visit(row, node, thread)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(start, stop):
            Halo.visit(self, row, 0, thread)


def halo(points, cuts, ranks, int32_t rank, double reach, periods, int threads):
    """Each row, with each other rank that has a block within `reach` of it along every axis."""
    cdef Halo job = Halo(points, cuts, ranks)
    job.rank, job.reach, job.wraps = rank, reach, periods * (1 - 1e-12) - reach
    job.last_sent = np.full((threads, ranks.max() + 17), -1, np.int32)
    job.pairs, job.filled = np.empty((threads, 2, PIECE), np.int32), np.zeros((threads, 8), np.intp)
    job.pieces = []
    job.run(len(points), PIECE, threads)
    for thread in range(threads):
        job.flush(thread)
    return tuple(np.concatenate(job.pieces, axis=1))
