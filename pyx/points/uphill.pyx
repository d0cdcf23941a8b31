"""The way up a terrain, on which a lower level is higher ground. Arrays are by position.

Each query finds the nearest point at a level under its own: outward from its leaf, nearest child
first, past the nodes that have no such point. Ties go to the lower key, so the answer does not
depend on the shape of the tree.

Of a bump's points only the shortest step is wanted, so they share a bound. Threads write that with
no lock: any value that it takes is the length of some point's step, and so holds.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t

from mpi_cluster.kernels.points.search cimport Search, Walk, advance, aim, closest_of
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.simd.routines cimport LANES, Node, pop_bit

import numpy as np

from mpi_cluster.base.arrays import large_empty

cdef enum:
    ALL = (1 << LANES) - 1  # children

cdef struct Query:
    int lane
    double level
    double reduced  # to the best so far, or a bound on that
    int32_t found


cdef inline uint32_t under(const double *levels, double level, uint32_t lanes) noexcept nogil:
    cdef uint32_t found = 0
    cdef int lane
    while lanes:
        lane = pop_bit(&lanes)
        found |= <uint32_t>(levels[lane] < level) << lane
    return found


cdef class Uphill(Search):
    cdef const double[::1] levels, query_levels
    cdef const int64_t[::1] keys
    cdef const int32_t[::1] bumps
    cdef double[::1] node_levels, reduced, shortest
    cdef int64_t[::1] found
    cdef int64_t first
    cdef Tree queries

    def __init__(self, Tree tree, levels, keys):
        cdef const Node *node
        cdef const double *below
        cdef double least
        cdef int32_t index, i
        self.prepare(tree, INFINITY)
        self.levels, self.keys, self.node_levels = levels, keys, np.empty(tree.view.root + 1)
        with nogil:
            for index in range(tree.view.root + 1):
                node, least = tree.view.nodes + index, INFINITY
                if node.children:
                    below = &self.node_levels[node.child]
                else:
                    below = &self.levels[node.begin]
                for i in range(node.children or node.size):
                    least = min(least, below[i])
                self.node_levels[index] = least

    def nearest(self, Tree queries, levels, reduced, bumps, int64_t first):
        """The positions found within `reduced`, plus `first`; or -1. It lowers `reduced`.

        A query with a negative bound is passed over. `bumps` has each one's number, or -1.
        """
        self.found = found = large_empty(len(queries), np.int64)
        self.queries, self.query_levels, self.reduced, self.first = queries, levels, reduced, first
        self.bumps, self.shortest = bumps, np.full(bumps.max() + 1, INFINITY)
        self.run(queries.view.leaves, 32, self.tree.threads)
        return found

    cdef void visit(
        self, Walk *walk, int32_t index, Query *query, uint32_t children
    ) noexcept nogil:
        cdef const Node *node = self.tree.view.nodes + index
        cdef double[LANES] gaps
        cdef uint32_t near
        cdef int32_t at
        cdef int i, closest
        walk.packet.limit = query.reduced
        near = walk.routines.measure(&walk.packet, index, query.lane)
        if not node.children:
            near = under(&self.levels[node.begin], query.level, near)
            while near:
                i = pop_bit(&near)
                at = node.begin + i
                if walk.packet.reduced[i] < query.reduced or (
                    walk.packet.reduced[i] == query.reduced
                    and (query.found < 0 or self.keys[at] < self.keys[query.found])
                ):
                    query.reduced, query.found = walk.packet.reduced[i], at
            return
        gaps = walk.packet.reduced
        near = under(&self.node_levels[node.child], query.level, near & children)
        while near:
            closest = closest_of(gaps, near)
            if gaps[closest] > query.reduced:
                return
            near &= ~(1u << closest)
            self.visit(walk, node.child + closest, query, ALL)

    cdef void search(self, Walk *walk, int32_t leaf, uint32_t rows, Query *queries) noexcept nogil:
        """Most rows find a point among their leaf's siblings, and then go farther out together."""
        cdef const Node *nodes = self.tree.view.nodes
        cdef int32_t above = nodes[leaf].above
        cdef uint32_t others, rest = rows
        cdef double widest = 0
        cdef int row
        if self.queries is not self.tree or above < 0:
            while rest:
                self.visit(walk, self.tree.view.root, queries + pop_bit(&rest), ALL)
            return
        others = ~(1u << leaf - nodes[above].child)
        while rest:
            row = pop_bit(&rest)
            self.visit(walk, leaf, queries + row, ALL)
            self.visit(walk, above, queries + row, others)
            if queries[row].reduced == INFINITY:
                self.visit(walk, self.tree.view.root, queries + row, ALL)
                rows &= ~(1u << row)
            else:
                widest = max(widest, queries[row].reduced)
        walk.packet.rows, walk.packet.limit, walk.waiting, walk.covered = rows, widest, 0, above
        while advance(walk):
            rest = walk.rows
            while rest:
                self.visit(walk, walk.node, queries + pop_bit(&rest), ALL)
            walk.packet.limit = widest

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Walk *walk = self.walk(thread)
        cdef Query[LANES] queries
        cdef Query query
        cdef const Node *leaf
        cdef int32_t index, row, at
        cdef uint32_t rows
        for index in range(start, stop):
            leaf, rows = self.queries.view.nodes + index, 0
            for row in range(leaf.size):
                at = leaf.begin + row
                queries[row] = Query(row, self.query_levels[at], self.reduced[at], -1)
                if self.bumps[at] >= 0:
                    queries[row].reduced = min(self.reduced[at], self.shortest[self.bumps[at]])
                rows |= <uint32_t>(self.reduced[at] >= 0) << row
            if rows:
                aim(walk, &self.queries.view, index)
                self.search(walk, index, rows, queries)
            for row in range(leaf.size):
                at, query = leaf.begin + row, queries[row]
                self.found[at] = -1
                if query.found >= 0:
                    self.reduced[at], self.found[at] = query.reduced, self.first + query.found
                    if self.bumps[at] >= 0 and query.reduced < self.shortest[self.bumps[at]]:
                        self.shortest[self.bumps[at]] = query.reduced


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
