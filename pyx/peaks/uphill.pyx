"""The way up a terrain, on which a lower level is higher ground. Arrays are by position.

Each query finds the nearest point at a level under its own: depth first, nearest child first, past
the nodes that have no such point. Ties go to the lower key, so the answer does not depend on the
shape of the tree. A thread writes only its own queries' answers.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t

from mpi_cluster.kernels.points.search cimport Search, Walk, aim
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.simd.routines cimport LANES, Node, pop_bit

import numpy as np

cdef struct Query:
    int lane
    double level
    double reduced  # to the best so far, or a bound on that
    int32_t found


cdef class Uphill(Search):
    cdef const double[::1] levels, query_levels
    cdef const int64_t[::1] keys
    cdef double[::1] node_levels, reduced
    cdef int32_t[::1] found
    cdef Tree queries

    def __init__(self, Tree tree, levels, keys):
        cdef const Node *node
        cdef const double *below
        cdef double least
        cdef int32_t index, i
        self.prepare(tree, INFINITY)
        self.levels, self.keys, self.node_levels = levels, keys, np.empty(tree.layout.root + 1)
        with nogil:
            for index in range(tree.layout.root + 1):
                node, least = tree.layout.nodes + index, INFINITY
                below = &self.node_levels[node.child] if node.children else &self.levels[node.begin]
                for i in range(node.children or node.size):
                    least = min(least, below[i])
                self.node_levels[index] = least

    def nearest(self, Tree queries, levels, reduced):
        """The positions found within `reduced`, or -1. That is lowered to their distances.

        A query with a negative bound is passed over.
        """
        self.found = found = np.full(len(queries), -1, np.int32)
        self.queries, self.query_levels, self.reduced = queries, levels, reduced
        self.run(queries.layout.leaves, 32, self.tree.threads)
        return found

    cdef void visit(self, Walk *walk, int32_t index, Query *query) noexcept nogil:
        cdef const Node *node = self.tree.layout.nodes + index
        cdef double[LANES] gaps
        cdef uint32_t near, rest, higher = 0
        cdef int32_t at
        cdef int i, closest
        walk.probe.limit = query.reduced
        near = walk.routines.measure(&walk.probe, index, query.lane)
        if not node.children:
            for i in range(node.size):
                higher |= <uint32_t>(self.levels[node.begin + i] < query.level) << i
            near &= higher
            while near:
                i = pop_bit(&near)
                at = node.begin + i
                if walk.probe.reduced[i] < query.reduced or (
                    walk.probe.reduced[i] == query.reduced
                    and (query.found < 0 or self.keys[at] < self.keys[query.found])
                ):
                    query.reduced, query.found = walk.probe.reduced[i], at
            return
        gaps = walk.probe.reduced
        for i in range(node.children):
            higher |= <uint32_t>(self.node_levels[node.child + i] < query.level) << i
        near &= higher
        while near:
            rest = near
            closest = pop_bit(&rest)
            while rest:
                i = pop_bit(&rest)
                closest = i if gaps[i] < gaps[closest] else closest
            if gaps[closest] > query.reduced:
                return
            near &= ~(1u << closest)
            self.visit(walk, node.child + closest, query)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Walk *walk = self.walk(thread)
        cdef const Node *leaf
        cdef Query query
        cdef int32_t index, lane, at
        cdef bint aimed
        for index in range(start, stop):
            leaf, aimed = self.queries.layout.nodes + index, False
            for lane in range(leaf.size):
                at = leaf.begin + lane
                if self.reduced[at] < 0:
                    continue
                if not aimed:
                    aim(walk, &self.queries.layout, index)
                    aimed = True
                query = Query(lane, self.query_levels[at], self.reduced[at], -1)
                self.visit(walk, self.tree.layout.root, &query)
                self.reduced[at], self.found[at] = query.reduced, query.found


def path_ends(const int64_t[::1] targets, int64_t first):
    """The last own point on each one's way up. `targets` are ids, and own ones start at `first`."""
    cdef Py_ssize_t count = targets.shape[0], start, at, end
    found = np.full(count, -1, np.int32)
    cdef int32_t[::1] ends = found
    with nogil:
        for start in range(count):
            at = start
            while ends[at] < 0 and 0 <= targets[at] - first < count:
                at = targets[at] - first
            end = ends[at] = at if ends[at] < 0 else ends[at]
            at = start
            while ends[at] < 0:
                ends[at] = end
                at = targets[at] - first
    return found
