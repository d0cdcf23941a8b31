"""Joins core points that are in reach of each other into components.

The tree is linked from the leaves up: on each level every node is crossed with its siblings, by a
descent of both. A node remembers when all its cores have become one component. Two such nodes with
one root are skipped, and with different roots stop at the first close pair, so dense regions cost
almost nothing. The components do not depend on the order of the joins.
"""

from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint16_t, uint32_t

from mpi_cluster.kernels.jobs cimport Job, fetch_add
from mpi_cluster.kernels.search cimport LEAVES_PER_TASK, Search, Walk, aim, aim_box
from mpi_cluster.kernels.tile cimport LANES, Node, first_bits, lowest_bit, pop_bit
from mpi_cluster.kernels.tree cimport Tree
from mpi_cluster.kernels.types cimport CORE
from mpi_cluster.kernels.unionfind cimport find, join, load_shared, store_shared, swap_if

import numpy as np

cdef enum:  # a node's unity, if not the position of a core that stands for all its cores
    NO_CORES = -1
    MIXED = -2

cdef enum:
    NOT_CORE = -1  # in `parent`, where component c is written -2 - c once it has been counted
    LONG_CROSSING = 2048  # points in a node

cdef enum Step:
    BOTTOM, CROSS, SETTLE


cdef class Link(Search):
    cdef const Node *nodes
    cdef int32_t *parent
    cdef const uint8_t[::1] kinds
    cdef uint16_t[::1] cores  # by leaf, as masks
    cdef int32_t[::1] unity  # by node
    cdef bint fresh  # whether `parent` is still to be filled
    cdef Step stage
    cdef int32_t level_start

    cdef void link_leaf(self, Walk *walk, int32_t leaf, int32_t anchor) noexcept nogil:
        """Link within a leaf. `anchor` is a core known to reach all of it, or negative."""
        cdef int32_t i, root, begin = self.nodes[leaf].begin
        cdef int32_t *parent = self.parent
        cdef const uint8_t *kinds = &self.kinds[begin]
        cdef uint32_t group, frontier, cores = 0
        cdef bint tight
        for i in range(self.nodes[leaf].size):
            cores |= <uint32_t>(kinds[i] == CORE) << i
            if self.fresh:
                parent[begin + i] = NOT_CORE
        self.cores[leaf], self.unity[leaf] = cores, NO_CORES
        if not cores:
            return
        tight = anchor >= 0 or cores & (cores - 1) == 0 or walk.routines.tight(&walk.probe, leaf, 0)
        if not tight:
            aim(walk, &self.tree.layout, leaf)
            walk.routines.tile(&walk.probe, leaf, cores)
        while cores:
            root = anchor if anchor >= 0 else begin + lowest_bit(cores)
            self.unity[leaf] = root if self.unity[leaf] == NO_CORES else MIXED
            group, frontier = cores if tight else 0, 0 if tight else cores & -cores
            while frontier and group | frontier != cores:
                i = lowest_bit(frontier)
                group |= 1u << i
                frontier = (frontier | walk.probe.masks[i]) & cores & ~group
            group |= frontier
            cores &= ~group
            while group:
                if self.fresh:
                    parent[begin + pop_bit(&group)] = root
                else:
                    join(parent, root, begin + pop_bit(&group))

    cdef inline bint done(self, int32_t a, int32_t b) noexcept nogil:
        """Whether crossing two nodes could join nothing."""
        cdef int32_t first = self.unity[a], second = self.unity[b]
        if first < 0 or second < 0:
            return first == NO_CORES or second == NO_CORES
        return find(self.parent, first) == find(self.parent, second)

    cdef void cross_leaves(self, Walk *walk, int32_t a, int32_t b, uint32_t rows) noexcept nogil:
        cdef int32_t a_begin = self.nodes[a].begin, b_begin = self.nodes[b].begin
        cdef uint32_t found, cores = self.cores[b], joined = 0
        cdef bint a_united = self.unity[a] >= 0, b_united = self.unity[b] >= 0
        cdef int row
        rows = walk.routines.tile(&walk.probe, b, rows)
        while rows:
            row = pop_bit(&rows)
            found = walk.probe.masks[row] & cores & ~joined
            if a_united:
                joined |= found
            while found:
                join(self.parent, a_begin + row, b_begin + pop_bit(&found))
                if b_united:
                    if a_united:
                        return
                    break

    cdef void cross_children(
        self, Walk *walk, int32_t a, int32_t node, uint32_t children, int thread
    ) noexcept nogil:
        """Cross a node with some children of `node`, which is one level higher."""
        cdef int32_t first = self.nodes[node].child
        cdef uint32_t[LANES] rows
        cdef uint32_t candidates
        cdef int child
        aim_box(walk, &self.tree.layout, a)
        candidates, children = walk.routines.near(&walk.probe, node, children), 0
        if self.nodes[a].children:
            while candidates:
                self.cross(walk, a, first + pop_bit(&candidates), thread)
            return
        while candidates:
            child = pop_bit(&candidates)
            children |= <uint32_t>(not self.done(a, first + child)) << child
        if not children:
            return
        aim(walk, &self.tree.layout, a)
        walk.probe.rows = self.cores[a]
        children = walk.routines.sift(&walk.probe, node, children)
        for child in range(LANES):
            rows[child] = walk.probe.masks[child]
        while children:
            child = pop_bit(&children)
            if not self.done(a, first + child):
                self.cross_leaves(walk, a, first + child, rows[child])

    cdef void cross(self, Walk *walk, int32_t a, int32_t b, int thread) noexcept nogil:
        """Join the cores of two inner nodes of one level."""
        cdef uint32_t children
        cdef int32_t child
        if self.done(a, b) or self.nodes[a].size > LONG_CROSSING and self.should_stop(thread):
            return
        aim_box(walk, &self.tree.layout, b)
        children = walk.routines.near(&walk.probe, a, first_bits(LANES))
        while children:
            child = self.nodes[a].child + pop_bit(&children)
            if not self.done(child, b):
                self.cross_children(walk, child, b, first_bits(LANES), thread)

    cdef bint unite(self, int32_t node) noexcept nogil:
        """Find whether the cores of a node that was MIXED are now one component."""
        cdef const Node *below = self.nodes + node
        cdef int32_t child, other, root = NO_CORES
        cdef uint32_t cores
        if not below.children:
            cores = self.cores[node]
            root = find(self.parent, below.begin + pop_bit(&cores))
            while cores:
                if find(self.parent, below.begin + pop_bit(&cores)) != root:
                    return False
        for child in range(below.child, below.child + below.children):
            if self.unity[child] == MIXED and not self.unite(child):
                return False
            if self.unity[child] >= 0:
                other = find(self.parent, self.unity[child])
                if root >= 0 and other != root:
                    return False
                root = other
        self.unity[node] = root
        return True

    cdef void settle(self, int32_t node) noexcept nogil:
        cdef int32_t child
        for child in range(self.nodes[node].child, self.nodes[node].child + self.nodes[node].children):
            if self.unity[child] == MIXED:
                self.unite(child)
        self.unity[node] = MIXED
        self.unite(node)

    cdef void link_bottom(self, Walk *walk, int32_t node, int thread) noexcept nogil:
        """Link the leaves of a node, within each and then between them."""
        cdef int32_t leaf, anchor = NO_CORES, first = self.nodes[node].child
        cdef bint tight = walk.routines.tight(&walk.probe, node, 0)
        for leaf in range(first, first + self.nodes[node].children):
            self.link_leaf(walk, leaf, anchor)
            if tight:
                anchor = max(anchor, self.unity[leaf])
            elif self.cores[leaf] and leaf > first:
                self.cross_children(walk, leaf, node, first_bits(leaf - first), thread)
        self.settle(node)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef Walk *walk = self.walk(thread)
        cdef Py_ssize_t task
        cdef int32_t node, sibling
        for task in range(start, stop):
            if self.stage == BOTTOM:
                self.link_bottom(walk, self.level_start + task, thread)
            elif self.stage == SETTLE:
                self.settle(self.level_start + task)
            else:  # nearest siblings first: they are the likeliest to join
                node = self.level_start + task // LANES
                sibling = node - 1 - task % LANES
                if sibling >= self.nodes[self.nodes[node].above].child:
                    self.cross(walk, node, sibling, thread)

    cdef on_level(self, Step stage, int level):
        cdef Py_ssize_t tasks = self.tree.levels[level + 1] - self.tree.levels[level]
        cdef Py_ssize_t step = LEAVES_PER_TASK // 8 if level == 1 else 1
        self.stage, self.level_start = stage, self.tree.levels[level]
        if stage == CROSS:
            tasks, step = tasks * LANES, max(1, min(tasks // 8, 4 * LANES))
        self.run(tasks, step, self.tree.threads)


cdef enum Task:
    NAME_ROOTS, NAME_CORES, PAINT


cdef class Components(Job):
    """The connected components of the cores, numbered in no particular order."""
    cdef readonly object first_rows  # of each component's cores
    cdef Tree tree
    cdef object codes
    cdef int32_t[::1] parent, firsts
    cdef const int32_t[::1] numbers
    cdef Py_ssize_t count
    cdef Task task

    def __init__(self, Tree tree, double limit, kinds, parent=None):
        """`parent` is a union-find over positions that has cores joined already, or None."""
        cdef Link link = Link()
        link.prepare(tree, limit)
        link.fresh = parent is None
        self.tree = tree
        self.codes = np.empty(len(tree), np.int32) if link.fresh else np.where(
            kinds == CORE, parent, np.int32(NOT_CORE)
        )
        self.parent = self.codes
        link.nodes, link.parent, link.kinds = tree.layout.nodes, &self.parent[0], kinds
        link.cores = np.empty(tree.layout.leaves, np.uint16)
        link.unity = np.empty(tree.layout.root + 1, np.int32)
        link.on_level(BOTTOM, 1)
        for level in range(1, len(tree.levels) - 2):
            link.on_level(CROSS, level)
            link.on_level(SETTLE, level + 1)
        self.sweep(NAME_ROOTS)
        self.firsts = self.first_rows = np.full(self.count, INT32_MAX, np.int32)
        self.sweep(NAME_CORES)

    def at(self, positions):
        """The component at each position, or -1 where there is no core."""
        return -2 - self.codes[positions]

    def paint(self, numbers):
        """Each position's number, from one per component; -1 where there is no core. Call last."""
        self.numbers = np.concatenate([np.array([-1], np.int32), numbers])
        self.sweep(PAINT)
        return self.codes

    cdef sweep(self, Task task):
        self.task = task
        self.run(self.parent.shape[0], LANES * LEAVES_PER_TASK * 8, self.tree.threads)

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int32_t *parent = &self.parent[0]
        cdef const int32_t *numbers
        cdef Py_ssize_t i
        if self.task == NAME_ROOTS:
            self.name_roots(parent, start, stop)
        elif self.task == NAME_CORES:
            self.name_cores(parent, start, stop)
        else:
            numbers = &self.numbers[0]
            for i in range(start, stop):
                parent[i] = numbers[-1 - parent[i]]

    cdef void name_roots(self, int32_t *parent, int32_t start, int32_t stop) noexcept nogil:
        cdef int32_t i, name, roots = 0
        for i in range(start, stop):
            roots += parent[i] == i
        name, i = fetch_add(&self.count, roots), start
        while roots:
            if parent[i] == i:
                parent[i], name, roots = -2 - name, name + 1, roots - 1
            i += 1

    cdef void name_cores(self, int32_t *parent, int32_t start, int32_t stop) noexcept nogil:
        cdef const int32_t *row_at = self.tree.row_at
        cdef int32_t i, code, first
        cdef int32_t *place
        for i in range(start, stop):
            code = parent[i]
            if code == NOT_CORE:
                continue
            while code >= 0:
                code = load_shared(parent + code)
            store_shared(parent + i, code)
            place = &self.firsts[-2 - code]
            first = load_shared(place)
            while row_at[i] < first and not swap_if(place, first, row_at[i]):
                first = load_shared(place)
