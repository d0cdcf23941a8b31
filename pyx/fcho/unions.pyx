"""Box counting of the union of two clusters, from their sketches alone.

Each sketch cell stands for its points, at its centre. The cells of both are placed on the grid of
the union's box, sorted by radix, and then coarsened as in boxcount.pyx.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

from mpi_cluster.kernels.fcho.boxcount cimport (
    POINTS_PER_TREE_CELL,
    SKETCH_LEVELS,
    Cells,
    add_to_tree_dimensions,
    coarsen,
    resolves,
    sketch,
)
from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.points.zorder cimport SPREAD_BITS, fill_spread

import numpy as np

cdef enum:
    DIGIT_BITS = 8
    CELLS_PER_TASK = 1 << 13


cdef void sort(Cells *cells, int64_t *spare_codes, int64_t *spare_counts) noexcept nogil:
    """The result may be in the spare arrays, which `cells` then points to."""
    cdef int32_t starts[(1 << DIGIT_BITS) + 1]
    cdef int bits = cells.dims * cells.level, passes = (bits + DIGIT_BITS - 1) // DIGIT_BITS
    cdef int width = (bits + passes - 1) // passes, mask = (1 << width) - 1, shift = 0, digit
    cdef Py_ssize_t i
    while shift < bits:
        for i in range(mask + 2):
            starts[i] = 0
        for i in range(cells.size):
            starts[(cells.codes[i] >> shift & mask) + 1] += 1
        for i in range(mask):
            starts[i + 1] += starts[i]
        for i in range(cells.size):
            digit = cells.codes[i] >> shift & mask
            spare_codes[starts[digit]] = cells.codes[i]
            spare_counts[starts[digit]] = cells.counts[i]
            starts[digit] += 1
        cells.codes, spare_codes = spare_codes, cells.codes
        cells.counts, spare_counts = spare_counts, cells.counts
        shift += width


cdef class Unite(Job):
    cdef uint8_t[:, :, ::1] places
    cdef int64_t[:, ::1] counts
    cdef int64_t[::1] levels
    cdef const int64_t[:, ::1] pairs
    cdef const double[:, :, ::1] offsets, sides  # pair, member, axis
    cdef bint merging
    cdef double[:, ::1] dimensions
    cdef int64_t[:, :, ::1] scratch
    cdef int64_t spread[1 << SPREAD_BITS]

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t pair
        cdef Cells cells
        for pair in range(start, stop):
            cells = Cells(
                &self.scratch[thread, 0, 0], &self.scratch[thread, 1, 0], 0, 0,
                self.places.shape[2], self.finest_level(pair),
            )
            self.add_member(pair, 0, &cells)
            self.add_member(pair, 1, &cells)
            sort(&cells, &self.scratch[thread, 2, 0], &self.scratch[thread, 3, 0])
            coarsen(&cells, 0)
            if self.merging:
                self.keep(self.pairs[pair, 0], &cells)
            else:
                measure(&cells, &self.dimensions[pair, 0])

    cdef int finest_level(self, Py_ssize_t pair) noexcept nogil:
        """A cell of the union must be no smaller than a cell of either sketch."""
        cdef double grain = 0
        cdef int member, axis, across, level = SKETCH_LEVELS
        for member in range(2):
            across = 1 << self.levels[self.pairs[pair, member]]
            for axis in range(self.places.shape[2]):
                grain = max(grain, self.sides[pair, member, axis] / across)
        while level > 1 and grain * (1 << level) > 1:
            level -= 1
        return level

    cdef void add_member(self, Py_ssize_t pair, int member, Cells *cells) noexcept nogil:
        cdef Py_ssize_t i, size = 0, row = self.pairs[pair, member]
        cdef const int64_t *counts = &self.counts[row, 0]
        cdef const uint8_t *places = &self.places[row, 0, 0]
        cdef int64_t *codes = cells.codes + cells.size
        cdef int axis, dims = cells.dims, across = 1 << cells.level
        cdef double step, origin
        while size < self.counts.shape[1] and counts[size]:
            codes[size], cells.counts[cells.size + size] = 0, counts[size]
            cells.total += counts[size]
            size += 1
        for axis in range(dims):
            step = self.sides[pair, member, axis] * across / (1 << self.levels[row])
            origin = self.offsets[pair, member, axis] * across + 0.5 * step
            for i in range(size):
                codes[i] |= self.spread[
                    min(<int>(origin + places[i * dims + axis] * step), across - 1)
                ] << axis
        cells.size += size

    cdef void keep(self, Py_ssize_t row, Cells *cells) noexcept nogil:
        while cells.size > self.counts.shape[1]:
            coarsen(cells, 1)
        sketch(cells, &self.places[row, 0, 0], &self.counts[row, 0])
        self.levels[row] = cells.level
        if cells.size < self.counts.shape[1]:
            self.counts[row, cells.size] = 0

    cdef start(self, sketches, pairs, offsets, sides, int threads):
        self.places, self.counts, self.levels = sketches
        self.pairs, self.offsets, self.sides = pairs, offsets, sides
        self.scratch = np.empty((threads, 4, 2 * self.counts.shape[1] + 8), np.int64)
        fill_spread(self.spread, self.places.shape[2])
        self.run(len(pairs), CELLS_PER_TASK // self.counts.shape[1], threads)


cdef void measure(Cells *cells, double *dimensions) noexcept nogil:
    while not resolves(cells, cells.total // POINTS_PER_TREE_CELL):
        coarsen(cells, 1)
    cdef int last = cells.level
    while cells.level > 0:  # level 0 adds nothing
        add_to_tree_dimensions(cells, last, dimensions)
        coarsen(cells, 1)


def union_dimensions(sketches, pairs, offsets, sides, int threads):
    """The tree dimensions of each pair of rows of `sketches`: (places, counts, levels).

    `offsets` and `sides` place each member's box in the pair's, which is the unit cube.
    """
    cdef Unite job = Unite()
    job.dimensions = dimensions = np.zeros((len(pairs), 3))
    job.start(sketches, pairs, offsets, sides, threads)
    return dimensions


def merge_sketches(sketches, pairs, offsets, sides, int threads):
    """Write each pair's sketch over its first member's. The pairs must be disjoint."""
    cdef Unite job = Unite()
    job.merging = True
    job.start(sketches, pairs, offsets, sides, threads)


def take_disjoint(pairs):
    """Which pairs are taken, if each is unless an earlier one has taken one of its members."""
    cdef const int64_t[:, ::1] members = pairs
    cdef uint8_t[::1] used = np.zeros(pairs.max(initial=0) + 1, np.uint8)
    cdef uint8_t[::1] taken = np.zeros(len(pairs), np.uint8)
    cdef Py_ssize_t i
    for i in range(members.shape[0]):
        if not used[members[i, 0]] | used[members[i, 1]]:
            taken[i] = used[members[i, 0]] = used[members[i, 1]] = True
    return np.asarray(taken).view(np.bool_)
