"""The edges of a minimum spanning tree under mutual reachability. Arrays are by position.

*Climbing* joins each point to any other whose distance and core distance are both within its own
core distance. No edge of that point is lighter, and what the climbs connect is a *basin*. Then each
round of Borůvka's algorithm finds every component's lightest edge to another. A point searches only
while its proven `bound` is under its component's lightest so far, and passes over nodes that are
all of its own component, or whose least core distance is too great.

Threads read a component's radius without its lock. It only shrinks, so a stale one still holds.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint32_t

from mpi_cluster.kernels.base.unionfind cimport join, swap_if
from mpi_cluster.kernels.points.search cimport (
    Search, Walk, aim, aim_at_rows, just_over, repeats_previous, set_reach
)
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.simd.routines cimport (
    CLIMB, LANES, LIGHTEST, Goal, Node, Radii, first_bits, pop_bit
)

import numpy as np

from mpi_cluster.base.arrays import large_empty
from mpi_cluster.kernels.base.labels import look_up

cdef enum Task:
    FIND_FLOORS, CLIMBING, FIND_LABELS, SEARCHING, SEARCHING_SINGLY

cdef enum:
    SEVERAL = -1  # as a node's label


cdef class EdgeSearch(Search):
    cdef Task task
    cdef const double[::1] cores
    cdef double[::1] node_floors, own_bounds
    cdef int32_t[::1] parent, padded_labels, node_labels
    cdef readonly object labels  # each point's component
    # Of the search that is running:
    cdef Tree queries
    cdef double[::1] bounds, radii
    cdef const int32_t[::1] query_labels
    cdef int32_t[:, ::1] found  # by label: the query, the point that it found, and a lock

    def __init__(self, Tree tree, cores):
        """`cores` are reduced, with LANES values to spare as `k_distances` leaves them."""
        self.prepare(tree, INFINITY)
        self.cores, self.own_bounds = cores, large_empty(len(tree), np.float64)
        self.node_floors = np.full(tree.view.root + LANES, INFINITY)
        self.node_labels = np.zeros(tree.view.root + LANES, np.int32)
        self.run_task(FIND_FLOORS, tree, 512)
        cdef const Node *nodes = tree.view.nodes
        cdef int32_t node, above
        for node in range(tree.view.root):
            above = nodes[node].above
            self.node_floors[above] = min(self.node_floors[above], self.node_floors[node])

    def climb(self):
        """A union-find's parents, in which each basin is one set."""
        self.parent = parents = np.arange(len(self.tree), dtype=np.int32)
        self.run_task(CLIMBING, self.tree, 128)
        self.parent = None
        return parents

    def label(self, basins, components):
        """Put each point in its basin's component."""
        cdef const Node *nodes = self.tree.view.nodes
        cdef int32_t node, child, label
        if self.labels is None:
            self.padded_labels = padded = large_empty(len(basins) + LANES, np.int32)
            self.labels = padded[:len(basins)]
        look_up(basins, components, 0, self.tree.threads, self.labels)
        self.run_task(FIND_LABELS, self.tree, 2048)
        for node in range(self.tree.view.leaves, self.tree.view.root + 1):
            label = self.node_labels[nodes[node].child]
            for child in range(nodes[node].child, nodes[node].child + nodes[node].children):
                label = label if self.node_labels[child] == label else SEVERAL
            self.node_labels[node] = label

    def lightest(self, radii):
        """Lower each component's radius to its lightest edge, if less. Gives the ends, or -1."""
        return self.lightest_from(self.tree, self.own_bounds, self.labels, radii)

    def lightest_from(self, Tree queries, cores, labels, radii):
        """The same from other points, whose `cores` it overwrites. Their labels may be new ones."""
        found = np.full((len(radii), 3), -1, np.int32)
        self.bounds, self.query_labels, self.radii, self.found = cores, labels, radii, found
        self.run_task(SEARCHING, queries, 128)
        return found[:, 0], found[:, 1]

    def lightest_of_each(self, Tree queries, labels, radii):
        """Replace each query's own radius by its lightest edge under that, or by infinity."""
        self.bounds, self.query_labels = radii, labels
        self.run_task(SEARCHING_SINGLY, queries, 16)

    cdef run_task(self, Task task, Tree queries, int leaves):
        self.task, self.queries = task, queries
        if task in (CLIMBING, SEARCHING) and queries.view.dims >= 8:
            leaves = 4
        self.run(queries.view.leaves, leaves, self.tree.threads)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Radii radii
        cdef Py_ssize_t leaf
        radii.floors, radii.node_floors = &self.cores[0], &self.node_floors[0]
        for leaf in range(start, stop):
            if self.task == SEARCHING:
                self.search(self.walk(thread), &radii, leaf)
            elif self.task == SEARCHING_SINGLY:
                self.search_singly(self.walk(thread), &radii, leaf)
            elif self.task == FIND_LABELS:
                self.find_label(leaf)
            elif self.task == CLIMBING:
                self.climb_from(self.walk(thread), &radii, leaf)
            else:
                self.find_floor(leaf)

    cdef inline void find_floor(self, int32_t leaf) noexcept nogil:
        cdef Node node = self.tree.view.nodes[leaf]
        cdef const double *cores = &self.cores[node.begin]
        cdef double *bounds = &self.own_bounds[node.begin]
        cdef double floor = INFINITY
        cdef int i
        for i in range(node.size):
            bounds[i], floor = cores[i], floor if floor < cores[i] else cores[i]
        self.node_floors[leaf] = floor

    cdef inline void find_label(self, int32_t leaf) noexcept nogil:
        cdef Node node = self.tree.view.nodes[leaf]
        cdef const int32_t *labels = &self.padded_labels[node.begin]
        cdef int32_t i, different = 0
        for i in range(LANES):
            different |= (labels[i] ^ labels[0]) & -<int32_t>(i < node.size)
        self.node_labels[leaf] = SEVERAL if different else labels[0]

    cdef inline void set_off(
        self, Goal goal, Walk *walk, Radii *radii, int32_t leaf, uint32_t rows
    ) noexcept nogil:
        cdef double widest = 0
        cdef int row
        if self.tree.view.periods:
            for row in range(LANES):
                widest = max(widest, radii.radius[row])
            set_reach(walk, widest)
        aim(walk, &self.queries.view, leaf)
        if rows != walk.packet.rows:
            aim_at_rows(walk, rows)
        radii.start = leaf if self.queries is self.tree else self.tree.view.root
        walk.routines.walk_radii(goal, &walk.packet, radii)

    cdef inline void climb_from(self, Walk *walk, Radii *radii, int32_t leaf) noexcept nogil:
        cdef Node node = self.tree.view.nodes[leaf]
        cdef const double *cores = &self.cores[0] + node.begin
        cdef uint32_t climbed
        cdef int row
        for row in range(LANES):
            radii.floor[row] = cores[row]
            radii.radius[row] = just_over(cores[row]) if row < node.size else -1
        self.set_off(CLIMB, walk, radii, leaf, first_bits(node.size))
        climbed = first_bits(node.size) & ~walk.packet.rows
        while climbed:
            row = pop_bit(&climbed)
            join(&self.parent[0], node.begin + row, radii.target[row])

    cdef inline void search(self, Walk *walk, Radii *radii, int32_t leaf) noexcept nogil:
        cdef Node node = self.queries.view.nodes[leaf]
        cdef const int32_t *labels = &self.query_labels[node.begin]
        cdef const double *lightest = &self.radii[0]
        cdef double *bounds = &self.bounds[node.begin]
        cdef uint32_t rest, rows = 0
        cdef int row
        if self.queries is self.tree and self.node_labels[leaf] != SEVERAL:
            if self.node_floors[leaf] >= lightest[labels[0]]:
                return
        for row in range(node.size):
            rows |= <uint32_t>(bounds[row] < lightest[labels[row]]) << row
        if rows and repeats_previous(&self.queries.view, leaf):  # a duplicate searches for them
            for row in range(node.size):
                rows &= ~(<uint32_t>(labels[row] == self.query_labels[node.begin - 1]) << row)
        if not rows:
            return
        for row in range(LANES):
            radii.radius[row], radii.floor[row], radii.label[row] = -1, 0, 0
        rest = rows
        while rest:
            row = pop_bit(&rest)
            radii.radius[row], radii.floor[row] = lightest[labels[row]], bounds[row]
            radii.label[row], radii.weight[row] = labels[row], INFINITY
        radii.labels, radii.node_labels = &self.padded_labels[0], &self.node_labels[0]
        self.set_off(LIGHTEST, walk, radii, leaf, rows)
        while rows:
            row = pop_bit(&rows)
            bounds[row] = max(bounds[row], radii.radius[row])
            if radii.weight[row] < lightest[labels[row]]:
                self.offer(labels[row], radii.weight[row], node.begin + row, radii.target[row])

    cdef inline void search_singly(self, Walk *walk, Radii *radii, int32_t leaf) noexcept nogil:
        """One row at a time, since rows of one label would share their radius."""
        cdef Node node = self.queries.view.nodes[leaf]
        cdef int row
        radii.labels, radii.node_labels = &self.padded_labels[0], &self.node_labels[0]
        for row in range(LANES):
            radii.radius[row], radii.floor[row], radii.label[row] = -1, 0, 0
        for row in range(node.size):
            radii.radius[row], radii.weight[row] = self.bounds[node.begin + row], INFINITY
            radii.label[row] = self.query_labels[node.begin + row]
            self.set_off(LIGHTEST, walk, radii, leaf, 1u << row)
            self.bounds[node.begin + row], radii.radius[row] = radii.weight[row], -1

    cdef inline void offer(
        self, int32_t label, double weight, int32_t query, int32_t target
    ) noexcept nogil:
        cdef int32_t *found = &self.found[label, 0]
        while not swap_if(found + 2, -1, 0):
            pass
        if weight < self.radii[label]:
            self.radii[label], found[0], found[1] = weight + 0.0, query, target  # never -0.0
        swap_if(found + 2, 0, -1)


def under_radius(const double[::1] floors, const int32_t[::1] labels, const double[::1] radii):
    """Whether each floor is under the radius of its label."""
    cdef Py_ssize_t at
    cdef uint8_t[::1] under = np.empty(floors.shape[0], np.uint8)
    with nogil:
        for at in range(floors.shape[0]):
            under[at] = floors[at] < radii[labels[at]]
    return np.asarray(under).view(np.bool_)
