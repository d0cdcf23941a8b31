"""The border rule: a point takes the lowest label in its reach.

Each node knows the lowest label below it, so the search passes over nodes without labels, and over
those that could not better what its points have found. Labels are compared as unsigned, which puts
-1, for none, above them all.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcmp, memset

from mpi_cluster.kernels.points.leaf_batches cimport BRISK, GroupSearch, Party, take_rows
from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.points.pair_cache cimport CachedLeaf, PairCache
from mpi_cluster.kernels.simd.routines cimport LANES, SLOTS, Node, first_bits, pop_bit
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.base.types cimport FRINGE, mask_of_kind, prefetch

import numpy as np

from mpi_cluster.base.arrays import large_empty

cdef struct Choices:  # of one group
    uint32_t best[LANES * LANES]  # by position
    uint32_t rows[LANES]  # by leaf: those that search
    uint32_t worst[LANES]  # and the highest of their best


cdef class Labelling(Job):
    """A tree's points with int32 labels, by position."""
    cdef Tree tree
    cdef const uint32_t[::1] labels  # by position
    cdef uint32_t[::1] lowest  # by node
    cdef uint16_t[::1] labelled  # by leaf, as masks

    def __init__(self, Tree tree, labels):
        cdef const Node *nodes = tree.view.nodes
        cdef int32_t node, child
        self.tree, self.labels = tree, labels.view(np.uint32)
        self.lowest = np.empty(tree.view.root + 1, np.uint32)
        self.labelled = np.empty(tree.view.leaves, np.uint16)
        self.run(tree.view.leaves, 1024, tree.threads)
        for node in range(tree.view.leaves, tree.view.root + 1):
            self.lowest[node] = -1
            for child in range(nodes[node].child, nodes[node].child + nodes[node].children):
                self.lowest[node] = min(self.lowest[node], self.lowest[child])

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const uint32_t *labels
        cdef uint32_t mask, lowest
        cdef Py_ssize_t leaf
        cdef int i, size
        for leaf in range(start, stop):
            labels, mask, lowest = &self.labels[self.tree.view.nodes[leaf].begin], 0, -1
            size = self.tree.view.nodes[leaf].size
            if size == LANES and not memcmp(labels, labels + 1, (LANES - 1) * sizeof(uint32_t)):
                mask, size = first_bits(LANES) * (~labels[0] >> 31), 1  # as inside a cluster
            for i in range(size):
                lowest = min(lowest, labels[i])
                mask |= (~labels[i] >> 31) << i
            self.lowest[leaf], self.labelled[leaf] = lowest, mask


