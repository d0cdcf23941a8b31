"""Counts or weighs each point's neighbours, and from that finds DBSCAN's core points.

Neighbours are consumed as they are found, never stored. A leaf searches outward from itself, and
each of its points drops out when it has enough. A node whose points all reach each other, and are
enough, needs no search. Weights are integers, so the order of a sum cannot matter.
"""

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from mpi_cluster.kernels.search cimport (
    LEAVES_PER_TASK, Search, Walk, advance, aim, descend, is_leaf, set_out
)
from mpi_cluster.kernels.tile cimport LANES, Node, Probe, first_bits, pop_bit
from mpi_cluster.kernels.tree cimport Tree
from mpi_cluster.kernels.types cimport ALONE, CORE, FRINGE

import numpy as np

ALONE_KIND, CORE_KIND = ALONE, CORE
cdef int64_t BULK = 32  # walks that need more than this try to add inner nodes whole


cdef class Count(Search):
    cdef Tree queries
    cdef int32_t wanted  # queries from this row on are skipped
    cdef int64_t enough, least
    cdef bint weighted, in_bulk
    cdef const int64_t[::1] weights  # by position
    cdef int64_t[::1] masses  # by node, at most `enough`
    cdef int64_t[::1] sums  # by row; or else:
    cdef uint8_t[::1] kinds  # by position
    cdef bint classifying

    cdef inline int64_t mass(self, int32_t node) noexcept nogil:
        return self.masses[node] if self.weighted else self.tree.layout.nodes[node].size

    cdef void weigh_nodes(self) noexcept nogil:
        cdef const Node *node
        cdef int32_t index, i
        cdef int64_t mass
        for index in range(self.masses.shape[0]):
            node, mass = self.tree.layout.nodes + index, 0
            for i in range(node.child, node.child + node.children):
                mass = min(mass + self.masses[i], self.enough)
            if not node.children:
                for i in range(node.begin, node.begin + node.size):
                    mass = min(mass + self.weights[i], self.enough)
            self.masses[index] = mass

    cdef inline void add(self, Probe *probe, int row, int64_t mass) noexcept nogil:
        probe.sums[row] += mass
        probe.rows &= ~(<uint32_t>(probe.sums[row] >= self.enough) << row)

    cdef void add_weights(self, Walk *walk) noexcept nogil:
        cdef const int64_t *weights = &self.weights[self.tree.layout.nodes[walk.node].begin]
        cdef uint32_t found, rows = walk.routines.tile(&walk.probe, walk.node, walk.rows)
        cdef int64_t mass
        cdef int row
        while rows:
            row = pop_bit(&rows)
            found, mass = walk.probe.masks[row], 0
            while found:
                mass += weights[pop_bit(&found)]
            self.add(&walk.probe, row, mass)

    cdef void add_whole(self, Walk *walk) noexcept nogil:
        """Add the node to the rows that enclose it, and open it for the others."""
        cdef Probe *probe = &walk.probe
        cdef uint32_t whole = walk.routines.enclosing(probe, walk.node, walk.rows)
        cdef uint32_t unfinished, partly = walk.rows & ~whole
        while whole:
            self.add(probe, pop_bit(&whole), self.mass(walk.node))
        if partly:
            unfinished, probe.rows = probe.rows, partly
            descend(walk)
            probe.rows = unfinished

    cdef void count(self, Walk *walk, int32_t leaf, uint32_t rows) noexcept nogil:
        cdef Probe *probe = &walk.probe
        cdef int row
        for row in range(LANES):
            probe.sums[row] = 0
        aim(walk, &self.queries.layout, leaf)
        probe.rows, probe.enough = rows, self.enough
        set_out(walk, leaf if self.queries is self.tree else self.tree.layout.root)
        while advance(walk):
            if is_leaf(walk):
                if self.weighted:
                    self.add_weights(walk)
                else:
                    probe.rows &= ~walk.routines.tally(probe, walk.node, walk.rows)
            elif self.in_bulk:
                self.add_whole(walk)
            else:
                descend(walk)

    cdef int32_t crowd_around(self, Walk *walk, int32_t node) noexcept nogil:
        """The highest node over this leaf whose points all reach each other, if they are enough."""
        cdef int32_t crowd = -1
        while node >= 0 and walk.routines.tight(&walk.probe, node, 0):
            crowd, node = node, self.tree.layout.nodes[node].above
        return crowd if crowd >= 0 and self.mass(crowd) >= self.enough else -1

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Walk *walk = self.walk(thread)
        cdef const Node *nodes = self.queries.layout.nodes
        cdef const int32_t *row_at = self.queries.row_at
        cdef int32_t leaf, crowd, begin, size, i, crowded_until = 0
        cdef uint32_t rows
        cdef int64_t total
        cdef uint8_t *kinds
        for leaf in range(start, stop):
            begin, size = nodes[leaf].begin, nodes[leaf].size
            if self.classifying and begin >= crowded_until:
                crowd = self.crowd_around(walk, leaf)
                if crowd >= 0:
                    crowded_until = nodes[crowd].begin + nodes[crowd].size
            if begin < crowded_until:
                memset(&self.kinds[begin], CORE, size)
                continue
            rows = first_bits(size)
            if self.wanted < nodes[self.queries.layout.root].size:
                for i in range(size):
                    rows &= ~(<uint32_t>(row_at[begin + i] >= self.wanted) << i)
            self.count(walk, leaf, rows)
            if self.classifying:
                kinds = &self.kinds[begin]
                for i in range(size):
                    total = walk.probe.sums[i]
                    kinds[i] = CORE if total >= self.least else FRINGE if total > 1 else ALONE
                    if self.weighted and rows >> i & 1:
                        kinds[i] = max(kinds[i], <uint8_t>FRINGE)
            else:
                for i in range(size):
                    self.sums[row_at[begin + i]] = walk.probe.sums[i]


def classify(Tree tree, double limit, int64_t least, int32_t wanted, weights=None):
    """Each position's kind: CORE where its neighbours weigh `least`, or are that many.

    Rows from `wanted` on count as neighbours but may be left ALONE. `weights` are by position.
    """
    if weights is None and least <= 1:
        return np.full(len(tree), CORE, np.uint8)
    cdef Count job = Count()
    kinds = np.empty(len(tree), np.uint8)
    job.prepare(tree, limit)
    job.queries, job.wanted, job.kinds, job.classifying = tree, wanted, kinds, True
    job.least = job.enough = least
    job.in_bulk = least > BULK
    if weights is not None:
        job.weighted, job.weights = True, weights
        job.masses = np.empty(tree.layout.root + 1, np.int64)
        if weights.min() < 0:  # no sum is final before its last term
            job.enough = INT64_MAX
        job.weigh_nodes()
        job.in_bulk = job.enough > BULK * max(weights.mean(), 0)
    job.run(tree.layout.leaves, LEAVES_PER_TASK, tree.threads)
    return kinds


def count_within(Tree tree, Tree queries, double limit):
    """How many of the tree's points are in reach of each row of `queries`."""
    cdef Count job = Count()
    sums = np.empty(len(queries), np.int64)
    job.prepare(tree, limit)
    job.queries, job.wanted, job.sums = queries, len(queries), sums
    job.enough, job.in_bulk = INT64_MAX, True
    job.run(queries.layout.leaves, LEAVES_PER_TASK // 8, tree.threads)
    return sums
