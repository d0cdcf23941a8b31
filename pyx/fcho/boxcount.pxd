# Box counting on sorted Z-order cells, from the finest level up. See boxcount.pyx.

from libc.math cimport log2
from libc.stdint cimport int64_t, uint8_t

from mpi_cluster.kernels.points.zorder cimport coordinate

cdef enum:
    SKETCH_LEVELS = 8  # a sketch's coordinates are bytes
    POINTS_PER_TREE_CELL = 3


cdef struct Cells:
    int64_t *codes  # ascending and distinct
    int64_t *counts
    Py_ssize_t size
    int64_t total  # of the counts
    int dims, level


cdef inline void coarsen(Cells *cells, int levels) noexcept nogil:
    """Replace the cells by their ancestors `levels` up. With 0, only join equal codes."""
    cdef int64_t *codes = cells.codes
    cdef int64_t *counts = cells.counts
    cdef int64_t code, previous = -1, count = 0
    cdef Py_ssize_t i, last = -1
    cdef int shift = levels * cells.dims
    for i in range(cells.size):  # no branches, as none could be predicted
        code = codes[i] >> shift
        count = counts[i] + (count & -<int64_t>(code == previous))
        last += code != previous
        codes[last], counts[last], previous = code, count, code
    cells.size, cells.level = last + 1, cells.level - levels


cdef inline double slope_weight(int level, int first, int last) noexcept nogil:
    """What the value at `level` counts for in the least-squares slope over first..last."""
    cdef double levels = last - first + 1
    return (level - 0.5 * (first + last)) * 12 / (levels * (levels * levels - 1))


cdef inline bint resolves(const Cells *cells, int64_t most) noexcept nogil:
    """Whether a fit may reach this level. Level 1 always may, or there would be no slope."""
    return cells.size <= most or cells.level == 1


cdef inline void add_to_tree_dimensions(const Cells *cells, int last, double *out) noexcept nogil:
    """Add one level's part of D_-10, D_2 and D_10 over the levels from 0 to `last`."""
    cdef double p, square, tenth, sparse = 0, pairs = 0, dense = 0, per_point = 1.0 / cells.total
    cdef double weight = slope_weight(cells.level, 0, last)
    cdef Py_ssize_t i
    for i in range(cells.size):
        p = cells.counts[i] * per_point
        square = p * p
        tenth = (square * square) * (square * square) * square
        sparse, pairs, dense = sparse + 1 / tenth, pairs + square, dense + tenth
    out[0] += weight * log2(sparse) / 11
    out[1] -= weight * log2(pairs)
    out[2] -= weight * log2(dense) / 9


cdef inline void sketch(const Cells *cells, uint8_t *places, int64_t *counts) noexcept nogil:
    cdef Py_ssize_t i
    cdef int axis, dims = cells.dims
    for i in range(cells.size):
        counts[i] = cells.counts[i]
        for axis in range(dims):
            places[i * dims + axis] = coordinate(cells.codes[i], axis, dims, cells.level)
