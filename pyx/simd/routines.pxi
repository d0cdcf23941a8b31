# The routines that routines.pxd lists. The three routines_*.pyx each compile this text
# for their instruction set. Everything is inlined into `specialise`, which turns the norm and the
# usual numbers of columns into constants.

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t
from libc.string cimport memcpy

from mpi_cluster.kernels.simd.routines cimport (
    CHEBYSHEV, EUCLIDEAN, LANES, MANHATTAN, PLACES, QUICK_DIMS, SLOTS,
    CLIMB, COLLECT, LIGHTEST, MOST_PENDING, SMALLEST, Batch, Goal, TreeView, Node, Packet, Radii,
    Routines, first_bits, lowest_bit, pop_bit, prefetch_leaf,
)
from mpi_cluster.kernels.base.types cimport real

cdef enum Use:
    SIFT, TOUCHING, ENCLOSING, TIGHT, TILE, TALLY, MEASURE, SPREAD, FOCUS, COUNT, PAIRS

include "distance.pxi"
include "panel_filter.pxi"
include "leaf_filter.pxi"
include "hit_lists.pxi"
include "own_radii.pxi"


cdef inline uint32_t on_points(
    Use use, Form form, Packet *packet, const real *values, int32_t node, uint32_t mask
) noexcept nogil:
    if use == COUNT:
        return count_quickly(form, packet, values)
    if use == PAIRS:
        return list_pairs(form, packet, values)
    return against_leaf(use, form, packet, packet.tree.nodes + node, values, mask)


cdef inline uint32_t perform(
    Use use, Form form, Packet *packet, int32_t node, uint32_t mask
) noexcept nogil:
    cdef const TreeView *tree = packet.tree
    cdef const double *lower = tree.lower + node
    cdef const double *upper = tree.upper + node
    if use == SIFT:
        mask &= children_near(form, packet, node, packet.lower, packet.upper, packet.stride, NULL)
        return sift_children(form, packet, node, mask)
    if use == TOUCHING:
        return mask & rows_near(form, packet, lower, upper, False)
    if use == ENCLOSING:
        return mask & rows_near(form, packet, lower, upper, True)
    if use == TIGHT:
        return mask & measure_lanes(
            form, DIAGONALS, lower, upper, tree.stride, lower, upper, 0, packet.limit, NULL, 0
        )
    if use == MEASURE and node >= tree.leaves:
        lower = packet.lanes + mask
        return children_near(form, packet, node, lower, lower, LANES, packet.reduced)
    if use == SPREAD:
        return spread_leaves(form, packet, node, mask)
    if use == FOCUS:
        return focus_batch(form, packet)
    if tree.single and not form.clocks:
        return on_points(use, form, packet, <const float *>tree.values, node, mask)
    return on_points(use, form, packet, <const double *>tree.values, node, mask)


cdef inline uint32_t by_width(
    Use use, int norm, Packet *packet, int32_t node, uint32_t mask
) noexcept nogil:
    if packet.tree.dims == 3:
        return perform(use, Form(norm, 3, NULL, 0, NULL), packet, node, mask)
    if packet.tree.dims == 2:
        return perform(use, Form(norm, 2, NULL, 0, NULL), packet, node, mask)
    return perform(use, Form(norm, packet.tree.dims, NULL, 0, NULL), packet, node, mask)


cdef inline uint32_t with_time(Use use, Packet *packet, int32_t node, uint32_t mask) noexcept nogil:
    cdef const TreeView *tree = packet.tree
    cdef const double *periods = tree.periods if packet.wraps else NULL
    cdef const double *window = &tree.window[0]
    if tree.norm != EUCLIDEAN or periods or tree.clocks > 1:
        return perform(
            use, Form(tree.norm, tree.dims, periods, tree.clocks, window), packet, node, mask
        )
    if tree.dims == 3:
        return perform(use, Form(EUCLIDEAN, 3, NULL, 1, window), packet, node, mask)
    if tree.dims == 4:
        return perform(use, Form(EUCLIDEAN, 4, NULL, 1, window), packet, node, mask)
    return perform(use, Form(EUCLIDEAN, tree.dims, NULL, 1, window), packet, node, mask)


cdef inline uint32_t specialise(
    Use use, Packet *packet, int32_t node, uint32_t mask
) noexcept nogil:
    cdef const TreeView *tree = packet.tree
    if tree.clocks:
        return with_time(use, packet, node, mask)
    if packet.wraps:
        return perform(use, Form(tree.norm, tree.dims, tree.periods, 0, NULL), packet, node, mask)
    if tree.norm == EUCLIDEAN:
        return by_width(use, EUCLIDEAN, packet, node, mask)
    if tree.norm == MANHATTAN:
        return by_width(use, MANHATTAN, packet, node, mask)
    return by_width(use, CHEBYSHEV, packet, node, mask)


cdef uint32_t sift(Packet *packet, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(SIFT, packet, node, mask)


cdef uint32_t touching(Packet *packet, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(TOUCHING, packet, node, mask)


cdef uint32_t enclosing(Packet *packet, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(ENCLOSING, packet, node, mask)


cdef uint32_t tight(Packet *packet, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(TIGHT, packet, node, mask)


cdef uint32_t tile(Packet *packet, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(TILE, packet, node, mask)


cdef uint32_t tally(Packet *packet, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(TALLY, packet, node, mask)


cdef uint32_t measure(Packet *packet, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(MEASURE, packet, node, mask)


cdef uint32_t spread(Packet *packet, int32_t node, uint32_t mask) noexcept nogil:
    return specialise(SPREAD, packet, node, mask)


cdef void focus(Packet *packet) noexcept nogil:
    packet.batch.quick = specialise(FOCUS, packet, 0, 0)


cdef void count(Packet *packet, const int32_t *leaves, int size) noexcept nogil:
    cdef uint32_t doubtful = packet.rows
    cdef int slot
    packet.batch.leaves, packet.batch.size = leaves, size
    if packet.batch.quick:
        doubtful = specialise(COUNT, packet, 0, 0)
    for slot in range(size):
        doubtful &= packet.rows
        if not doubtful:
            break
        packet.rows &= ~tally(packet, leaves[slot], touching(packet, leaves[slot], doubtful))


cdef int pairs(Packet *packet, const int32_t *leaves, int size) noexcept nogil:
    packet.batch.leaves, packet.batch.size = leaves, size
    return specialise(PAIRS, packet, 0, 0)


cdef Routines table = Routines(
    sift, touching, enclosing, tight, tile, tally, measure, spread, focus, count, pairs,
    count_hits, lower_labels, walk_radii,
)
routines = PyCapsule_New(&table, NULL, NULL)
