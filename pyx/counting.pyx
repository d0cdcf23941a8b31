"""Counts or weighs each point's neighbours, and from that finds DBSCAN's core points.

Neighbours are consumed as they are found, never stored. The search works outward, and each point
drops out when it has enough. A node whose points all reach each other, and are enough, needs no
search. Weights are integers, so the order of a sum cannot matter.
"""

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from mpi_cluster.kernels.groups cimport GroupSearch, Party, take_rows
from mpi_cluster.kernels.search cimport Walk, aim_at_rows
from mpi_cluster.kernels.tile cimport LANES, LISTED, SLOTS, Node, Probe, first_bits, pop_bit
from mpi_cluster.kernels.tree cimport Tree
from mpi_cluster.kernels.types cimport ALONE, CORE, FRINGE

import numpy as np

ALONE_KIND, CORE_KIND = ALONE, CORE
cdef int64_t BULK = 200  # searches that need more points than this try to add inner nodes whole

cdef struct Tally:  # of one group
    int64_t sums[LANES][LANES]
    uint32_t rows[LANES]  # that are still short
    bint eager  # whether the last group was all core: then this one will probably finish early


cdef class Count(GroupSearch):
    cdef Tree asked
    cdef int32_t wanted  # queries from this row on are skipped
    cdef int64_t enough, least
    cdef double typical  # how many points make `enough`
    cdef bint weighted
    cdef const int64_t[::1] weights  # by position
    cdef int64_t[::1] masses  # by node, at most `enough`
    cdef int64_t[::1] sums  # by row; or else:
    cdef uint8_t[::1] kinds  # by position
    cdef bint classifying
    cdef int64_t[:, ::1] tallies

    cdef inline Tally *tally(self, const Party *party) noexcept nogil:
        return <Tally *>&self.tallies[party.thread, 0]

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

    cdef uint32_t interested(self, Party *party, int32_t node, uint32_t leaves) noexcept nogil:
        cdef Tally *tally = self.tally(party)
        cdef uint32_t whole
        cdef int index, row
        if self.typical > BULK:
            whole = party.boxes.routines.enclosing(&party.boxes.probe, node, leaves)
            leaves &= ~whole
            while whole:
                index = pop_bit(&whole)
                for row in range(LANES):
                    tally.sums[index][row] = min(tally.sums[index][row] + self.mass(node), self.enough)
                    tally.rows[index] &= ~(<uint32_t>(tally.sums[index][row] >= self.enough) << row)
                if not tally.rows[index]:
                    party.boxes.probe.rows &= ~(1u << index)
        return leaves

    cdef void weigh(self, Probe *probe, const int32_t *leaves, int count) noexcept nogil:
        cdef int64_t weight
        cdef uint32_t rows
        cdef int i, row
        for i in range(self.routines.pairs(probe, leaves, count)):
            weight, rows = self.weights[probe.batch.positions[i]], probe.batch.hits[i]
            while rows:
                row = pop_bit(&rows)
                probe.sums[row] = min(probe.sums[row] + weight, self.enough)
        for row in range(LANES):
            probe.rows &= ~(<uint32_t>(probe.sums[row] >= self.enough) << row)

    cdef bint meet(self, Party *party, int index, int32_t *leaves, int count) noexcept nogil:
        cdef Tally *tally = self.tally(party)
        cdef Probe *probe = &party.points.probe
        cdef uint32_t focused = tally.rows[index]
        cdef int step, size = SLOTS
        if tally.eager and party.patience == 0:
            own_first(leaves, count, party.first + index)
            size = <int>min(2 + self.typical / 6, <double>SLOTS)
        take_rows(self, party, party.first + index, focused)
        memcpy(probe.sums, tally.sums[index], sizeof(probe.sums))
        probe.enough = self.enough
        while True:
            step = min(size, count)
            if self.weighted:
                self.weigh(probe, leaves, step)
            else:
                self.routines.count(probe, leaves, step)
            leaves, count, size = leaves + step, count - step, min(2 * size, <int>SLOTS)
            if not count or not probe.rows:
                break
            if probe.rows != focused and count > SLOTS // 2:
                focused = probe.rows
                aim_at_rows(party.points, focused)
                self.routines.focus(probe)
        memcpy(tally.sums[index], probe.sums, sizeof(probe.sums))
        tally.rows[index] = probe.rows
        return probe.rows != 0

    cdef bint crowded(self, Walk *walk, int32_t node) noexcept nogil:
        """Whether the node, or one over it, has enough points that all reach each other."""
        while node >= 0 and self.routines.tight(&walk.probe, node, 1):
            if self.mass(node) >= self.enough:
                return True
            node = self.tree.layout.nodes[node].above
        return False

    cdef uint32_t wanted_rows(self, const Node *leaf) noexcept nogil:
        cdef uint32_t rows = first_bits(leaf.size)
        cdef int i
        if self.wanted < self.queries.nodes[self.queries.root].size:
            for i in range(leaf.size):
                rows &= ~(<uint32_t>(self.asked.row_at[leaf.begin + i] >= self.wanted) << i)
        return rows

    cdef void search(self, Party *party, int32_t group) noexcept nogil:
        cdef const Node *nodes = self.queries.nodes
        cdef const Node *leaf = nodes + party.first
        cdef Tally *tally = self.tally(party)
        cdef uint32_t leaves = 0, tight = 0
        cdef int index, finished = 0, count = nodes[group].children
        if self.classifying:
            if self.crowded(party.points, group):
                memset(&self.kinds[nodes[group].begin], CORE, nodes[group].size)
                return
            tight = self.routines.tight(&party.points.probe, party.first, first_bits(count))
        for index in range(count):
            tally.rows[index] = self.wanted_rows(leaf + index)
            memset(tally.sums[index], 0, sizeof(tally.sums[index]))
            if tight >> index & 1 and self.mass(party.first + index) >= self.enough:
                tally.rows[index] = 0
            leaves |= <uint32_t>(tally.rows[index] != 0) << index
        party.patience = 0 if tally.eager else LISTED
        self.explore(party, group, leaves)
        for index in range(count):
            if tally.rows[index]:
                self.record(leaf + index, tally.sums[index])
            else:
                memset(&self.kinds[leaf[index].begin], CORE, leaf[index].size)
                finished += 1
        tally.eager = 2 * finished > count

    cdef void record(self, const Node *leaf, const int64_t *sums) noexcept nogil:
        cdef int64_t least = self.least, alone = -INT64_MAX if self.weighted else 1
        cdef uint8_t *kinds
        cdef int row
        if self.classifying:
            kinds = &self.kinds[leaf.begin]
            for row in range(leaf.size):
                kinds[row] = (sums[row] > alone) + (sums[row] >= least)
        else:
            for row in range(leaf.size):
                self.sums[self.asked.row_at[leaf.begin + row]] = sums[row]

    cdef count(self, Tree tree, Tree queries, double limit):
        self.asked = queries
        self.tallies = np.zeros((tree.threads, sizeof(Tally) // 8 + 8), np.int64)
        self.prepare_groups(tree, queries, limit, NULL)
        self.search_groups(queries)


cdef void own_first(int32_t *leaves, int count, int32_t own) noexcept nogil:
    """Reorder a leaf's siblings by how far along the list they are from it."""
    cdef int32_t[2 * LANES] ordered
    cdef int i, below = 0, above, placed = 0
    for i in range(count):
        below += leaves[i] < own
    above = below
    while placed < count:
        if above < count:
            ordered[placed], placed, above = leaves[above], placed + 1, above + 1
        if below:
            ordered[placed], placed, below = leaves[below - 1], placed + 1, below - 1
    memcpy(leaves, ordered, count * sizeof(int32_t))


def classify(Tree tree, double limit, int64_t least, int32_t wanted, weights=None):
    """Each position's kind: CORE where its neighbours weigh `least`, or are that many.

    Rows from `wanted` on count as neighbours but get no sound kind. `weights` are by position.
    """
    if weights is None and least <= 1:
        return np.full(len(tree) + LANES, CORE, np.uint8)[:len(tree)]
    cdef Count job = Count()
    kinds = np.empty(len(tree) + LANES, np.uint8)[:len(tree)]  # see mask_of_kind
    job.wanted, job.kinds, job.classifying = wanted, kinds, True
    job.least, job.enough, job.typical = least, least, least
    if weights is not None:
        job.weighted, job.weights = True, weights
        job.masses = np.empty(tree.layout.root + 1, np.int64)
        if weights.min() < 0:  # no sum is final before its last term
            job.enough = INT64_MAX
        job.tree = tree
        job.weigh_nodes()
        job.typical = job.enough / max(weights.mean(), 1)
    job.count(tree, tree, limit)
    return kinds


def count_within(Tree tree, Tree queries, double limit):
    """How many of the tree's points are in reach of each row of `queries`."""
    cdef Count job = Count()
    sums = np.empty(len(queries), np.int64)
    job.wanted, job.sums = len(queries), sums
    job.enough, job.typical = INT64_MAX, INT64_MAX
    job.count(tree, queries, limit)
    return sums
