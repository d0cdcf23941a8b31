"""What counting found in sparse regions, kept so that linking and attaching need not search again.

Where points have few neighbours, no search ends early and all three passes would cost the same.
The room is a fixed number of entries a point, whatever eps is. Groups that do not fit are searched.
A thread claims a group's entries with one atomic addition, and nothing is read until all are done.
"""

from mpi_cluster.kernels.base.jobs cimport fetch_add
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.base.types cimport CORE

import numpy as np

from mpi_cluster.base.arrays import large_empty


cdef class PairCache:
    def __init__(self, Tree tree):
        dims = tree.layout.dims
        room = len(tree) * (2 if dims <= 3 else min(dims, 8))
        self.positions, self.rows = large_empty(room, np.int32), large_empty(room, np.uint16)
        self.counts = np.empty(tree.layout.leaves, np.uint8)
        self.starts = np.full(tree.levels[2] - tree.levels[1], -1, np.int64)

    cdef bint has_room(self) noexcept nogil:
        return self.used < self.positions.shape[0]

    cdef void keep(self, int32_t group, int32_t first, int leaves, const Hits *hits) noexcept nogil:
        """Store the hits of each leaf of a group, counted from 0, if they fit."""
        cdef Py_ssize_t place, total = 0
        cdef int32_t *positions = &self.positions[0]
        cdef uint16_t *rows = &self.rows[0]
        cdef int leaf, i
        for leaf in range(leaves):
            total += hits[leaf].count
        place = fetch_add(&self.used, total)
        if place + total > self.positions.shape[0]:
            return
        self.starts[group] = place
        for leaf in range(leaves):
            for i in range(hits[leaf].count):
                positions[place + i], rows[place + i] = hits[leaf].positions[i], hits[leaf].rows[i]
            place += hits[leaf].count
            self.counts[first + leaf] = hits[leaf].count

    cdef int64_t recall(
        self, int64_t start, int32_t leaf, uint32_t rows, int32_t before, const uint8_t *kinds,
        Hits *hits,
    ) noexcept nogil:
        """The cores before a position that reach some of a leaf's rows. Gives the next `start`."""
        cdef const int32_t *positions = &self.positions[0] + start
        cdef const uint16_t *reached = &self.rows[0] + start
        cdef int i, wanted, count = 0
        for i in range(self.counts[leaf] if rows else 0):
            hits.positions[count], hits.rows[count] = positions[i], reached[i] & rows
            wanted = (reached[i] & rows != 0) & (positions[i] < before)
            count += wanted & (kinds[positions[i]] == CORE)
        hits.count = count
        return start + self.counts[leaf]
