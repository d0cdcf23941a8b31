"""The one spatial index: tight boxes over leaves of up to 16 points, 16 children to a node.

The width matches the distance routine's lanes, so one call tests all of a node's children or all
of a leaf's points. `sorting` orders the points and cuts them into leaves. Each level above groups
consecutive nodes, parting them at the shallowest cuts, so all leaves are equally deep and any
node's points are consecutive. float32 input stays float32.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.base.rows cimport bytes_of
from mpi_cluster.kernels.simd.routines cimport LANES, Node
from mpi_cluster.kernels.base.types cimport real

import numpy as np

from mpi_cluster.base.arrays import large_empty
from mpi_cluster.kernels.base.cpu import vector_module
from mpi_cluster.kernels.points.sorting import sort_points

cdef Py_ssize_t PIECE = 1 << 15


cdef inline void lay_out_axes(
    const TreeView *tree, Py_ssize_t leaf, const real *rows, real *points, Py_ssize_t first,
    int axes,
) noexcept nogil:
    """Up to three at once, so that their extremes do not wait for each other."""
    cdef Py_ssize_t i, axis, size = tree.nodes[leaf].size, dims = tree.dims
    cdef real[3] low, high
    cdef real value
    for axis in range(axes):
        low[axis] = high[axis] = rows[first + axis]
    for i in range(size):
        for axis in range(axes):
            value = points[(first + axis) * size + i] = rows[i * dims + first + axis]
            low[axis] = low[axis] if low[axis] < value else value
            high[axis] = high[axis] if high[axis] > value else value
    for axis in range(axes):
        (<double *>tree.lower)[(first + axis) * tree.stride + leaf] = low[axis]
        (<double *>tree.upper)[(first + axis) * tree.stride + leaf] = high[axis]


cdef void lay_out_leaves(
    const TreeView *tree, real *values, real *spare, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Turn each leaf's rows into columns, and find its box."""
    cdef Py_ssize_t leaf, axis, size, dims = tree.dims
    cdef real *points
    for leaf in range(start, stop):
        points, size = values + tree.nodes[leaf].begin * dims, tree.nodes[leaf].size
        memcpy(spare, points, size * dims * sizeof(real))
        for axis in range(0, dims - 2, 3):
            lay_out_axes(tree, leaf, spare, points, axis, 3)
        if dims % 3 == 2:
            lay_out_axes(tree, leaf, spare, points, dims - 2, 2)
        elif dims % 3:
            lay_out_axes(tree, leaf, spare, points, dims - 1, 1)


