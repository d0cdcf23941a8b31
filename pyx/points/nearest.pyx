"""Each query's k nearest points, exactly: depth first, nearest child first, on a heap of the best.

Queries are taken in the order of their own tree, which keeps the searched nodes in cache. Ties go
to the lower row, so the answer does not depend on the shape of the tree.

For the one nearest point, a leaf of queries that lie close together walks the tree as one.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, uint32_t

from mpi_cluster.kernels.points.search cimport (
    Search, Walk, aim, check_wrap, closest_of, just_over, set_reach,
)
from mpi_cluster.kernels.simd.routines cimport COLLECT, LANES, TreeView, Node, Radii, pop_bit
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.base.types cimport prefetch

import numpy as np

cdef enum:
    MOST_COLUMNS = 5  # in which a leaf of queries walks together: with more, its box is too loose
    MOST_TIES = 32  # after which a query goes on alone, since that search can skip copies

cdef struct Best:  # for each query of a leaf
    double reduced[LANES]
    int32_t rows[LANES]
    int32_t ties[LANES]
    const int32_t *row_at

cdef struct Heap:  # the farthest is on top
    double *reduced
    int32_t *rows
    Py_ssize_t size


cdef inline bint nearer(double a, int32_t a_row, double b, int32_t b_row) noexcept nogil:
    return (a < b) | ((a == b) & (a_row < b_row))


cdef inline void replace_top(Heap heap, double reduced, int32_t row) noexcept nogil:
    cdef Py_ssize_t place = 0, child = 1
    while child < heap.size:
        if child + 1 < heap.size:
            child += nearer(
                heap.reduced[child], heap.rows[child], heap.reduced[child + 1], heap.rows[child + 1]
            )
        if not nearer(reduced, row, heap.reduced[child], heap.rows[child]):
            break
        heap.reduced[place], heap.rows[place] = heap.reduced[child], heap.rows[child]
        place, child = child, 2 * child + 1
    heap.reduced[place], heap.rows[place] = reduced, row


cdef void offer(
    Radii *radii, int lane, int32_t begin, uint32_t found, double *distances
) noexcept nogil:
    cdef Best *best = <Best *>radii.collector
    cdef double least = best.reduced[lane]
    cdef int32_t i, row = best.rows[lane], ties = best.ties[lane]
    cdef bint better
    while found:
        i = pop_bit(&found)
        ties += distances[i] == least
        better = nearer(distances[i], best.row_at[begin + i], least, row)
        least, row = min(distances[i], least), row ^ (row ^ best.row_at[begin + i]) & -better
    best.reduced[lane], best.rows[lane], best.ties[lane] = least, row, ties
    radii.radius[lane] = just_over(least) if ties < MOST_TIES else -1


cdef class Nearest(Search):
    cdef Tree queries
    cdef bint together
    cdef const double[:] limits
    cdef double[:, ::1] reduced
    cdef int32_t[:, ::1] rows

    cdef void visit(self, Walk *walk, int lane, int32_t index, Heap heap) noexcept nogil:
        cdef const Node *node = self.tree.view.nodes + index
        cdef const int32_t *row_at = self.tree.row_at + node.begin
        cdef double[LANES] gaps
        cdef uint32_t found
        cdef int i, closest
        walk.packet.limit = heap.reduced[0]
        found = walk.routines.measure(&walk.packet, index, lane)
        if not node.children:
            while found:
                i = pop_bit(&found)
                if nearer(walk.packet.reduced[i], row_at[i], heap.reduced[0], heap.rows[0]):
                    replace_top(heap, walk.packet.reduced[i], row_at[i])
            return
        gaps = walk.packet.reduced
        while found:
            closest = closest_of(gaps, found)
            if gaps[closest] > heap.reduced[0]:
                return
            found &= ~(1u << closest)
            if gaps[closest] < heap.reduced[0] or self.may_win_tie(node.child + closest, heap):
                self.visit(walk, lane, node.child + closest, heap)

    cdef bint may_win_tie(self, int32_t node, Heap heap) noexcept nogil:
        """False for copies of one point that are all too late. Sorting left them in row order."""
        cdef const TreeView *tree = &self.tree.view
        cdef Py_ssize_t axis
        for axis in range(tree.dims):
            if tree.lower[axis * tree.stride + node] != tree.upper[axis * tree.stride + node]:
                return True
        return self.tree.row_at[tree.nodes[node].begin] < heap.rows[0]

    cdef void search(self, Walk *walk, int lane, int32_t row) noexcept nogil:
        cdef Heap heap = Heap(&self.reduced[row, 0], &self.rows[row, 0], self.rows.shape[1])
        cdef Py_ssize_t i
        cdef double last
        cdef int32_t last_row
        for i in range(heap.size):
            heap.reduced[i], heap.rows[i] = self.limits[row], INT32_MAX
        self.visit(walk, lane, self.tree.view.root, heap)
        while heap.size:
            heap.size -= 1
            last, last_row = heap.reduced[heap.size], heap.rows[heap.size]
            heap.reduced[heap.size] = heap.reduced[0] if heap.rows[0] != INT32_MAX else INFINITY
            heap.rows[heap.size] = heap.rows[0] if heap.rows[0] != INT32_MAX else -1
            if heap.size:
                replace_top(heap, last, last_row)

    cdef void search_together(self, Walk *walk, const Node *leaf) noexcept nogil:
        cdef const int32_t *rows = self.queries.row_at + leaf.begin
        cdef Radii radii
        cdef Best best
        cdef double widest = 0
        cdef int lane
        for lane in range(LANES):
            radii.radius[lane] = -1
        for lane in range(leaf.size):
            best.reduced[lane] = self.limits[rows[lane]]
            best.rows[lane], best.ties[lane] = INT32_MAX, 0
            radii.radius[lane] = just_over(best.reduced[lane])
            widest = max(widest, radii.radius[lane])
            prefetch(&self.reduced[rows[lane], 0])
            prefetch(&self.rows[rows[lane], 0])
        radii.start, radii.collect, radii.collector = self.tree.view.root, offer, &best
        best.row_at = self.tree.row_at
        set_reach(walk, widest)
        check_wrap(walk)
        walk.routines.walk_radii(COLLECT, &walk.packet, &radii)
        for lane in range(leaf.size):
            if best.ties[lane] >= MOST_TIES or best.reduced[lane] == INFINITY:
                self.search(walk, lane, rows[lane])
            elif best.rows[lane] == INT32_MAX:
                self.reduced[rows[lane], 0], self.rows[rows[lane], 0] = INFINITY, -1
            else:
                self.reduced[rows[lane], 0] = best.reduced[lane]
                self.rows[rows[lane], 0] = best.rows[lane]

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Walk *walk = self.walk(thread)
        cdef const Node *leaf
        cdef int32_t index, lane
        for index in range(start, stop):
            leaf = self.queries.view.nodes + index
            aim(walk, &self.queries.view, index)
            if self.together:
                self.search_together(walk, leaf)
                continue
            for lane in range(leaf.size):
                self.search(walk, lane, self.queries.row_at[leaf.begin + lane])


def nearest(Tree tree, Tree queries, Py_ssize_t k, limits):
    """Reduced distances up to each query's limit, ascending, and rows; then infinity and -1."""
    cdef Nearest job = Nearest()
    reduced, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int32)
    job.prepare(tree, INFINITY)
    job.limits = np.broadcast_to(limits, len(queries))
    job.queries, job.reduced, job.rows = queries, reduced, rows
    job.together = k == 1 and not tree.view.clocks and tree.view.dims <= MOST_COLUMNS
    job.together &= len(queries) * LANES >= len(tree)  # or else a leaf's queries lie far apart
    job.run(queries.view.leaves, 4, tree.threads)
    return reduced, rows
