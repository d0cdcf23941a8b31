"""Generalised dimensions of clusters, by counting points in the cells of a halving grid.

D_q is the least-squares slope of log2(sum of p^q) / (1 - q) against the level, where p is a cell's
share of the points; for q = 1, of the entropy. A cluster's cells are coarsened in place, level by
level, and three things are taken on the way up:

- the *spectrum* for users: every order, leaving out the levels that are too coarse or too sparse;
- the *tree dimensions*: three orders over all levels but the sparse ones, as the paper has them;
- the *sketch*: the finest level with few enough cells to keep, for measuring unions.

Input codes are those of `zorder.box_codes`, sorted.
"""

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.base.types cimport label_t

import numpy as np

cdef extern from * nogil:
    int leading_zeros "__builtin_clzll"(unsigned long long)

cdef enum:
    ORDER = 10  # q runs from -ORDER to ORDER
    POINTS_PER_SPECTRUM_CELL = 9
    COARSE_LEVELS = 2  # the box's outline, not the set, decides their counts

ORDERS = range(-ORDER, ORDER + 1)
LEAST_POINTS_PER_CELL = POINTS_PER_TREE_CELL


def occupied_cells(const label_t[::1] codes, const int64_t[::1] starts, int dims, int levels):
    """For each cluster's run of points, how many cells they occupy at each level."""
    result = np.zeros((starts.shape[0] - 1, levels + 1), np.int64)
    cdef int64_t[:, ::1] new_cells = result
    cdef int64_t parted[64]  # neighbours in the order, by the length of their codes' difference
    cdef Py_ssize_t cluster, i
    with nogil:
        for cluster in range(new_cells.shape[0]):
            for i in range(64):
                parted[i] = 0
            for i in range(starts[cluster] + 1, starts[cluster + 1]):
                parted[63 - leading_zeros(<int64_t>(codes[i] ^ codes[i - 1]) << 1 | 1)] += 1
            new_cells[cluster, 0] = starts[cluster + 1] > starts[cluster]
            for i in range(dims * levels):
                new_cells[cluster, levels - i // dims] += parted[i + 1]
    return result.cumsum(axis=1)


def count_cells(
    const label_t[::1] codes, const int64_t[::1] starts, const int64_t[::1] shifts, Py_ssize_t size
):
    """The `size` distinct codes, and their counts, once each cluster's low `shifts` bits are 0."""
    distinct, ends = np.empty(size, np.int64), np.zeros(size + 1, np.int64)
    cdef int64_t[::1] out = distinct, stops = ends
    cdef int64_t code, mask, previous = -1
    cdef Py_ssize_t cluster, i, found = 0
    with nogil:
        for cluster in range(shifts.shape[0]):
            mask = -(<int64_t>1 << shifts[cluster])
            for i in range(starts[cluster], starts[cluster + 1]):
                code = codes[i] & mask
                found += code != previous
                out[found - 1], stops[found], previous = code, i + 1 - starts[0], code
    return distinct, np.diff(ends)


cdef inline Py_ssize_t find(const Cells *cells, int64_t code) noexcept nogil:
    """The cell with this code, or -1."""
    cdef Py_ssize_t half, low = 0, size = cells.size
    while size > 1:
        half = size // 2
        low += half & -<Py_ssize_t>(cells.codes[low + half] <= code)
        size -= half
    return low if cells.codes[low] == code else -1


cdef inline int64_t step_up(int64_t code, int64_t axis_bits) noexcept nogil:
    """The next cell along an axis, or -1 at the edge."""
    if code & axis_bits == axis_bits:
        return -1
    return ((code | ~axis_bits) + 1) & axis_bits | code & ~axis_bits


cdef inline int64_t step_down(int64_t code, int64_t axis_bits) noexcept nogil:
    if code & axis_bits == 0:
        return -1
    return ((code & axis_bits) - 1) & axis_bits | code & ~axis_bits


cdef inline void meet(const Cells *cells, int64_t *most, Py_ssize_t i, int64_t code) noexcept nogil:
    cdef Py_ssize_t j = find(cells, code) if code >= 0 else -1
    if j >= 0:
        most[i], most[j] = max(most[i], cells.counts[j]), max(most[j], cells.counts[i])


cdef void fullest_near(const Cells *cells, int64_t *most) noexcept nogil:
    """For each cell, the highest count within one step along one or two axes.

    A cell that the set barely clips would otherwise decide every negative order.
    """
    cdef int64_t above, first_axis = 0
    cdef Py_ssize_t i
    cdef int axis, other
    for i in range(cells.level):
        first_axis |= <int64_t>1 << i * cells.dims
    for i in range(cells.size):
        most[i] = cells.counts[i]
    for i in range(cells.size):
        for axis in range(cells.dims):
            above = step_up(cells.codes[i], first_axis << axis)
            if above >= 0:
                meet(cells, most, i, above)
                for other in range(axis):
                    meet(cells, most, i, step_up(above, first_axis << other))
                    meet(cells, most, i, step_down(above, first_axis << other))


cdef void add_to_spectrum(
    const Cells *cells, double weight, int64_t *most, double *spectrum
) noexcept nogil:
    """`spectrum` points at order 0."""
    cdef double rising[ORDER + 1]
    cdef double falling[ORDER + 1]
    cdef double p, inverse, power, inverse_power, entropy = 0
    cdef Py_ssize_t i, q
    fullest_near(cells, most)
    for q in range(ORDER + 1):
        rising[q] = falling[q] = 0
    for i in range(cells.size):
        p, inverse = <double>cells.counts[i] / cells.total, <double>cells.total / most[i]
        entropy -= p * log2(p)
        power = inverse_power = 1
        for q in range(ORDER + 1):
            rising[q], falling[q] = rising[q] + power, falling[q] + inverse_power
            power, inverse_power = power * p, inverse_power * inverse
    for q in range(1, ORDER + 1):
        spectrum[-q] += weight * log2(falling[q]) / (1 + q)
    for q in range(ORDER + 1):
        spectrum[q] += weight * (entropy if q == 1 else log2(rising[q]) / (1 - q))


cdef class Measure(Job):
    cdef int64_t[::1] codes, counts, scratch
    cdef const int64_t[::1] starts, sizes, depths
    cdef int dims, levels
    cdef int64_t most_cells
    cdef double[:, ::1] spectra, tree_dimensions
    cdef uint8_t[:, :, ::1] sketch_places
    cdef int64_t[:, ::1] sketch_counts
    cdef int64_t[::1] sketch_levels

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t cluster, i, first
        cdef Cells cells
        for cluster in range(start, stop):
            first = self.starts[cluster]
            cells = Cells(
                &self.codes[first], &self.counts[first], self.starts[cluster + 1] - first,
                self.sizes[cluster], self.dims, self.levels,
            )
            for i in range(cells.size):
                cells.codes[i] &= (<int64_t>1 << self.dims * self.levels) - 1
            coarsen(&cells, self.levels - self.depths[cluster])
            self.climb(cluster, &cells, &self.scratch[first])

    cdef void climb(self, Py_ssize_t cluster, Cells *cells, int64_t *scratch) noexcept nogil:
        cdef int64_t for_tree = min(self.most_cells, cells.total // POINTS_PER_TREE_CELL)
        cdef int64_t for_spectrum = min(self.most_cells, cells.total // POINTS_PER_SPECTRUM_CELL)
        cdef int level, first = 0, last = 0, tree_last = 0
        cdef uint8_t *places = &self.sketch_places[cluster, 0, 0]
        cdef double weight
        for level in range(cells.level, -1, -1):
            if level <= SKETCH_LEVELS:
                if not self.sketch_levels[cluster] and cells.size <= self.sketch_counts.shape[1]:
                    self.sketch_levels[cluster] = level
                    sketch(cells, places, &self.sketch_counts[cluster, 0])
                if not tree_last and resolves(cells, for_tree):
                    tree_last = level
            if not last and resolves(cells, for_spectrum):
                first, last = max(0, min(<int>COARSE_LEVELS, level - 2)), level
            if tree_last:
                add_to_tree_dimensions(cells, tree_last, &self.tree_dimensions[cluster, 0])
            if last and level >= first:
                weight = slope_weight(level, first, last)
                add_to_spectrum(cells, weight, scratch, &self.spectra[cluster, ORDER])
            coarsen(cells, 1)


def measure_clusters(
    codes, counts, starts, sizes, depths, int dims, int levels, most_cells, sketch_cells,
    int threads,
):
    """Each cluster's spectrum and tree dimensions, and its sketch's places, counts and level.

    A cluster's cells are a run of `codes` at its level of `depths`, and may repeat. They are used
    up. A sketch's unused cells have count 0.
    """
    cdef Measure job = Measure()
    count = len(sizes)
    results = (
        np.zeros((count, len(ORDERS))),
        np.zeros((count, 3)),
        np.zeros((count, sketch_cells, dims), np.uint8),
        np.zeros((count, sketch_cells), np.int64),
        np.zeros(count, np.int64),
    )
    job.codes, job.counts, job.scratch = codes, counts, np.empty_like(counts)
    job.starts, job.sizes, job.depths = starts, sizes, depths
    job.dims, job.levels, job.most_cells = dims, levels, most_cells
    job.spectra, job.tree_dimensions = results[:2]
    job.sketch_places, job.sketch_counts, job.sketch_levels = results[2:]
    job.run(count, 1, threads)
    return results