cdef void lay_out_nodes(const TreeView *tree, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Fill in inner nodes from their children."""
    cdef Node *nodes = <Node *>tree.nodes
    cdef Py_ssize_t node, child, axis, first, last
    cdef double low, high
    for node in range(start, stop):
        first, last = nodes[node].child, nodes[node].child + nodes[node].children - 1
        nodes[node].begin = nodes[first].begin
        nodes[node].size = nodes[last].begin + nodes[last].size - nodes[first].begin
        for child in range(first, last + 1):
            nodes[child].above = node
        for axis in range(tree.dims):
            low, high = INFINITY, -INFINITY
            for child in range(axis * tree.stride + first, axis * tree.stride + last + 1):
                low, high = min(low, tree.lower[child]), max(high, tree.upper[child])
            (<double *>tree.lower)[axis * tree.stride + node] = low
            (<double *>tree.upper)[axis * tree.stride + node] = high


cdef class Level(Job):
    cdef const TreeView *tree
    cdef const int32_t[::1] starts  # among the points, or the nodes of the level below
    cdef int32_t first, first_below
    cdef double[:, ::1] spare

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Node *nodes = <Node *>self.tree.nodes + self.first
        cdef void *spare = &self.spare[thread, 0]
        cdef int32_t i, begin, size
        for i in range(start, stop):
            begin, size = self.starts[i], self.starts[i + 1] - self.starts[i]
            nodes[i] = (
                Node(0, 0, self.first_below + begin, size, -1) if self.first
                else Node(begin, size, 0, 0, -1)
            )
        if self.first:
            lay_out_nodes(self.tree, self.first + start, self.first + stop)
        elif self.tree.single:
            lay_out_leaves(self.tree, <float *>self.tree.values, <float *>spare, start, stop)
        else:
            lay_out_leaves(self.tree, <double *>self.tree.values, <double *>spare, start, stop)


cdef class Leaves(Job):
    """Lists the cuts that are not 0: first how many each piece has, and then which."""
    cdef const uint8_t[::1] cuts
    cdef int64_t[::1] before  # by piece
    cdef int32_t[::1] starts
    cdef uint8_t[::1] depths
    cdef bint listing

    cdef find(self, cuts, int threads):
        """Where the leaves start and the last ends, and their cuts."""
        self.cuts = cuts
        self.before = before = np.zeros(len(cuts) // PIECE + 2, np.int64)
        self.run(len(cuts), PIECE, threads)
        count = np.cumsum(before, out=before)[len(before) - 1]
        starts, depths = large_empty(count + 1, np.int32), np.empty(count, np.uint8)
        self.starts, self.depths, self.listing, starts[count] = starts, depths, True, len(cuts)
        self.run(len(cuts), PIECE, threads)
        return starts, depths

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const uint8_t *cuts = &self.cuts[0]
        cdef Py_ssize_t i, place, piece = start // PIECE
        cdef int32_t count = 0
        cdef int32_t *starts
        if not self.listing:
            for i in range(start, stop):
                count += cuts[i] != 0
            self.before[piece + 1] = count
            return
        starts, place = &self.starts[0], self.before[piece]
        while stop > start and not cuts[stop - 1]:  # so as not to write in the next piece's place
            stop -= 1
        for i in range(start, stop):
            starts[place] = i
            place += cuts[i] != 0
        for i in range(self.before[piece], place):
            self.depths[i] = cuts[starts[i]]


cdef object group_starts(const uint8_t[::1] cuts, Py_ssize_t fewest):
    """Part a level into groups of `fewest` to LANES, each ending at the shallowest cut in range."""
    cdef Py_ssize_t i, best, count = cuts.shape[0], groups = 0, start = 0
    starts = np.empty(count + 1, np.int32)
    cdef int32_t[::1] start_of = starts
    while count - start > LANES:
        start_of[groups], best = start, 255 * 32 + 31
        for i in range(fewest, LANES + 1):
            best = min(best, cuts[start + i] * 32 + LANES - i)  # of equals, the farthest
        groups, start = groups + 1, start + LANES - best % 32
    start_of[groups], start_of[groups + 1] = start, count
    return starts[:groups + 2].copy()


cdef list level_starts(cuts, int threads):
    """For each level, where its nodes start among those of the level below, or the points."""
    cdef Leaves job = Leaves()
    starts, cuts = job.find(cuts, threads)
    levels = [starts]
    while len(cuts) > 1 or len(levels) == 1:
        starts = group_starts(cuts, 1)
        if 2 * len(starts) > len(cuts):  # a lopsided tree: insist on some fan-out
            starts = group_starts(cuts, 4)
        levels.append(starts)
        cuts = cuts[starts[:len(starts) - 1]]
    return levels


cdef class Tree:
    def __init__(
        self, points, int norm, periods, int threads,
        double limit=0, Py_ssize_t least_clump=0, bounds=None, window=(), double grain=0,
    ):
        """Index at least one finite point. Clumps no wider than `limit` are sorted less finely.

        `window` and `grain` are those of a `Space`, and bind only searches with one fixed limit.
        """
        cdef TreeView *tree = &self.view
        self.routines = (<Routines *>PyCapsule_GetPointer(vector_module().routines, NULL))[0]
        self.threads = threads
        self.values, self.rows, cuts = sort_points(
            points, bounds, norm, limit, least_clump, threads
        )
        starts = level_starts(cuts, threads)
        self.levels = [0]
        for level in starts:
            self.levels.append(self.levels[len(self.levels) - 1] + len(level) - 1)

        tree.dims, tree.norm, tree.single = points.shape[1], norm, points.itemsize == 4
        tree.clocks, tree.window, tree.grain = len(window), [*window, 0, 0][:2], grain
        tree.leaves, tree.root = self.levels[1], self.levels[len(starts)] - 1
        tree.stride = tree.root + LANES
        self.nodes = large_empty((tree.root + 1) * sizeof(Node), np.uint8)
        self.boxes = large_empty(2 * tree.dims * tree.stride, np.float64).reshape(2, tree.dims, -1)
        self.boxes[:, :, tree.root + 1:] = 0
        self.periods = None if periods is None else np.array(periods, np.float64)
        if periods is not None:
            tree.periods = <const double *>address(self.periods)
        tree.values, tree.nodes = address(self.values), <const Node *>address(self.nodes)
        tree.lower = <const double *>address(self.boxes)
        tree.upper = tree.lower + tree.dims * tree.stride
        self.row_at = <const int32_t *>address(self.rows)

        cdef Level job = Level()
        job.tree, job.spare = tree, np.empty((threads, (tree.dims + 1) * LANES))
        for level, job.starts in enumerate(starts):
            job.first_below, job.first = job.first, self.levels[level]
            job.run(job.starts.shape[0] - 1, 512, threads)

    def __len__(self):
        return len(self.rows)


cdef void *address(array) except NULL:
    cdef const uint8_t[::1] memory = bytes_of(array)
    return <void *>&memory[0]
