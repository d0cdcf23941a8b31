"""The one spatial index: tight boxes over leaves of up to 16 points, 16 children to a node.

The width matches the distance routine's lanes, so one call tests all of a node's children or all
of a leaf's points. `sorting` orders the points and cuts them into leaves. Each level above groups
consecutive nodes, parting them at the shallowest cuts, so all leaves are equally deep and any
node's points are consecutive. float32 input stays float32.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from mpi_cluster.kernels.jobs cimport Job
from mpi_cluster.kernels.tile cimport LANES, Node
from mpi_cluster.kernels.types cimport real

import numpy as np

from mpi_cluster.kernels.cpu import vector_module
from mpi_cluster.kernels.sorting import sort_points


cdef void lay_out_leaves(
    const Layout *tree, real *values, real *spare, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Turn each leaf's rows into columns, and find its box."""
    cdef Py_ssize_t leaf, axis, i, size, dims = tree.dims
    cdef real *points
    cdef real value, low, high
    for leaf in range(start, stop):
        points, size = values + tree.nodes[leaf].begin * dims, tree.nodes[leaf].size
        memcpy(spare, points, size * dims * sizeof(real))
        for axis in range(dims):
            low = high = spare[axis]
            for i in range(size):
                value = points[axis * size + i] = spare[i * dims + axis]
                low, high = low if low < value else value, high if high > value else value
            (<double *>tree.lower)[axis * tree.stride + leaf] = low
            (<double *>tree.upper)[axis * tree.stride + leaf] = high


cdef class Leaves(Job):
    cdef const Layout *tree
    cdef double[:, ::1] spare

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef void *spare = &self.spare[thread, 0]
        if self.tree.single:
            lay_out_leaves(self.tree, <float *>self.tree.values, <float *>spare, start, stop)
        else:
            lay_out_leaves(self.tree, <double *>self.tree.values, <double *>spare, start, stop)


cdef object group_starts(const uint8_t[::1] cuts, Py_ssize_t fewest):
    """Part a level into groups of `fewest` to LANES, each ending at the shallowest cut in range."""
    cdef Py_ssize_t i, best, count = cuts.shape[0], groups = 0, start = 0
    starts = np.empty(count + 1, np.int32)
    cdef int32_t[::1] start_of = starts
    while count - start > LANES:
        start_of[groups], best = start, start + fewest
        for i in range(start + fewest, start + LANES + 1):
            best = i if cuts[i] <= cuts[best] else best
        groups, start = groups + 1, best
    start_of[groups], start_of[groups + 1] = start, count
    return starts[:groups + 2].copy()


cdef list level_starts(cuts):
    """For each level, where its nodes start among those of the level below, or the points."""
    starts = np.flatnonzero(cuts != 0)
    levels = [np.append(starts, len(cuts))]
    cuts = cuts[starts]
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
        double limit=0, Py_ssize_t least_clump=0, bounds=None,
    ):
        """Index at least one finite point. Clumps no wider than `limit` are sorted less finely."""
        cdef Layout *tree = &self.layout
        self.routines = (<Routines *>PyCapsule_GetPointer(vector_module().routines, NULL))[0]
        self.threads = threads
        self.values, self.rows, cuts = sort_points(points, bounds, norm, limit, least_clump, threads)
        starts = level_starts(cuts)
        self.levels = [0]
        for level in starts:
            self.levels.append(self.levels[len(self.levels) - 1] + len(level) - 1)

        tree.dims, tree.norm, tree.single = points.shape[1], norm, points.itemsize == 4
        tree.leaves, tree.root = self.levels[1], self.levels[len(starts)] - 1
        tree.stride = tree.root + LANES
        self.nodes = np.empty((tree.root + 1) * sizeof(Node), np.uint8)
        self.boxes = np.empty((2, tree.dims, tree.stride))
        self.boxes[:, :, tree.root + 1:] = 0
        self.periods = None if periods is None else np.array(periods, np.float64)
        if periods is not None:
            tree.periods = <const double *>address(self.periods)
        tree.values, tree.nodes = address(self.values), <const Node *>address(self.nodes)
        tree.lower = <const double *>address(self.boxes)
        tree.upper = tree.lower + tree.dims * tree.stride
        self.row_at = <const int32_t *>address(self.rows)

        place_leaves(tree, starts[0])
        cdef Leaves job = Leaves()
        job.tree, job.spare = tree, np.empty((threads, (tree.dims + 1) * LANES))
        job.run(tree.leaves, 1024, threads)
        for level in range(1, len(starts)):
            place_level(tree, starts[level], self.levels[level - 1], self.levels[level])

    def __len__(self):
        return len(self.rows)


cdef void *address(array) except NULL:
    cdef const uint8_t[::1] memory = array.reshape(-1).view(np.uint8)
    return <void *>&memory[0]


cdef void place_leaves(const Layout *tree, const Py_ssize_t[::1] starts) noexcept nogil:
    cdef Py_ssize_t leaf
    for leaf in range(tree.leaves):
        (<Node *>tree.nodes)[leaf] = Node(starts[leaf], starts[leaf + 1] - starts[leaf], 0, 0, -1)


cdef void place_level(
    const Layout *tree, const int32_t[::1] starts, int32_t first_child, int32_t first
) noexcept nogil:
    cdef Node *nodes = <Node *>tree.nodes
    cdef Py_ssize_t group, node, child, axis, start, stop
    cdef double low, high
    for group in range(starts.shape[0] - 1):
        node, start, stop = first + group, first_child + starts[group], first_child + starts[group + 1]
        nodes[node] = Node(nodes[start].begin, 0, start, stop - start, -1)
        for child in range(start, stop):
            nodes[node].size += nodes[child].size
            nodes[child].above = node
        for axis in range(0, tree.dims):
            low, high = tree.lower[axis * tree.stride + start], tree.upper[axis * tree.stride + start]
            for child in range(axis * tree.stride + start, axis * tree.stride + stop):
                low, high = min(low, tree.lower[child]), max(high, tree.upper[child])
            (<double *>tree.lower)[axis * tree.stride + node] = low
            (<double *>tree.upper)[axis * tree.stride + node] = high
