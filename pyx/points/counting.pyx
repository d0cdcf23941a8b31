"""Counts or weighs each point's neighbours, and from that finds DBSCAN's core points.

The search works outward, and each point drops out when it has enough. A node whose points all reach
each other, and are enough, needs no search. Where the last group suggests that few will drop out,
the search instead runs to its end and leaves its hits in the cache. Weights are integers, so the
order of a sum cannot matter. Negative ones are summed first, as each point's debt, so that the
search itself only ever adds and can still end early.
"""

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from mpi_cluster.kernels.points.leaf_batches cimport EAGER, THOROUGH, GroupSearch, Party, take_rows
from mpi_cluster.kernels.points.pair_cache cimport Notes, PairCache, note
from mpi_cluster.kernels.points.search cimport aim_at_rows
from mpi_cluster.kernels.simd.routines cimport (
    LANES, SLOTS, Batch, Node, Packet, first_bits, pop_bit
)
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.base.types cimport ALONE, CORE, mask_of_kind

import numpy as np

from mpi_cluster.base.arrays import large_empty

ALONE_KIND, CORE_KIND = ALONE, CORE
cdef double FEW = 32  # points that make a core, up to which the cache is tried
cdef double MANY = 200  # and from which inner nodes are tried whole
cdef double MOSTLY = 0.7  # of a group: with so many known cores, it does not pay to cache all

cdef struct GroupCounts:  # of one group
    int64_t sums[LANES][LANES]
    uint32_t rows[LANES]  # that are still short
    Notes notes[LANES]
    bint noting  # whether `notes` has every hit so far
    bint dense  # whether most leaves of the last group were all core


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