cdef class Attach(GroupSearch):
    cdef Tree asked
    cdef Labelling known
    cdef uint32_t[::1] answers  # by row
    cdef uint32_t[:, ::1] choices

    cdef inline Choices *choices_of(self, const Party *party) noexcept nogil:
        return <Choices *>&self.choices[party.thread, 0]

    cdef uint32_t interested(self, Party *party, int32_t node, uint32_t leaves) noexcept nogil:
        cdef const uint32_t *worst = self.choices_of(party).worst
        cdef uint32_t lowest = self.known.lowest[node], hopeful = 0
        cdef int index
        for index in range(LANES):
            hopeful |= (1u << index) & -<uint32_t>(lowest < worst[index])
        return leaves & hopeful

    cdef inline uint32_t *best_of(self, const Party *party, int index) noexcept nogil:
        cdef const Node *leaves = self.queries.nodes + party.first
        return self.choices_of(party).best + (leaves[index].begin - leaves[0].begin)

    cdef bint meet(self, Party *party, int index, int32_t *leaves, int count) noexcept nogil:
        cdef Choices *choices = self.choices_of(party)
        cdef uint32_t *best = self.best_of(party, index)
        cdef const uint32_t *lowest = &self.known.lowest[0]
        cdef uint32_t rest, least, hopeful, rows = 0
        cdef int i, size, kept
        while True:
            kept, least, hopeful = 0, -1, 0
            for i in range(count):
                leaves[kept], least = leaves[i], min(least, lowest[leaves[i]])
                kept += lowest[leaves[kept]] < choices.worst[index]
            if not kept:
                return True
            for i in range(LANES):
                hopeful |= <uint32_t>(best[i] > least) << i
            if rows != choices.rows[index] & hopeful:
                rows = choices.rows[index] & hopeful
                take_rows(self, party, party.first + index, rows)
            size = min(kept, <int>SLOTS)  # the first are the nearest
            count = self.routines.pairs(&party.points.packet, leaves, size)
            self.routines.lower_labels(
                best, &self.known.labels[0], party.batch.positions, party.batch.hits, count
            )
            leaves, count = leaves + size, kept - size
            rest, choices.worst[index] = choices.rows[index], 0
            while rest:
                choices.worst[index] = max(choices.worst[index], best[pop_bit(&rest)])

    cdef uint32_t asking(self, const Node *leaf) noexcept nogil:
        return first_bits(leaf.size)

    cdef void find_best(self, Party *party, int32_t group) noexcept nogil:
        cdef Choices *choices = self.choices_of(party)
        cdef uint32_t leaves = 0
        cdef int index
        memset(choices.best, 255, self.queries.nodes[group].size * sizeof(uint32_t))
        for index in range(self.queries.nodes[group].children):
            choices.rows[index] = self.asking(self.queries.nodes + party.first + index)
            choices.worst[index] = -1
            leaves |= <uint32_t>(choices.rows[index] != 0) << index
        if leaves:
            self.explore(party, group, leaves, BRISK)

    cdef void search(self, Party *party, int32_t group) noexcept nogil:
        cdef const int32_t *row_at = self.asked.row_at + self.queries.nodes[group].begin
        cdef const uint32_t *best = self.choices_of(party).best
        cdef uint32_t *answers = &self.answers[0]
        cdef int i, size = self.queries.nodes[group].size
        for i in range(size):
            prefetch(answers + row_at[i])
        self.find_best(party, group)
        for i in range(size):
            answers[row_at[i]] = best[i]

    cdef object attach(self, Labelling known, Tree queries, double limit):
        cdef Tree tree = known.tree
        answers = large_empty(len(queries), np.int32)
        self.asked, self.known, self.answers = queries, known, answers.view(np.uint32)
        self.choices = np.empty((tree.threads, sizeof(Choices) // 4 + 16), np.uint32)
        self.prepare_groups(tree, queries, limit, &self.known.labelled[0])
        self.search_groups(queries)
        return answers


cdef class AttachOwn(Attach):
    """The tree's own points ask. A core's answer is -2 - label, which saves a scatter of flags."""
    cdef const uint8_t[::1] kinds  # by position
    cdef PairCache cache

    cdef uint32_t asking(self, const Node *leaf) noexcept nogil:
        return mask_of_kind(&self.kinds[leaf.begin], leaf.size, FRINGE)

    cdef void find_best(self, Party *party, int32_t group) noexcept nogil:
        cdef const Node *node = self.queries.nodes + group
        cdef const int32_t *labels = <const int32_t *>&self.known.labels[node.begin]
        cdef int32_t *best = <int32_t *>self.choices_of(party).best
        cdef int64_t start = self.cache.starts[group - self.queries.leaves]
        cdef const uint32_t *known = &self.known.labels[0]
        cdef const Node *leaf
        cdef const CachedLeaf *kept
        cdef uint32_t *lowest
        cdef int32_t i
        if start < 0:
            Attach.find_best(self, party, group)
        else:
            memset(best, 255, node.size * sizeof(int32_t))
            for i in range(node.children):
                leaf, kept = self.queries.nodes + node.child + i, &self.cache.leaves[node.child + i]
                if self.asking(leaf):
                    lowest = self.best_of(party, i)
                    self.routines.lower_labels(
                        lowest, known + leaf.begin, NULL, kept.own, leaf.size
                    )
                    self.routines.lower_labels(
                        lowest, known, &self.cache.positions[0] + start,
                        &self.cache.rows[0] + start, kept.total,
                    )
                start += kept.total
        for i in range(node.size):
            best[i] = best[i] if labels[i] < 0 else -2 - labels[i]


cdef class Decode(Job):
    cdef int32_t[::1] labels
    cdef uint8_t[::1] core

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int32_t *labels = &self.labels[0]
        cdef uint8_t *core = &self.core[0]
        cdef Py_ssize_t i
        for i in range(start, stop):  # apart, each loop runs in vectors
            core[i] = labels[i] < <int32_t>-1
        for i in range(start, stop):
            labels[i] = max(labels[i], <int32_t>(-2 - labels[i]))


def attach_borders(Tree tree, double limit, labels, kinds, PairCache cache):
    """From the cores' int32 labels by position, every row's label and whether it is core."""
    cdef AttachOwn job = AttachOwn()
    cdef Decode decode = Decode()
    job.kinds, job.cache = kinds, cache
    answers = job.attach(Labelling(tree, labels), tree, limit)
    core = large_empty(len(tree), np.bool_)
    decode.labels, decode.core = answers, core.view(np.uint8)
    decode.run(len(tree), 1 << 14, tree.threads)
    return answers, core


def lowest_within(Labelling known, Tree queries, double limit):
    """For each row of another tree, the lowest label in reach, or -1."""
    cdef Attach job = Attach()
    return job.attach(known, queries, limit)
