from libc.stdint cimport int32_t, uint16_t, uint32_t

from mpi_cluster.kernels.points.search cimport Search, Walk, aim, aim_at_rows
from mpi_cluster.kernels.simd.routines cimport LISTED, SLOTS, Batch, TreeView, Routines
from mpi_cluster.kernels.points.tree cimport Tree

cdef enum:
    GROUPS_PER_TASK = 16

# How long a leaf's list grows before it is first met. Each later meeting waits longer.
cdef enum Pace:
    EAGER = 1  # one near leaf may end the search
    BRISK = SLOTS  # one batch may
    THOROUGH = LISTED  # it will run to its end, so long lists and prefetching pay

# One thread's search for a group: the leaves of a node on the lowest inner level.
cdef struct Party:
    Batch batch
    Walk boxes  # its rows are the group's leaves
    Walk *points  # its rows are one leaf's points
    int32_t first  # leaf
    int meeting_length  # at which the lists are met
    bint hurried  # whether the search is still expected to end early
    bint first_meeting
    int misses  # for a pass's own use; 0 when a search starts
    int thread


cdef class GroupSearch(Search):
    cdef const TreeView *queries
    cdef Routines routines
    cdef unsigned char[:, ::1] parties

    cdef int prepare_groups(
        self, Tree tree, Tree queries, double limit, const uint16_t *eligible
    ) except -1
    cdef int search_groups(self, Tree queries) except -1
    cdef void explore(self, Party *party, int32_t group, uint32_t leaves, Pace pace) noexcept nogil
    cdef void meet_lists(self, Party *party) noexcept nogil

    # What a pass overrides:
    cdef void search(self, Party *party, int32_t group) noexcept nogil
    cdef uint32_t interested(self, Party *party, int32_t node, uint32_t leaves) noexcept nogil
    cdef bint meet(self, Party *party, int index, int32_t *leaves, int count) noexcept nogil


cdef inline void meet_at(Party *party, int length) noexcept nogil:
    party.meeting_length, party.hurried = length, length < THOROUGH


cdef inline void take_rows(
    GroupSearch job, Party *party, int32_t leaf, uint32_t rows
) noexcept nogil:
    """Make the batch's packet some rows of a query leaf."""
    aim(party.points, job.queries, leaf)
    if rows != party.points.packet.rows:
        aim_at_rows(party.points, rows)
    job.routines.focus(&party.points.packet)
