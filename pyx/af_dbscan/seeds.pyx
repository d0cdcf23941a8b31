"""AF-DBSCAN's expansion by representative seeds, as a head start for the exact link pass.

A query from a core point claims its unclaimed neighbours. Of those, only the nearest to each of a
few reference points on the eps-sphere is queried in turn. Tasks are fixed runs of leaves, and no
expansion leaves its run, so the counts do not depend on the threads. Cores are known beforehand,
so a query from any other point is counted but need not be made.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from mpi_cluster.kernels.points.search cimport (
    Search, Walk, advance, aim, aim_at_rows, descend, is_leaf, set_out
)
from mpi_cluster.kernels.simd.routines cimport LANES, TreeView, Node, lowest_bit, pop_bit
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.base.types cimport CORE
from mpi_cluster.kernels.base.unionfind cimport join

import numpy as np

cdef enum:
    RUN = 1 << 13  # leaves in a task
    TERMS = 3  # the most axes along which a reference point leaves the centre

cdef enum:
    QUERIES, CLUSTERS, CLAIMED

# One task's state. A seed is a leaf's number times LANES, plus a lane.
cdef struct LeafRun:
    int32_t start, stop  # leaves
    int64_t *seeds  # still to query
    int32_t waiting
    int64_t *nearest  # for each reference point: a seed, and
    double *gaps  # its squared distance from there, less eps squared
    double *offset
    int64_t tally[3]


cdef inline double coordinate(
    const TreeView *tree, int32_t leaf, int lane, int axis
) noexcept nogil:
    cdef const Node *node = tree.nodes + leaf
    cdef Py_ssize_t place = node.begin * tree.dims + axis * node.size + lane
    if tree.single:
        return (<const float *>tree.values)[place]
    return (<const double *>tree.values)[place]


cdef class Expand(Search):
    cdef const Node *nodes
    cdef const uint8_t[::1] kinds
    cdef int32_t[::1] parent
    cdef int32_t owned
    cdef uint16_t[::1] unclaimed, unqueried  # by leaf, as masks
    cdef const int32_t[:, ::1] axes  # by reference point and term
    cdef const double[:, ::1] steps
    cdef int64_t[:, ::1] seeds, nearest, tallies  # by thread
    cdef double[:, ::1] gaps, offsets

    cdef void consider(
        self, LeafRun *run, const double *centre, int32_t leaf, int lane, int references
    ) noexcept nogil:
        cdef const TreeView *tree = &self.tree.view
        cdef double gap, length = 0
        cdef int axis, i, term
        for axis in range(tree.dims):
            run.offset[axis] = coordinate(tree, leaf, lane, axis) - centre[axis * LANES]
            length += run.offset[axis] * run.offset[axis]
        for i in range(references):
            gap = length
            for term in range(TERMS):
                gap -= 2 * self.steps[i, term] * run.offset[self.axes[i, term]]
            if gap < run.gaps[i]:
                run.gaps[i], run.nearest[i] = gap, <int64_t>leaf * LANES + lane

    cdef void query(self, Walk *walk, LeafRun *run, int64_t seed, int references) noexcept nogil:
        """Claim a core's neighbours, and add their representatives to the seeds."""
        cdef int32_t other, leaf = seed // LANES, lane = seed % LANES
        cdef int32_t position = self.nodes[leaf].begin + lane
        cdef int32_t first = self.nodes[run.start].begin, last = self.nodes[run.stop - 1].begin
        cdef const Node *node
        cdef uint32_t found, row = 1u << lane
        cdef int i
        for i in range(references):
            run.gaps[i] = INFINITY
        aim(walk, &self.tree.view, leaf)
        aim_at_rows(walk, row)
        set_out(walk, leaf)
        while advance(walk):
            node = self.nodes + walk.node
            if node.begin > last or node.begin + node.size <= first:
                continue
            if not is_leaf(walk):
                descend(walk)
            elif self.unclaimed[walk.node] and walk.routines.tile(&walk.packet, walk.node, row):
                found = walk.packet.masks[lane] & self.unclaimed[walk.node]
                self.unclaimed[walk.node] &= ~found
                while found:
                    other = pop_bit(&found)
                    run.tally[<int>CLAIMED] += 1
                    self.consider(run, walk.packet.lanes + lane, walk.node, other, references)
                    if self.kinds[node.begin + other] == CORE:
                        join(&self.parent[0], position, node.begin + other)
        for i in range(references):
            if run.gaps[i] < INFINITY:
                self.add_seed(run, run.nearest[i])

    cdef inline void add_seed(self, LeafRun *run, int64_t seed) noexcept nogil:
        cdef int32_t leaf = seed // LANES, lane = seed % LANES
        if self.unqueried[leaf] >> lane & 1:
            self.unqueried[leaf] &= ~(1u << lane)
            run.tally[<int>QUERIES] += 1
            if self.kinds[self.nodes[leaf].begin + lane] == CORE:
                run.seeds[run.waiting] = seed
                run.waiting += 1

    cdef void grow(
        self, Walk *walk, LeafRun *run, int32_t leaf, int lane, int thread
    ) noexcept nogil:
        """Query an unclaimed point and, if it is core, expand its cluster."""
        cdef int references = 2 * self.tree.view.dims  # in the first round
        self.add_seed(run, <int64_t>leaf * LANES + lane)
        if run.waiting:
            self.unclaimed[leaf] &= ~(1u << lane)
            run.tally[<int>CLUSTERS] += 1
            run.tally[<int>CLAIMED] += 1
        while run.waiting:
            run.waiting -= 1
            if run.waiting % LANES or not self.should_stop(thread):
                self.query(walk, run, run.seeds[run.waiting], references)
            references = self.axes.shape[0]

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef LeafRun run
        cdef int32_t leaf, i
        cdef uint32_t own
        run.start, run.stop, run.waiting = start, stop, 0
        run.seeds, run.nearest = &self.seeds[thread, 0], &self.nearest[thread, 0]
        run.gaps, run.offset = &self.gaps[thread, 0], &self.offsets[thread, 0]
        for i in range(3):
            run.tally[i] = self.tallies[thread, i]
        for leaf in range(start, stop):
            own = 0
            for i in range(self.nodes[leaf].size):
                own |= <uint32_t>(self.tree.row_at[self.nodes[leaf].begin + i] < self.owned) << i
            self.unclaimed[leaf] = self.unqueried[leaf] = own
        for leaf in range(start, stop):
            own = self.unclaimed[leaf] & self.unqueried[leaf]
            while own and not self.stopped:
                self.grow(self.walk(thread), &run, leaf, lowest_bit(own), thread)
                own = self.unclaimed[leaf] & self.unqueried[leaf]
        for i in range(3):
            self.tallies[thread, i] = run.tally[i]


