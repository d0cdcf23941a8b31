"""The label that all the points in a query's reach share, if they do.

A query passes over every node whose points all have the label that it has already met. So inside a
cluster it measures about one leaf, where a search for the nearest point would measure several.
"""

from libc.stdint cimport int32_t, uint32_t

from mpi_cluster.kernels.base.types cimport prefetch
from mpi_cluster.kernels.points.search cimport Search, Walk, aim
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.simd.routines cimport LANES, Node, first_bits, pop_bit

import numpy as np

cdef enum:
    NONE = -1
    SEVERAL = -2
    MIXED = -3  # of a node, which no query's label then equals

SEVERAL_LABELS = SEVERAL

cdef struct Met:  # by a leaf of queries
    int32_t labels[LANES]
    int32_t leaf  # the last with a point in reach
    int32_t compared  # a label,
    uint32_t others  # and the rows that have not met it


cdef inline uint32_t others(Met *met, int32_t label) noexcept nogil:
    cdef int row
    if label == MIXED:
        return first_bits(LANES)
    if label != met.compared:
        met.compared, met.others = label, 0
        for row in range(LANES):
            met.others |= <uint32_t>(met.labels[row] != label) << row
    return met.others


cdef class SoleLabels(Search):
    cdef Tree queries
    cdef const int32_t[::1] labels
    cdef int32_t[::1] node_labels, found

    cdef void label_nodes(self) noexcept nogil:
        cdef const Node *node
        cdef const int32_t *below
        cdef int32_t index, i
        cdef bint same
        for index in range(self.tree.view.root + 1):
            node, same = self.tree.view.nodes + index, True
            if node.children:
                below = &self.node_labels[node.child]
            else:
                below = &self.labels[node.begin]
            for i in range(node.children or node.size):
                same &= below[i] == below[0]
            self.node_labels[index] = below[0] if same else MIXED

    cdef void scan(self, Walk *walk, Met *met, int32_t leaf, uint32_t rows) noexcept nogil:
        cdef const int32_t *labels = &self.labels[self.tree.view.nodes[leaf].begin]
        cdef bint same, mixed = self.node_labels[leaf] == MIXED
        cdef uint32_t hits
        cdef int32_t label
        cdef int row
        rows = walk.routines.tile(&walk.packet, leaf, rows)
        met.leaf = leaf if rows else met.leaf
        while rows:
            row = pop_bit(&rows)
            hits = walk.packet.masks[row]
            label = labels[pop_bit(&hits)]
            same = (met.labels[row] == NONE) | (met.labels[row] == label)
            while mixed and hits:
                same &= labels[pop_bit(&hits)] == label
            met.labels[row] = label if same else SEVERAL
            walk.packet.rows &= ~(<uint32_t>(not same) << row)
        met.compared = MIXED

    cdef void visit(
        self, Walk *walk, Met *met, int32_t parent, int32_t done, uint32_t rows
    ) noexcept nogil:
        """A node's children but one, which is `done`, and from that one on."""
        cdef const Node *node = self.tree.view.nodes + parent
        cdef int32_t child = max(done, node.child - 1)
        cdef int count = node.children if done < 0 else node.children - 1
        cdef uint32_t asking
        for _ in range(count):
            child = child + 1 if child + 1 < node.child + node.children else node.child
            asking = rows & walk.packet.rows & others(met, self.node_labels[child])
            asking = walk.routines.touching(&walk.packet, child, asking) if asking else 0
            if asking and child < self.tree.view.leaves:
                self.scan(walk, met, child, asking)
            elif asking:
                self.visit(walk, met, child, -1, asking)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        """Each leaf of queries works outward from a leaf in which the last one met a point."""
        cdef Walk *walk = self.walk(thread)
        cdef const Node *nodes = self.tree.view.nodes
        cdef const int32_t *rows
        cdef int32_t index, row, size, node
        cdef Met met
        met.leaf = 0
        for index in range(start, stop):
            rows = self.queries.row_at + self.queries.view.nodes[index].begin
            size, node = self.queries.view.nodes[index].size, met.leaf
            for row in range(LANES):
                met.labels[row] = NONE
                prefetch(&self.found[rows[min(row, size - 1)]])
            aim(walk, &self.queries.view, index)
            self.scan(walk, &met, node, walk.packet.rows)
            while nodes[node].above >= 0:
                self.visit(walk, &met, nodes[node].above, node, walk.packet.rows)
                node = nodes[node].above
            for row in range(size):
                self.found[rows[row]] = met.labels[row]


def sole_labels(Tree tree, Tree queries, double limit, labels):
    """From labels of 0 and up, by position: that label, -1 for none, or SEVERAL_LABELS."""
    cdef SoleLabels job = SoleLabels()
    job.found = found = np.empty(len(queries), np.int32)
    job.prepare(tree, limit)
    job.queries, job.labels = queries, labels
    job.node_labels = np.empty(tree.view.root + 1, np.int32)
    job.label_nodes()
    job.run(queries.view.leaves, 128, tree.threads)
    return found
