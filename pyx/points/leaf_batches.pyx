"""The search behind DBSCAN's passes: a group of sibling leaves goes through the tree at once.

A walk with the leaves' boxes as its rows finds the groups in their reach, nearest first, and each
leaf collects a list of the leaves near it. `meet` then takes a leaf's list in batches. So the tree
is walked once for about a hundred points, and the work on the points themselves is in long loops.
One thread has each group, and alone writes whatever belongs to the group's points.
"""

from mpi_cluster.kernels.points.search cimport advance, aim_box, descend, set_out
from mpi_cluster.kernels.simd.routines cimport LANES, LISTED, pop_bit

import numpy as np


cdef inline Party *party_of(GroupSearch job, int thread) noexcept nogil:
    return <Party *>((<size_t>&job.parties[thread, 63]) & ~<size_t>63)


cdef class GroupSearch(Search):
    cdef int prepare_groups(
        self, Tree tree, Tree queries, double limit, const uint16_t *eligible
    ) except -1:
        cdef Party *party
        cdef int thread, index
        if queries.view.dims != tree.view.dims:
            raise ValueError("the queries have another number of columns")
        self.prepare(tree, limit)
        self.queries = &queries.view
        self.routines = tree.routines
        self.parties = np.empty((tree.threads, sizeof(Party) + 64), np.uint8)
        for thread in range(tree.threads):
            party = party_of(self, thread)
            party.points, party.thread = self.walk(thread), thread
            party.points.packet.batch, party.batch.eligible = &party.batch, eligible
            party.boxes = party.points[0]
            for index in range(LANES):
                party.batch.lengths[index] = 0
        return 0

    cdef int search_groups(self, Tree queries) except -1:
        return self.run(queries.levels[2] - queries.levels[1], GROUPS_PER_TASK, self.tree.threads)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Party *party = party_of(self, thread)
        cdef Py_ssize_t group
        for group in range(start, stop):
            party.first = self.queries.nodes[self.queries.leaves + group].child
            self.search(party, self.queries.leaves + group)

    cdef void search(self, Party *party, int32_t group) noexcept nogil:
        """Do the pass for one group, by way of `explore`."""

    cdef uint32_t interested(self, Party *party, int32_t node, uint32_t leaves) noexcept nogil:
        """Which of the group's masked leaves should look into an inner node in their reach."""
        return leaves

    cdef bint meet(self, Party *party, int index, int32_t *leaves, int count) noexcept nogil:
        """Take the group's leaf `index` through some leaves near it. Does it want more?"""
        return False

    cdef void explore(self, Party *party, int32_t group, uint32_t leaves, Pace pace) noexcept nogil:
        """Search for the masked leaves."""
        cdef const TreeView *tree = &self.tree.view
        cdef Walk *walk = &party.boxes
        cdef uint32_t unfinished
        meet_at(party, pace)
        party.first_meeting, party.misses, party.batch.fetching = True, 0, pace == THOROUGH
        aim_box(walk, self.queries, group)
        walk.packet.row_lower = self.queries.lower + party.first
        walk.packet.row_upper = self.queries.upper + party.first
        walk.packet.row_stride, walk.packet.rows = self.queries.stride, leaves
        set_out(walk, group if self.queries == tree else tree.root)
        while advance(walk):
            leaves = self.interested(party, walk.node, walk.rows)
            if not leaves:
                continue
            if tree.nodes[walk.node].child >= tree.leaves:
                unfinished, walk.packet.rows = walk.packet.rows, leaves
                descend(walk)
                walk.packet.rows = unfinished
            elif <int>self.routines.spread(&walk.packet, walk.node, leaves) >= party.meeting_length:
                self.meet_lists(party)
                party.first_meeting = False
                meet_at(party, min(2 * party.meeting_length + 12, <int>LISTED))
                if not party.hurried and self.should_stop(party.thread):
                    return
        self.meet_lists(party)

    cdef void meet_lists(self, Party *party) noexcept nogil:
        cdef uint32_t leaves = 0
        cdef int index
        for index in range(LANES):
            leaves |= (1u << index) & -<uint32_t>(party.batch.lengths[index] > 0)
        leaves &= party.boxes.packet.rows
        while leaves:
            index = pop_bit(&leaves)
            if not self.meet(party, index, party.batch.lists[index], party.batch.lengths[index]):
                party.boxes.packet.rows &= ~(1u << index)
        for index in range(LANES):
            party.batch.lengths[index] = 0
