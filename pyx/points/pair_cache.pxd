from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from mpi_cluster.kernels.simd.routines cimport LANES, Batch, Node

cdef enum:
    MOST_HITS = 255  # for one leaf

# Points of the tree, each with the rows of one leaf that are in its reach.
cdef struct Hits:
    int count
    int32_t positions[MOST_HITS + 1]
    uint16_t rows[MOST_HITS + 1]

# The hits on one leaf, by whether their points come before it, after it, or are its own.
cdef struct Notes:
    Hits earlier, later
    uint16_t own[LANES + 1]  # by lane; the last is spare
    uint32_t not_core  # the rows that need the later hits. Cores are linked from the later side

cdef struct CachedLeaf:  # of one leaf
    uint16_t own[LANES]
    uint8_t earlier, total  # how many of the cache's entries are its hits


cdef class PairCache:
    cdef Py_ssize_t used
    cdef int32_t[::1] positions
    cdef uint16_t[::1] rows
    cdef CachedLeaf[::1] leaves
    cdef int64_t[::1] starts  # by group; negative if it is not known
    cdef int64_t[:, ::1] claims  # by thread: the start and the end of its unused entries

    cdef bint has_room(self) noexcept nogil
    cdef void keep(
        self, int32_t group, int32_t first, int leaves, const Notes *notes, int thread
    ) noexcept nogil


cdef inline bint note(Notes *notes, const Node *leaf, const Batch *batch, int count) noexcept nogil:
    """Add what `pairs` found, if there is room."""
    cdef int i, earlier = notes.earlier.count, later = notes.later.count
    cdef int32_t position, begin = leaf.begin, end = leaf.begin + leaf.size
    if earlier + later + count > MOST_HITS:
        return False
    for i in range(count):
        position = notes.earlier.positions[earlier] = notes.later.positions[later] = (
            batch.positions[i]
        )
        notes.earlier.rows[earlier] = notes.later.rows[later] = batch.hits[i]
        notes.own[min(<uint32_t>(position - begin), <uint32_t>LANES)] = batch.hits[i]
        earlier += position < begin
        later += position >= end
    notes.earlier.count, notes.later.count = earlier, later
    return True