cdef class Count(GroupSearch):
    cdef Tree asked
    cdef int64_t enough  # a row drops out at this sum
    cdef double typical  # how many points that is
    cdef bint weighted
    cdef const int64_t[::1] weights  # by position
    cdef int64_t[::1] masses  # by node, at most `ample`
    cdef int64_t ample  # enough for the point with the greatest debt
    cdef int64_t[:, ::1] counts_by_thread

    cdef count(self, Tree tree, Tree queries, double limit):
        self.asked = queries
        self.counts_by_thread = np.zeros((tree.threads, sizeof(GroupCounts) // 8 + 8), np.int64)
        self.prepare_groups(tree, queries, limit, NULL)
        self.search_groups(queries)

    cdef inline GroupCounts *counts(self, const Party *party) noexcept nogil:
        return <GroupCounts *>&self.counts_by_thread[party.thread, 0]

    cdef inline int64_t mass(self, int32_t node) noexcept nogil:
        return self.masses[node] if self.weighted else self.tree.view.nodes[node].size

    cdef weigh(self, Tree tree, weights, int64_t ample):
        """Count by weights, of which none is negative."""
        cdef const Node *nodes = tree.view.nodes
        cdef int32_t index, i
        cdef int64_t mass
        self.weighted, self.weights, self.ample = True, weights, ample
        self.masses = np.empty(tree.view.root + 1, np.int64)
        for index in range(self.masses.shape[0]):
            mass = 0
            for i in range(nodes[index].child, nodes[index].child + nodes[index].children):
                mass = min(mass + self.masses[i], ample)
            if not nodes[index].children:
                for i in range(nodes[index].begin, nodes[index].begin + nodes[index].size):
                    mass += self.weights[i]
            self.masses[index] = min(mass, ample)

    cdef inline uint32_t short_rows(self, const int64_t *sums) noexcept nogil:
        cdef uint32_t rows = 0
        cdef int row
        for row in range(LANES):
            rows |= <uint32_t>(sums[row] < self.enough) << row
        return rows

    cdef uint32_t interested(self, Party *party, int32_t node, uint32_t leaves) noexcept nogil:
        cdef GroupCounts *counts = self.counts(party)
        cdef uint32_t whole
        cdef int index, row
        if self.typical < MANY and not self.weighted:  # some weights may be next to nothing
            return leaves
        whole = self.routines.enclosing(&party.boxes.packet, node, leaves)
        counts.noting &= whole == 0
        leaves &= ~whole
        while whole:
            index = pop_bit(&whole)
            for row in range(LANES):
                counts.sums[index][row] += self.mass(node)
                counts.sums[index][row] = min(counts.sums[index][row], self.enough)
            counts.rows[index] &= self.short_rows(counts.sums[index])
            party.boxes.packet.rows &= ~(<uint32_t>(counts.rows[index] == 0) << index)
        return leaves

    cdef void add_pairs(
        self, Party *party, int index, const int32_t *leaves, int size
    ) noexcept nogil:
        cdef GroupCounts *counts = self.counts(party)
        cdef const Node *leaf = self.queries.nodes + party.first + index
        cdef Packet *packet = &party.points.packet
        cdef const Batch *batch = packet.batch
        cdef int i, row, count = self.routines.pairs(packet, leaves, size)
        cdef int64_t weight
        cdef uint32_t rows
        if not self.weighted:
            self.routines.count_hits(packet.sums, batch.hits, count)
        for i in range(count if self.weighted else 0):
            weight, rows = self.weights[batch.positions[i]], batch.hits[i]
            while rows:
                row = pop_bit(&rows)
                packet.sums[row] = min(packet.sums[row] + weight, self.enough)
        if counts.noting:
            counts.noting = note(&counts.notes[index], leaf, batch, count)
        if not counts.noting:
            packet.rows &= self.short_rows(packet.sums)

    cdef bint meet(self, Party *party, int index, int32_t *leaves, int count) noexcept nogil:
        cdef GroupCounts *counts = self.counts(party)
        cdef Packet *packet = &party.points.packet
        cdef uint32_t focused = counts.rows[index]
        cdef int step, size = SLOTS
        if party.first_meeting and party.hurried:  # only its siblings so far, of which a few may do
            own_first(leaves, count, party.first + index)
            size = <int>min(2 + self.typical / 6, <double>SLOTS)
        take_rows(self, party, party.first + index, focused)
        memcpy(packet.sums, counts.sums[index], sizeof(packet.sums))
        packet.enough = self.enough
        while count and packet.rows:
            if packet.rows != focused and count > SLOTS // 2:
                focused = packet.rows
                aim_at_rows(party.points, focused)
                self.routines.focus(packet)
            step = min(size, count)
            if self.weighted or counts.noting:
                self.add_pairs(party, index, leaves, step)
            else:
                self.routines.count(packet, leaves, step)
            leaves, count, size = leaves + step, count - step, min(2 * size, <int>SLOTS)
        memcpy(counts.sums[index], packet.sums, sizeof(packet.sums))
        counts.rows[index] = packet.rows
        return packet.rows != 0

    cdef GroupCounts *open_counts(self, Party *party, int32_t group) noexcept nogil:
        cdef GroupCounts *counts = self.counts(party)
        cdef int index, count = self.queries.nodes[group].children
        memset(counts.sums, 0, count * sizeof(counts.sums[0]))
        for index in range(count):
            counts.rows[index] = first_bits(self.queries.nodes[party.first + index].size)
            counts.notes[index].earlier.count = counts.notes[index].later.count = 0
        return counts


cdef class Total(Count):
    cdef int64_t[::1] sums  # by row

    cdef void search(self, Party *party, int32_t group) noexcept nogil:
        cdef const Node *leaves = self.queries.nodes + party.first
        cdef GroupCounts *counts = self.open_counts(party, group)
        cdef int index, row, count = self.queries.nodes[group].children
        self.explore(party, group, first_bits(count), THOROUGH)
        for index in range(count):
            for row in range(leaves[index].size):
                self.sums[self.asked.row_at[leaves[index].begin + row]] = counts.sums[index][row]


cdef class Classify(Count):
    cdef int64_t least
    cdef uint8_t[::1] kinds  # by position
    cdef PairCache cache
    cdef const int64_t[::1] debts  # by position
    cdef bint indebted
    cdef bint resumed  # whether `kinds` starts with the cores of a smaller limit

    cdef int64_t greatest_debt(self, const Node *node) noexcept nogil:
        cdef int64_t debt = 0
        cdef int32_t position
        for position in range(node.begin, node.begin + node.size * self.indebted):
            debt = max(debt, self.debts[position])
        return debt

    cdef void charge(self, GroupCounts *counts, const Node *group) noexcept nogil:
        cdef const Node *leaves = self.queries.nodes + group.child
        cdef int index, row
        for index in range(group.children):
            for row in range(leaves[index].size):
                counts.sums[index][row] = -self.debts[leaves[index].begin + row]

    cdef bint crowded(self, Packet *packet, int32_t node, int64_t needed) noexcept nogil:
        """Whether the node, or one over it, has enough points that all reach each other."""
        while node >= 0 and self.routines.tight(packet, node, 1):
            if self.mass(node) >= needed:
                return True
            node = self.tree.view.nodes[node].above
        return False

    cdef uint32_t known_cores(self, const Node *leaf) noexcept nogil:
        return mask_of_kind(&self.kinds[leaf.begin], leaf.size, CORE)

    cdef bint mostly_known(self, const Node *group) noexcept nogil:
        cdef int32_t position, cores = 0
        for position in range(group.begin, group.begin + group.size):
            cores += self.kinds[position] == CORE
        return cores >= MOSTLY * group.size

    cdef uint32_t spare_known(self, GroupCounts *counts, const Node *group) noexcept nogil:
        """Gives the leaves that still have rows to count."""
        cdef uint32_t known, leaves = 0
        cdef int index, row
        for index in range(group.children):
            known = self.known_cores(self.queries.nodes + group.child + index)
            counts.rows[index] &= ~known
            leaves |= <uint32_t>(counts.rows[index] != 0) << index
            for row in range(LANES):
                counts.sums[index][row] = self.enough * (known >> row & 1)
        return leaves

    cdef uint32_t record(self, const Node *leaf, const int64_t *sums) noexcept nogil:
        """Gives the rows that are not core."""
        cdef int64_t least = self.least, alone = -INT64_MAX if self.weighted else 1
        cdef uint8_t *kinds = &self.kinds[leaf.begin]
        cdef uint32_t short_of_core = 0
        cdef int row
        for row in range(leaf.size):
            kinds[row] = (sums[row] > alone) + (sums[row] >= least)
            short_of_core |= <uint32_t>(sums[row] < least) << row
        return short_of_core

    cdef void search(self, Party *party, int32_t group) noexcept nogil:
        cdef const Node *node = self.queries.nodes + group
        cdef const Node *leaf
        cdef GroupCounts *counts
        cdef uint32_t tight, others, leaves = first_bits(node.children)
        cdef int index, all_core = 0
        cdef int64_t needed = self.enough + self.greatest_debt(node)
        if self.crowded(&party.points.packet, group, needed):
            memset(&self.kinds[node.begin], CORE, node.size)
            return
        counts = self.open_counts(party, group)
        if needed > self.enough:
            self.charge(counts, node)
        counts.noting = not counts.dense and self.typical <= FEW and self.cache.has_room()
        if self.resumed and (not counts.noting or self.mostly_known(node)):
            counts.noting, leaves = False, self.spare_known(counts, node)
        tight = 0
        if not counts.noting:
            tight = self.routines.tight(&party.points.packet, party.first, leaves)
        while tight:
            index = pop_bit(&tight)
            if self.mass(party.first + index) >= needed:
                counts.rows[index], leaves = 0, leaves & ~(1u << index)
        if leaves:
            self.explore(party, group, leaves, EAGER if counts.dense else THOROUGH)
        for index in range(node.children):
            leaf, others = self.queries.nodes + party.first + index, 0
            if counts.rows[index]:
                others = self.record(leaf, counts.sums[index])
            else:
                memset(&self.kinds[leaf.begin], CORE, leaf.size)
            all_core += not others
            counts.notes[index].not_core = others
        if counts.noting:
            self.cache.keep(
                group - self.queries.leaves, party.first, node.children, counts.notes, party.thread
            )
        counts.dense = 2 * all_core > node.children


def classify(
    Tree tree, double limit, int64_t least, weights, debts, PairCache cache, kinds=None
):
    """Each position's kind: CORE where its neighbours weigh `least`, or are that many.

    `weights`, none negative, and the `debts` that sums start below 0 are by position, or None.
    Without debts, it overwrites the `kinds` of a smaller limit, whose cores need no count.
    """
    cdef Classify job = Classify()
    job.resumed = kinds is not None
    if not job.resumed:
        kinds = large_empty(len(tree) + LANES, np.uint8)[:len(tree)]  # with room for mask_of_kind
    if weights is None and least <= 1:
        kinds[:] = CORE
        return kinds
    job.kinds, job.cache, job.least, job.enough, job.typical = kinds, cache, least, least, least
    if weights is not None:
        job.indebted, job.debts = debts is not None, debts
        job.weigh(tree, weights, least + (debts.max() if job.indebted else 0))
        job.typical = job.enough / max(weights[::len(weights) // 4096 + 1].mean(), 1)
    job.count(tree, tree, limit)
    return kinds


def count_within(Tree tree, Tree queries, double limit, weights=None):
    """The number of the tree's points in reach of each row of `queries`, or else their weight.

    `weights` are by position and not negative, and all together fit 62 bits.
    """
    cdef Total job = Total()
    sums = np.empty(len(queries), np.int64)
    job.sums, job.enough, job.typical = sums, INT64_MAX, INT64_MAX
    if weights is not None:
        job.weigh(tree, weights, INT64_MAX)
    job.count(tree, queries, limit)
    return sums
