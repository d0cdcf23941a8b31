"""Joins core points that are in reach of each other into components.

First each leaf is linked within itself, then with the leaves before it. A node remembers when all
its cores have become one component. Two such nodes with one root pass each other by, so dense
regions cost almost nothing. The components do not depend on the order of the joins.
"""

from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint16_t, uint32_t

from mpi_cluster.kernels.groups cimport GroupSearch, Party, take_rows
from mpi_cluster.kernels.jobs cimport Job, fetch_add
from mpi_cluster.kernels.tile cimport (
    LANES, LISTED, SLOTS, Batch, Node, first_bits, lowest_bit, pop_bit
)
from mpi_cluster.kernels.tree cimport Tree
from mpi_cluster.kernels.types cimport CORE, mask_of_kind
from mpi_cluster.kernels.unionfind cimport find, join, load_shared, store_shared, swap_if

import numpy as np

cdef enum:  # a node's unity, if not the position of a core that stands for all its cores
    NO_CORES = -1
    MIXED = -2

cdef enum:
    NOT_CORE = -1  # in `parent`, where component c is written -2 - c once it has been counted


cdef class Link(GroupSearch):
    cdef const Node *nodes
    cdef int32_t *parent
    cdef const uint8_t[::1] kinds
    cdef uint16_t[::1] cores  # by leaf, as masks
    cdef int32_t[::1] unity  # by node
    cdef bint fresh  # whether `parent` is still to be filled
    cdef bint within_leaves

    cdef inline void gather(self, int32_t leaf, uint32_t members, int32_t root) noexcept nogil:
        """Join some of a leaf's cores to a core that is no later than any of them."""
        cdef int32_t i, begin = self.nodes[leaf].begin
        cdef int32_t *parent = self.parent + begin
        if not self.fresh:
            while members:
                join(self.parent, root, begin + pop_bit(&members))
        elif members == first_bits(self.nodes[leaf].size):
            for i in range(self.nodes[leaf].size):
                parent[i] = root
        else:
            while members:
                parent[pop_bit(&members)] = root

    cdef void link_leaf(self, Party *party, int32_t leaf) noexcept nogil:
        cdef Batch *batch = &party.batch
        cdef int32_t i, root, begin = self.nodes[leaf].begin
        cdef uint32_t[LANES] reached
        cdef uint32_t members, frontier, cores = self.cores[leaf]
        take_rows(self, party, leaf, first_bits(self.nodes[leaf].size))
        for i in range(self.routines.pairs(&party.points.probe, &leaf, 1)):
            reached[batch.positions[i] - begin] = batch.hits[i]
        while cores:
            root, members, frontier = begin + lowest_bit(cores), 0, cores & -cores
            self.unity[leaf] = root if self.unity[leaf] == NO_CORES else MIXED
            while frontier and members | frontier != cores:
                i = lowest_bit(frontier)
                members |= 1u << i
                frontier = (frontier | reached[i]) & cores & ~members
            self.gather(leaf, members | frontier, root)
            cores &= ~(members | frontier)

    cdef void link_leaves(self, Party *party, int32_t group) noexcept nogil:
        """Link within each leaf of a group, and within the group if all of it is in reach."""
        cdef const Node *node = self.nodes + group
        cdef int32_t i, leaf, root = NO_CORES
        cdef int32_t *parent = self.parent + node.begin
        cdef bint all_tight = self.routines.tight(&party.points.probe, group, 1)
        cdef uint32_t cores, tight = self.routines.tight(&party.points.probe, node.child, -1)
        if self.fresh:
            for i in range(node.size):
                parent[i] = NOT_CORE
        self.unity[group] = NO_CORES
        for leaf in range(node.child, node.child + node.children):
            cores = mask_of_kind(&self.kinds[self.nodes[leaf].begin], self.nodes[leaf].size, CORE)
            self.cores[leaf], self.unity[leaf] = cores, NO_CORES
            if not cores:
                continue
            if tight >> (leaf - node.child) & 1 or cores & (cores - 1) == 0:
                if root < 0 or not all_tight:
                    root = self.nodes[leaf].begin + lowest_bit(cores)
                self.gather(leaf, cores, root)
                self.unity[leaf] = root
            else:
                self.link_leaf(party, leaf)
            self.unity[group] = root if all_tight else MIXED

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

    cdef inline int32_t root_of(self, int32_t node) noexcept nogil:
        """The root of all the node's cores, or else its unity."""
        cdef int32_t root = self.unity[node]
        if root >= 0 and load_shared(self.parent + root) != root:
            root = self.unity[node] = find(self.parent, root)
        return root

    cdef uint32_t interested(self, Party *party, int32_t node, uint32_t leaves) noexcept nogil:
        cdef int32_t root, group = self.nodes[party.first].above
        cdef uint32_t rest = leaves
        cdef int index
        if node == group:
            return 0 if self.unity[group] >= 0 else leaves & ~1u
        if self.nodes[node].begin > self.nodes[group].begin:
            return 0
        if self.unity[node] == MIXED and not self.unite(node):
            return leaves
        root = self.root_of(node)
        if root == NO_CORES:
            return 0
        if self.unity[group] >= 0 or party.patience < LISTED and self.unite(group):
            party.patience = 1  # one pair will do
            return 0 if self.root_of(group) == root else leaves
        while rest:
            index = pop_bit(&rest)
            leaves &= ~(<uint32_t>(self.root_of(party.first + index) == root) << index)
        return leaves

    cdef bint meet(self, Party *party, int index, int32_t *leaves, int count) noexcept nogil:
        cdef Batch *batch = &party.batch
        cdef int32_t root, other, leaf = party.first + index, begin = self.nodes[leaf].begin
        cdef const int32_t *unity = &self.unity[0]
        cdef int32_t[SLOTS] chosen
        cdef uint32_t rows
        cdef int i, size, kept, most = 1 if party.patience < LISTED else SLOTS
        cdef bint taken = False
        while count:
            root, kept, size = self.root_of(leaf), 0, 0
            for i in range(count):
                other = leaves[kept] = leaves[i]
                kept += (other < leaf) & (unity[other] != NO_CORES) & ((unity[other] != root) | (root < 0))
            count = kept
            while count and size < most:
                count -= 1
                other = chosen[size] = leaves[count]  # the latest are the likeliest
                size += root < 0 or self.root_of(other) != root
            if not size:
                break
            if not taken:
                take_rows(self, party, leaf, first_bits(self.nodes[leaf].size))
                party.points.probe.rows, taken = self.cores[leaf], True
            for i in range(self.routines.pairs(&party.points.probe, chosen, size)):
                other, rows = batch.positions[i], batch.hits[i]
                if root >= 0:
                    if load_shared(self.parent + other) != root:
                        root = join(self.parent, root, other)
                else:
                    while rows:
                        other = join(self.parent, other, begin + pop_bit(&rows))
            if root < 0:
                self.unite(leaf)
            most = min(2 * most, <int>SLOTS)
        return True

    cdef void search(self, Party *party, int32_t group) noexcept nogil:
        cdef uint32_t leaves = 0
        cdef int index, full = 0, count = self.nodes[group].children
        if self.within_leaves:
            self.link_leaves(party, group)
        elif self.unity[group] != NO_CORES:
            for index in range(count):
                leaves |= <uint32_t>(self.cores[party.first + index] != 0) << index
                full += self.cores[party.first + index] == first_bits(self.nodes[party.first + index].size)
            party.patience = 1 if 2 * full > count else LISTED
            self.explore(party, group, leaves)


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
        link.fresh = parent is None
        self.tree = tree
        self.codes = np.empty(len(tree), np.int32) if link.fresh else np.where(
            kinds == CORE, parent, np.int32(NOT_CORE)
        )
        self.parent = self.codes
        link.nodes, link.parent, link.kinds = tree.layout.nodes, &self.parent[0], kinds
        link.cores = np.empty(tree.layout.leaves, np.uint16)
        link.unity = np.full(tree.layout.root + 1, MIXED, np.int32)
        link.prepare_groups(tree, tree, limit, &link.cores[0])
        for link.within_leaves in (True, False):
            link.search_groups(tree)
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
        self.run(self.parent.shape[0], 1 << 14, self.tree.threads)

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
