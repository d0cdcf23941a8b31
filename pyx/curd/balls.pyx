"""What CURD does with the points in the ball around each centre: add them up, or mark them.

Centres walk the points' tree 16 at a time. A node that lies wholly in a ball is taken at once, by
the sums kept for it or as one run of positions, so only the leaves on a ball's rim meet the tile.
A scan therefore costs far less than a visit to each point.

Sums are of fixed-point coordinates, so their order does not matter. They may wrap round: only
their difference from the centre is used, and that is small however far out the ball lies.

Balls overlap, so two threads may mark or paint one point at once. Both then write the same value.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.points.search cimport (
    Pending, Search, Walk, advance, aim, aim_at_rows, descend, is_leaf, set_out
)
from mpi_cluster.kernels.simd.routines cimport (
    LANES, TreeView, Node, first_bits, pop_bit, prefetch_leaf
)
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.base.types cimport real

import numpy as np

cdef enum:
    BACKLOG = 32  # rim leaves that wait while their points come from memory

cdef enum:
    KEPT = 1
    OPEN = 2

cdef uint32_t WHOLE = 0  # in place of a mask of a leaf's points: all of the node
cdef double FARTHEST = 2.0 ** 62  # in quanta


cdef inline uint64_t fixed(double value, double origin, double per_unit) noexcept nogil:
    cdef double quanta = (value - origin) * per_unit
    quanta = quanta if quanta < FARTHEST else FARTHEST
    return <int64_t>(quanta if quanta > -FARTHEST else -FARTHEST)


cdef inline void add_columns(
    const real *values, const Node *leaf, uint32_t chosen, Py_ssize_t dims,
    const double *origin, double per_unit, uint64_t sign, uint64_t *sums,
) noexcept nogil:
    cdef const real *point
    cdef Py_ssize_t axis, size = leaf.size
    while chosen:
        point = values + leaf.begin * dims + pop_bit(&chosen)
        for axis in range(dims):
            sums[axis] += sign * fixed(point[axis * size], origin[axis], per_unit)


@cython.final
cdef class Sums(Job):
    """A tree, and for each node the sums of its points' coordinates in quanta from an origin."""
    cdef Tree tree
    cdef const double[::1] origin
    cdef double per_unit
    cdef uint64_t[:, ::1] of_node

    def __init__(self, Tree tree, origin, double quantum):
        cdef Py_ssize_t node, axis
        self.tree, self.origin, self.per_unit = tree, origin, 1 / quantum
        self.of_node = np.zeros((tree.view.root + 1, tree.view.dims), np.uint64)
        self.run(tree.view.leaves, 1024, tree.threads)
        for node in range(tree.view.root):
            for axis in range(tree.view.dims):
                self.of_node[tree.view.nodes[node].above, axis] += self.of_node[node, axis]

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Py_ssize_t leaf
        for leaf in range(start, stop):
            self.add_points(
                leaf, first_bits(self.tree.view.nodes[leaf].size), 1, &self.of_node[leaf, 0]
            )

    cdef void add_points(
        self, int32_t leaf, uint32_t chosen, int64_t sign, uint64_t *sums
    ) noexcept nogil:
        cdef const TreeView *tree = &self.tree.view
        cdef const Node *node = tree.nodes + leaf
        cdef const double *origin = &self.origin[0]
        cdef double scale = self.per_unit
        if tree.single:
            add_columns(<float *>tree.values, node, chosen, tree.dims, origin, scale, sign, sums)
        else:
            add_columns(<double *>tree.values, node, chosen, tree.dims, origin, scale, sign, sums)

    cdef void add_node(self, int32_t node, uint64_t *sums) noexcept nogil:
        cdef const uint64_t *of_node = &self.of_node[node, 0]
        cdef Py_ssize_t axis, dims = self.tree.view.dims
        for axis in range(dims):
            sums[axis] += of_node[axis]


cdef class Balls(Search):
    """Calls `take` for all that is in each centre's ball. One thread has each centre."""
    cdef Tree centres

    cdef void take(self, int32_t centre, int32_t node, uint32_t chosen) noexcept nogil:
        pass

    cdef int visit_all(self, Tree tree, Tree centres, double limit) except -1:
        self.prepare(tree, limit)
        self.centres = centres
        return self.run(centres.view.leaves, 1, tree.threads)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef const TreeView *centres = &self.centres.view
        cdef Py_ssize_t leaf
        for leaf in range(start, stop):
            aim(self.walk(thread), centres, leaf)
            self.visit(self.walk(thread), self.centres.row_at + centres.nodes[leaf].begin)

    cdef void visit(self, Walk *walk, const int32_t *centre_of) noexcept nogil:
        cdef uint32_t inside, rim, everyone = walk.packet.rows
        cdef Pending backlog[BACKLOG]
        cdef Py_ssize_t i, leaves = 0
        set_out(walk, walk.packet.tree.root)
        while advance(walk):
            inside = walk.routines.enclosing(&walk.packet, walk.node, walk.rows)
            rim = walk.rows & ~inside
            while inside:
                self.take(centre_of[pop_bit(&inside)], walk.node, WHOLE)
            if rim and is_leaf(walk):
                prefetch_leaf(walk.packet.tree, walk.node)
                if leaves >= BACKLOG:
                    self.take_rim(walk, centre_of, backlog[leaves % BACKLOG])
                backlog[leaves % BACKLOG], leaves = Pending(walk.node, rim), leaves + 1
            elif rim:
                walk.packet.rows = rim
                descend(walk)
                walk.packet.rows = everyone
        for i in range(min(leaves, BACKLOG)):
            self.take_rim(walk, centre_of, backlog[i])

    cdef void take_rim(self, Walk *walk, const int32_t *centre_of, Pending leaf) noexcept nogil:
        cdef uint32_t rows = walk.routines.tile(&walk.packet, leaf.node, leaf.rows)
        cdef int row
        while rows:
            row = pop_bit(&rows)
            self.take(centre_of[row], leaf.node, walk.packet.masks[row])