cdef reference_points(int dims):
    """The axes and unit steps to the faces of a cube and, up to 3-D, to its edges and corners."""
    if dims > TERMS:
        axes, steps = np.zeros((2 * dims, TERMS), np.int32), np.zeros((2 * dims, TERMS))
        axes[:, 0], steps[:, 0] = np.repeat(np.arange(dims), 2), np.tile([1, -1], dims)
        return axes, steps
    steps = np.zeros((3 ** <object>dims, TERMS))
    steps[:, :dims] = np.indices((3,) * dims).reshape(dims, -1).T - 1
    steps = steps[np.argsort(np.count_nonzero(steps, axis=1), kind="stable")[1:]]
    axes = np.tile(np.arange(TERMS, dtype=np.int32) % dims, (len(steps), 1))
    return axes, steps / np.sqrt(np.count_nonzero(steps, axis=1))[:, None]


def expand(Tree tree, double limit, kinds, int32_t owned):
    """A union-find of cores by position, and the counts of queries, clusters and points claimed.

    Rows from `owned` on are left alone.
    """
    cdef Expand job = Expand()
    cdef int threads = tree.threads
    parent, tallies = np.arange(len(tree), dtype=np.int32), np.zeros((threads, 3), np.int64)
    axes, steps = reference_points(tree.view.dims)
    job.prepare(tree, limit)
    job.nodes, job.kinds, job.parent, job.owned = tree.view.nodes, kinds, parent, owned
    job.axes, job.steps, job.tallies = axes, steps * sqrt(limit), tallies
    job.unclaimed, job.unqueried = np.empty((2, tree.view.leaves), np.uint16)
    job.seeds = np.empty((threads, min(len(tree), RUN * LANES)), np.int64)
    # A spare cache line apiece keeps the threads' scratch apart.
    job.nearest = np.empty((threads, len(axes) + 8), np.int64)
    job.gaps = np.empty((threads, len(axes) + 8))
    job.offsets = np.empty((threads, tree.view.dims + 8))
    job.run(tree.view.leaves, RUN, threads)
    return parent, tallies.sum(axis=0)
