"""The border rule: a point takes the lowest label in its reach.

Each node knows the lowest label below it, so a walk passes over nodes without labels, and over
those that could not better what its points have found.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

from mpi_cluster.kernels.search cimport (
    LEAVES_PER_TASK, Search, Walk, advance, aim, aim_at_rows, descend, is_leaf, set_out
)
from mpi_cluster.kernels.tile cimport LANES, Node, first_bits, pop_bit
from mpi_cluster.kernels.tree cimport Tree
from mpi_cluster.kernels.types cimport CORE, FRINGE

import numpy as np

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void *place, int writing)

cdef int AHEAD = 32  # positions: the scatter to row order misses the cache


cdef class Attach(Search):
    """Labels are compared as unsigned, which puts -1, for none, above them all."""
    cdef Tree queries
    cdef const uint32_t[::1] labels  # by position
    cdef uint32_t[::1] lowest  # by node
    cdef uint16_t[::1] labelled  # by leaf, as masks
    cdef bint surveying
    cdef const uint8_t[::1] kinds  # by position, when the queries are the tree's own points
    cdef uint32_t[::1] answers  # by row
    cdef uint8_t[::1] core  # by row

    cdef void survey(self, int32_t leaf) noexcept nogil:
        cdef const uint32_t *labels = &self.labels[self.tree.layout.nodes[leaf].begin]
        cdef uint32_t mask = 0, lowest = -1
        cdef int i
        for i in range(self.tree.layout.nodes[leaf].size):
            lowest = min(lowest, labels[i])
            mask |= (~labels[i] >> 31) << i
        self.lowest[leaf], self.labelled[leaf] = lowest, mask

    cdef void search(self, Walk *walk, int32_t leaf, uint32_t rows, uint32_t *best) noexcept nogil:
        cdef const uint32_t *labels
        cdef uint32_t found, lowest, hopeful
        cdef int row
        aim(walk, &self.queries.layout, leaf)
        aim_at_rows(walk, rows)
        set_out(walk, leaf if self.queries is self.tree else self.tree.layout.root)
        while advance(walk):
            lowest, hopeful = self.lowest[walk.node], 0
            for row in range(LANES):
                hopeful |= (1u << row) & -<uint32_t>(lowest < best[row])
            rows = walk.rows & hopeful
            if not rows:
                continue
            if not is_leaf(walk):
                descend(walk)
                continue
            labels = &self.labels[self.tree.layout.nodes[walk.node].begin]
            rows = walk.routines.tile(&walk.probe, walk.node, rows)
            while rows:
                row = pop_bit(&rows)
                found = walk.probe.masks[row] & self.labelled[walk.node]
                while found and best[row] > lowest:
                    best[row] = min(best[row], labels[pop_bit(&found)])

    cdef void answer(self, Walk *walk, int32_t leaf) noexcept nogil:
        cdef int32_t i, begin = self.queries.layout.nodes[leaf].begin
        cdef int32_t size = self.queries.layout.nodes[leaf].size
        cdef const int32_t *row_at = self.queries.row_at + begin
        cdef uint32_t *answers = &self.answers[0]
        cdef uint32_t[LANES] best
        cdef uint32_t rows = first_bits(size)
        cdef const uint8_t *kinds
        cdef uint8_t *core
        if begin + AHEAD + LANES <= self.answers.shape[0]:
            for i in range(AHEAD, AHEAD + size):
                prefetch(answers + row_at[i], 1)
        for i in range(LANES):
            best[i] = -1
        if self.queries is self.tree:
            rows, kinds, core = 0, &self.kinds[begin], &self.core[0]
            for i in range(size):
                rows |= <uint32_t>(kinds[i] == FRINGE) << i
                best[i], core[row_at[i]] = self.labels[begin + i], kinds[i] == CORE
        if rows:
            self.search(walk, leaf, rows, best)
        for i in range(size):
            answers[row_at[i]] = best[i]

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Walk *walk = self.walk(thread)
        cdef int32_t leaf
        for leaf in range(start, stop):
            if self.surveying:
                self.survey(leaf)
            else:
                self.answer(walk, leaf)

    cdef object attach(self, Tree tree, double limit, labels, Tree queries):
        cdef const Node *nodes = tree.layout.nodes
        cdef int32_t node, child
        answers = np.empty(len(queries), np.int32)
        self.prepare(tree, limit)
        self.queries, self.labels = queries, labels.view(np.uint32)
        self.answers = answers.view(np.uint32)
        self.lowest = np.empty(tree.layout.root + 1, np.uint32)
        self.labelled = np.empty(tree.layout.leaves, np.uint16)
        self.surveying = True
        self.run(tree.layout.leaves, 8 * LEAVES_PER_TASK, tree.threads)
        for node in range(tree.layout.leaves, tree.layout.root + 1):
            self.lowest[node] = -1
            for child in range(nodes[node].child, nodes[node].child + nodes[node].children):
                self.lowest[node] = min(self.lowest[node], self.lowest[child])
        self.surveying = False
        self.run(queries.layout.leaves, LEAVES_PER_TASK, tree.threads)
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