cdef class AddUp(Balls):
    cdef Sums sums
    cdef uint64_t[:, ::1] totals  # by centre: the sums, then the count
    cdef uint8_t[::1] covered  # by position

    cdef void take(self, int32_t centre, int32_t node, uint32_t chosen) noexcept nogil:
        cdef Py_ssize_t count = 0
        cdef Node points = self.tree.view.nodes[node]
        cdef uint64_t *totals = &self.totals[centre, 0]
        cdef uint8_t *covered = &self.covered[points.begin]
        cdef uint32_t rest = chosen
        if chosen == WHOLE:
            self.sums.add_node(node, totals)
            memset(covered, 1, points.size)
            count = points.size
        else:
            while rest:
                covered[pop_bit(&rest)] = 1
                count += 1
            if 2 * count > points.size:  # fewer to take away than to add
                self.sums.add_node(node, totals)
                self.sums.add_points(node, first_bits(points.size) & ~chosen, -1, totals)
            else:
                self.sums.add_points(node, chosen, 1, totals)
        totals[self.tree.view.dims] += count


def tally(Sums sums, Tree centres, const double[:, ::1] places, double limit, covered):
    """By centre, the sums of its ball's offsets from it, in quanta, and then their number.

    `places` are the points of `centres`. Sets `covered`, by position, for all that is in a ball.
    """
    cdef AddUp job = AddUp()
    cdef Py_ssize_t centre, axis, dims = places.shape[1]
    totals = np.zeros((len(places), dims + 1), np.uint64)
    job.sums, job.totals, job.covered = sums, totals, covered.view(np.uint8)
    job.visit_all(sums.tree, centres, limit)
    for centre in range(places.shape[0]):
        for axis in range(dims):
            job.totals[centre, axis] -= job.totals[centre, dims] * fixed(
                places[centre, axis], sums.origin[axis], sums.per_unit
            )
    return totals.view(np.int64)


cdef class Paint(Balls):
    cdef const int32_t[::1] colours  # by centre
    cdef int32_t[::1] painted  # by position

    cdef void take(self, int32_t centre, int32_t node, uint32_t chosen) noexcept nogil:
        cdef Node points = self.tree.view.nodes[node]
        cdef int32_t *painted = &self.painted[points.begin]
        cdef int32_t i, colour = self.colours[centre]
        if chosen == WHOLE:
            for i in range(points.size):
                painted[i] = colour
        while chosen:
            painted[pop_bit(&chosen)] = colour


def paint(Tree tree, Tree centres, colours, double limit):
    """By position, the colour of the balls that hold each point, which must agree; or -1."""
    cdef Paint job = Paint()
    painted = np.full(len(tree), -1, np.int32)
    job.colours, job.painted = colours, painted
    job.visit_all(tree, centres, limit)
    return painted


cdef class Greedy(Balls):
    cdef const double[:, ::1] points
    cdef const int32_t[::1] position_of
    cdef const uint8_t[::1] foreign
    cdef uint8_t[::1] verdicts  # by row
    cdef uint8_t[::1] marks  # by position: the verdicts of the balls that hold each point

    cdef void take(self, int32_t centre, int32_t node, uint32_t chosen) noexcept nogil:
        cdef Node points = self.tree.view.nodes[node]
        cdef uint8_t *marks = &self.marks[points.begin]
        cdef uint8_t verdict = self.verdicts[centre]
        cdef int32_t i
        if chosen == WHOLE:
            for i in range(points.size):
                marks[i] |= verdict
        while chosen:
            marks[pop_bit(&chosen)] |= verdict

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Walk *walk = self.walk(thread)
        cdef Py_ssize_t axis
        cdef int32_t row
        cdef uint8_t marks
        for row in range(start, stop):
            marks = self.marks[self.position_of[row]]
            if not marks & KEPT:
                self.verdicts[row] = OPEN if marks or self.foreign[row] else KEPT
                for axis in range(self.points.shape[1]):
                    walk.packet.lanes[axis * LANES] = self.points[row, axis]
                aim_at_rows(walk, 1)
                self.visit(walk, &row)


def spaced_rows(Tree tree, points, foreign, double limit):
    """Go through the tree's float64 `points` in order, keeping those in no kept one's ball.

    Also gives those left open: the `foreign`, which another rank decides, and any in the ball of an
    open one.
    """
    cdef Greedy job = Greedy()
    position_of, verdicts = np.empty(len(tree), np.int32), np.zeros(len(tree), np.uint8)
    position_of[tree.rows] = np.arange(len(tree))
    job.points, job.position_of, job.foreign = points, position_of, foreign.view(np.uint8)
    job.verdicts, job.marks = verdicts, np.zeros(len(tree), np.uint8)
    job.prepare(tree, limit)
    job.run(len(tree), 256, 1)
    return verdicts == KEPT, verdicts == OPEN
