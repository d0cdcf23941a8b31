"""The number or weight of the points within each query's own distance.

A node's points have consecutive positions, so one that lies wholly inside is a difference of two
running sums, and a query costs only its ball's surface.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t

from mpi_cluster.kernels.points.search cimport Search, Walk, aim
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.simd.routines cimport Node, pop_bit

import numpy as np


cdef class BallSums(Search):
    cdef Tree queries
    cdef const double[::1] inner, outer
    cdef const int64_t[::1] before  # the weight before each position
    cdef bint weighted
    cdef int64_t[::1] sums

    cdef inline int64_t weight(self, Py_ssize_t begin, Py_ssize_t size) noexcept nogil:
        return self.before[begin + size] - self.before[begin] if self.weighted else size

    cdef int64_t below(self, Walk *walk, int lane, int32_t row, int32_t index) noexcept nogil:
        cdef const Node *nodes = self.tree.view.nodes
        cdef int64_t total = 0
        cdef int32_t child
        walk.packet.limit = self.inner[row]
        cdef uint32_t found = walk.routines.measure(&walk.packet, index, lane)
        while found and not nodes[index].children:
            total += self.weight(nodes[index].begin + pop_bit(&found), 1)
        while found:
            child = nodes[index].child + pop_bit(&found)
            walk.packet.limit = self.outer[row]
            if walk.routines.enclosing(&walk.packet, child, 1u << lane):
                total += self.weight(nodes[child].begin, nodes[child].size)
            else:
                total += self.below(walk, lane, row, child)
        return total

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Walk *walk = self.walk(thread)
        cdef const Node *leaf
        cdef int32_t index, lane, row
        for index in range(start, stop):
            leaf = self.queries.view.nodes + index
            aim(walk, &self.queries.view, index)
            for lane in range(leaf.size):
                row = self.queries.row_at[leaf.begin + lane]
                self.sums[row] = self.below(walk, lane, row, self.tree.view.root)


def sums_within(Tree tree, Tree queries, inner, outer, before):
    """Of all points up to the reduced distance `inner`, and perhaps of some more up to `outer`."""
    cdef BallSums job = BallSums()
    job.sums = sums = np.empty(len(queries), np.int64)
    job.prepare(tree, INFINITY)
    job.queries, job.inner, job.outer = queries, inner, outer
    job.before, job.weighted = before, before is not None
    job.run(queries.view.leaves, 1, tree.threads)
    return sums
