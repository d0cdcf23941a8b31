# A walk takes up to 16 points through a tree together, and visits the nodes in their reach:
#
#     walk = self.walk(thread)
#     aim(walk, queries, leaf)         # or fill walk.packet.lanes, then aim_at_rows
#     set_out(walk, start)             # a leaf to search outward from, or the root
#     while advance(walk):             # walk.node is in reach of walk.rows
#         if is_leaf(walk): ... walk.routines.tile(&walk.packet, walk.node, walk.rows) ...
#         else: descend(walk)          # or not, to skip it
#
# Clear a row's bit in walk.packet.rows when it needs nothing more.

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.simd.routines cimport (
    EUCLIDEAN, LANES, MOST_PENDING, TreeView, Packet, Routines, first_bits, pop_bit
)
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.base.types cimport real

cdef struct Pending:
    int32_t node
    uint32_t rows

cdef struct Walk:
    Packet packet
    Routines routines
    double reach  # along one axis, rounded up
    int32_t node
    uint32_t rows
    int32_t covered  # all in reach below this node is visited or pending
    int waiting
    Pending pending[MOST_PENDING]


cdef class Search(Job):
    """A job with one walk for each thread."""
    cdef Tree tree
    cdef double[:, ::1] walks

    cdef int prepare(self, Tree tree, double limit) except -1
    cdef Walk *walk(self, int thread) noexcept nogil


cdef inline double just_over(double reduced) noexcept nogil:
    """The next float64: as a radius, it takes in the points at just that distance."""
    cdef int64_t bits
    reduced += 0.0  # -0.0 is 0.0
    memcpy(&bits, &reduced, 8)
    bits += reduced < INFINITY
    memcpy(&reduced, &bits, 8)
    return reduced


cdef inline void set_reach(Walk *walk, double limit) noexcept nogil:
    walk.reach = (sqrt(limit) + 1e-160 if walk.packet.tree.norm == EUCLIDEAN else limit) * 1.01


cdef inline void check_wrap(Walk *walk) noexcept nogil:
    cdef Packet *packet = &walk.packet
    cdef const TreeView *tree = packet.tree
    cdef Py_ssize_t axis, root
    cdef double farthest
    packet.wraps = False
    if tree.periods:
        for axis in range(tree.dims):
            root = axis * tree.stride + tree.root
            farthest = max(
                packet.upper[axis * packet.stride] - tree.lower[root],
                tree.upper[root] - packet.lower[axis * packet.stride],
            )
            packet.wraps |= tree.periods[axis] - farthest <= walk.reach


cdef inline void aim_box(Walk *walk, const TreeView *queries, int32_t node) noexcept nogil:
    """Take a node's box, without its points."""
    walk.packet.lower, walk.packet.upper = queries.lower + node, queries.upper + node
    walk.packet.stride = queries.stride
    check_wrap(walk)


cdef inline void fill_lanes(
    double *lanes, const real *points, Py_ssize_t size, Py_ssize_t dims
) noexcept nogil:
    cdef Py_ssize_t axis, row
    for axis in range(dims):
        for row in range(LANES):
            lanes[axis * LANES + row] = points[axis * size + row]


cdef inline void aim(Walk *walk, const TreeView *queries, int32_t leaf) noexcept nogil:
    """Take a leaf's points and box, from the tree being searched or from another."""
    cdef Py_ssize_t size = queries.nodes[leaf].size
    cdef Py_ssize_t first = queries.nodes[leaf].begin * queries.dims
    if queries.single:
        fill_lanes(walk.packet.lanes, <const float *>queries.values + first, size, queries.dims)
    else:
        fill_lanes(walk.packet.lanes, <const double *>queries.values + first, size, queries.dims)
    walk.packet.rows = first_bits(size)
    aim_box(walk, queries, leaf)


cdef inline void aim_at_rows(Walk *walk, uint32_t rows) noexcept nogil:
    """Keep only these rows of the lanes, at least one, and shrink the box to them."""
    cdef Py_ssize_t axis, dims = walk.packet.tree.dims
    cdef const double *lanes = walk.packet.lanes
    cdef double *lower = walk.packet.lanes + dims * LANES
    cdef double *upper = lower + dims
    walk.packet.rows = rows
    walk.packet.lower, walk.packet.upper, walk.packet.stride = lower, upper, 1
    cdef int row = pop_bit(&rows)
    for axis in range(dims):
        lower[axis] = upper[axis] = lanes[axis * LANES + row]
    while rows:
        row = pop_bit(&rows)
        for axis in range(dims):
            lower[axis] = min(lower[axis], lanes[axis * LANES + row])
            upper[axis] = max(upper[axis], lanes[axis * LANES + row])
    check_wrap(walk)


cdef inline void set_out(Walk *walk, int32_t start) noexcept nogil:
    walk.pending[0] = Pending(start, walk.packet.rows)
    walk.waiting, walk.covered = 1, start


cdef inline void push_children(Walk *walk, int32_t node, uint32_t children) noexcept nogil:
    cdef int32_t first = walk.packet.tree.nodes[node].child
    cdef int child, waiting = walk.waiting
    children = walk.routines.sift(&walk.packet, node, children)
    while children:
        child = pop_bit(&children)
        walk.pending[waiting] = Pending(first + child, walk.packet.masks[child])
        waiting += 1
    walk.waiting = waiting


cdef inline bint advance(Walk *walk) noexcept nogil:
    cdef const TreeView *tree = walk.packet.tree
    cdef int32_t above
    while walk.packet.rows:
        if walk.waiting:
            walk.waiting -= 1
            walk.node = walk.pending[walk.waiting].node
            walk.rows = walk.pending[walk.waiting].rows & walk.packet.rows
            if walk.rows:
                return True
        else:
            above = tree.nodes[walk.covered].above
            if above < 0:
                break
            push_children(walk, above, ~(1u << (walk.covered - tree.nodes[above].child)))
            walk.covered = above
    return False


cdef inline bint is_leaf(const Walk *walk) noexcept nogil:
    return walk.node < walk.packet.tree.leaves


cdef inline void descend(Walk *walk) noexcept nogil:
    push_children(walk, walk.node, first_bits(LANES))


cdef inline bint repeats_previous(const TreeView *tree, int32_t node) noexcept nogil:
    """Whether the node and the one before it on its level hold nothing but one point."""
    cdef Py_ssize_t axis, at
    if not tree.nodes[node].begin:
        return False
    for axis in range(tree.dims):
        at = axis * tree.stride + node
        if not tree.lower[at - 1] == tree.upper[at - 1] == tree.lower[at] == tree.upper[at]:
            return False
    return True


cdef inline int closest_of(const double *gaps, uint32_t lanes) noexcept nogil:
    """Of at least one lane, the first with the least gap."""
    cdef int i, closest = pop_bit(&lanes)
    while lanes:
        i = pop_bit(&lanes)
        closest = i if gaps[i] < gaps[closest] else closest
    return closest
