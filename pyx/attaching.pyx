"""The border rule: a point takes the lowest label in its reach.

Each node knows the lowest label below it, so the search passes over nodes without labels, and over
those that could not better what its points have found. Labels are compared as unsigned, which puts
-1, for none, above them all.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

from mpi_cluster.kernels.groups cimport GroupSearch, Party, take_rows
from mpi_cluster.kernels.jobs cimport Job
from mpi_cluster.kernels.tile cimport LANES, LISTED, SLOTS, Batch, Layout, Node, first_bits, pop_bit
from mpi_cluster.kernels.tree cimport Tree
from mpi_cluster.kernels.types cimport CORE, FRINGE, mask_of_kind, prefetch

import numpy as np

cdef struct Choices:  # of one group
    uint32_t best[LANES * LANES]  # by position
    uint32_t rows[LANES]  # by leaf: those that search
    uint32_t worst[LANES]  # and the highest of their best


cdef class Survey(Job):
    cdef const Layout *tree
    cdef const uint32_t[::1] labels  # by position
    cdef uint32_t[::1] lowest  # by node
    cdef uint16_t[::1] labelled  # by leaf, as masks

    def __init__(self, Tree tree, labels):
        cdef const Node *nodes = tree.layout.nodes
        cdef int32_t node, child
        self.tree, self.labels = &tree.layout, labels.view(np.uint32)
        self.lowest = np.empty(tree.layout.root + 1, np.uint32)
        self.labelled = np.empty(tree.layout.leaves, np.uint16)
        self.run(tree.layout.leaves, 1024, tree.threads)
        for node in range(tree.layout.leaves, tree.layout.root + 1):
            self.lowest[node] = -1
            for child in range(nodes[node].child, nodes[node].child + nodes[node].children):
                self.lowest[node] = min(self.lowest[node], self.lowest[child])

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const uint32_t *labels
        cdef uint32_t mask, lowest
        cdef Py_ssize_t leaf
        cdef int i
        for leaf in range(start, stop):
            labels, mask, lowest = &self.labels[self.tree.nodes[leaf].begin], 0, -1
            for i in range(self.tree.nodes[leaf].size):
                lowest = min(lowest, labels[i])
                mask |= (~labels[i] >> 31) << i
            self.lowest[leaf], self.labelled[leaf] = lowest, mask


cdef class Attach(GroupSearch):
    cdef Tree asked
    cdef Survey known
    cdef const uint8_t[::1] kinds  # by position, when the queries are the tree's own points
    cdef uint32_t[::1] answers  # by row
    cdef uint8_t[::1] core  # by row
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

    cdef bint meet(self, Party *party, int index, int32_t *leaves, int count) noexcept nogil:
        cdef Choices *choices = self.choices_of(party)
        cdef const Node *leaf = self.queries.nodes + party.first + index
        cdef uint32_t *best = choices.best + leaf.begin - self.queries.nodes[party.first].begin
        cdef const uint32_t *lowest = &self.known.lowest[0]
        cdef Batch *batch = &party.batch
        cdef uint32_t label, rows, worst = choices.worst[index]
        cdef int i, row, size, kept = 0
        for i in range(count):
            leaves[kept] = leaves[i]
            kept += lowest[leaves[i]] < worst
        if not kept:
            return True
        take_rows(self, party, party.first + index, choices.rows[index])
        while kept:
            size = min(kept, <int>SLOTS)
            kept -= size
            for i in range(self.routines.pairs(&party.points.probe, leaves + kept, size)):
                label, rows = self.known.labels[batch.positions[i]], batch.hits[i]
                while rows:
                    row = pop_bit(&rows)
                    best[row] = min(best[row], label)
        if count >= party.patience:  # more will come
            rows, worst = choices.rows[index], 0
            while rows:
                worst = max(worst, best[pop_bit(&rows)])
            choices.worst[index] = worst
        return True

    cdef void search(self, Party *party, int32_t group) noexcept nogil:
        cdef const Node *nodes = self.queries.nodes
        cdef const Node *leaf
        cdef Choices *choices = self.choices_of(party)
        cdef int32_t i, index, begin = nodes[group].begin, size = nodes[group].size
        cdef const int32_t *row_at = self.asked.row_at + begin
        cdef uint32_t *answers = &self.answers[0]
        cdef uint32_t rows, leaves = 0
        cdef bint own = self.asked is self.tree
        cdef const uint8_t *kinds = &self.kinds[begin] if own else NULL
        cdef uint8_t *core = &self.core[0] if own else NULL
        for i in range(size):
            prefetch(answers + row_at[i])
            if own:
                prefetch(core + row_at[i])
            choices.best[i] = self.known.labels[begin + i] if own else -1
        for index in range(nodes[group].children):
            leaf = nodes + party.first + index
            rows = first_bits(leaf.size)
            if own:
                rows = mask_of_kind(&self.kinds[leaf.begin], leaf.size, FRINGE)
            choices.rows[index], choices.worst[index] = rows, -1
            leaves |= <uint32_t>(rows != 0) << index
        if leaves:
            party.patience = LISTED
            self.explore(party, group, leaves)
        for i in range(size):
            answers[row_at[i]] = choices.best[i]
            if own:
                core[row_at[i]] = kinds[i] == CORE

    cdef object attach(self, Tree tree, double limit, labels, Tree queries):
        answers = np.empty(len(queries), np.int32)
        self.asked, self.known, self.answers = queries, Survey(tree, labels), answers.view(np.uint32)
        self.choices = np.empty((tree.threads, sizeof(Choices) // 4 + 16), np.uint32)
        self.prepare_groups(tree, queries, limit, &self.known.labelled[0])
        self.search_groups(queries)
        return answers


def attach_borders(Tree tree, double limit, labels, kinds):
    """From the cores' int32 labels by position, every row's label and whether it is core."""
    cdef Attach job = Attach()
    core = np.empty(len(tree), np.bool_)
    job.kinds, job.core = kinds, core.view(np.uint8)
    return job.attach(tree, limit, labels, tree), core


def lowest_within(Tree tree, Tree queries, double limit, labels):
    """For each row of another tree, the lowest in reach of the int32 labels by position, or -1."""
    cdef Attach job = Attach()
    return job.attach(tree, limit, labels, queries)
