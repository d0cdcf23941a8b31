"""What counting found in sparse regions, kept so that linking and attaching need not search again.

Where points have few neighbours, no search ends early and all three passes would cost the same.
The room is a fixed number of entries a point, whatever eps is. Groups that do not fit are searched.
A thread claims many entries with one atomic addition, and nothing is read until all are done.
"""

from libc.string cimport memcpy

from mpi_cluster.kernels.base.jobs cimport fetch_add
from mpi_cluster.kernels.points.tree cimport Tree

import numpy as np

from mpi_cluster.base.arrays import large_empty

CACHED_LEAF = np.dtype([("own", "u2", LANES), ("earlier", "u1"), ("total", "u1")])
cdef Py_ssize_t CLAIMS = 64  # for each thread, of the whole room


cdef class PairCache:
    def __init__(self, Tree tree):
        dims = tree.view.dims
        room = int(len(tree) * (1.5 if dims <= 3 else min(dims, 8) - 0.5))
        self.positions, self.rows = large_empty(room, np.int32), large_empty(room, np.uint16)
        self.leaves = large_empty(tree.view.leaves, CACHED_LEAF)
        self.starts = np.full(tree.levels[2] - tree.levels[1], -1, np.int64)
        self.claims = np.zeros((tree.threads, 16), np.int64)

    cdef bint has_room(self) noexcept nogil:
        return self.used < self.positions.shape[0]

    cdef void keep(
        self, int32_t group, int32_t first, int leaves, const Notes *notes, int thread
    ) noexcept nogil:
        """Store the notes on each leaf of a group, counted from 0, if they fit."""
        cdef Py_ssize_t start, size, place, most = 1, room = self.positions.shape[0]
        cdef int64_t *claim = &self.claims[thread, 0]
        cdef int32_t *positions = &self.positions[0]
        cdef uint16_t *rows = &self.rows[0]
        cdef const Hits *hits
        cdef CachedLeaf *kept
        cdef int leaf, i
        for leaf in range(leaves):
            most += notes[leaf].earlier.count + notes[leaf].later.count
        if claim[0] + most > claim[1]:
            size = max(most, room // (CLAIMS * self.claims.shape[0]))
            claim[0] = fetch_add(&self.used, size)
            claim[1] = min(claim[0] + size, room)
            if claim[0] + most > claim[1]:
                return
        place = self.starts[group] = claim[0]
        for leaf in range(leaves):
            kept, hits, start = &self.leaves[first + leaf], &notes[leaf].earlier, place
            memcpy(kept.own, notes[leaf].own, sizeof(kept.own))
            memcpy(positions + place, hits.positions, hits.count * sizeof(int32_t))
            memcpy(rows + place, hits.rows, hits.count * sizeof(uint16_t))
            kept.earlier, place, hits = hits.count, place + hits.count, &notes[leaf].later
            for i in range(hits.count):
                positions[place], rows[place] = hits.positions[i], hits.rows[i]
                place += hits.rows[i] & notes[leaf].not_core != 0
            kept.total = place - start
        claim[0] = place
