"""Joins core points that are in reach of each other, in a union-find over positions.

First each leaf is linked within itself, then with the leaves before it: from the pair cache, or
else by a search. A node remembers when all its cores have become one component. Two such nodes with
one root pass each other by, so dense regions cost almost nothing. Where group after group holds
only duplicates of one point, the first stands for all: the others join it, and hide their cores.

Threads write two things without atomics. In the first pass, `cores` of a group, and `parent` of
its points that no join has reached, are touched only by its own thread. In the second, any
thread may write any node's `unity`, but only with a core of the one component that holds all the
node's cores. Components never split, so every value written stays true, and a stale MIXED only
costs a search.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from mpi_cluster.kernels.points.leaf_batches cimport (
    EAGER, THOROUGH, GroupSearch, Party, meet_at, take_rows
)
from mpi_cluster.kernels.points.pair_cache cimport Hits, PairCache
from mpi_cluster.kernels.points.search cimport aim, repeats_previous
from mpi_cluster.kernels.dbscan.tilted_bounds cimport TiltedBounds
from mpi_cluster.kernels.simd.routines cimport (
    LANES, SLOTS, Batch, Node, Packet, first_bits, lowest_bit, pop_bit
)
from mpi_cluster.kernels.points.tree cimport Tree
from mpi_cluster.kernels.base.types cimport CORE, NOT_CORE, mask_of_kind
from mpi_cluster.kernels.base.unionfind cimport find, join, load_shared

import numpy as np

from mpi_cluster.base.arrays import large_empty

cdef enum:  # a node's unity, if not the position of a core that stands for all its cores
    NO_CORES = -1
    MIXED = -2

cdef int GUESSES = 4  # earlier siblings that one point of a dense leaf tries, before any search
cdef int STUBBORN = 4  # nodes of other components that a group meets before it tries their slabs


cdef class Link(GroupSearch):
    cdef const Node *nodes
    cdef int32_t *parent
    cdef const uint8_t[::1] kinds
    cdef uint16_t[::1] cores  # by leaf, as masks
    cdef int32_t[::1] unity  # by node
    cdef PairCache cache
    cdef TiltedBounds slabs
    cdef bint fresh  # whether `parent` is still to be filled
    cdef bint within_groups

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

    cdef void flood(self, Packet *packet, int32_t leaf, bint known) noexcept nogil:
        """Link within a leaf: by packet.masks if `known`, or else by a packet aimed at it."""
        cdef uint32_t members, frontier, cores = self.cores[leaf]
        cdef int32_t row, root
        while cores:
            root, members, frontier = self.nodes[leaf].begin + lowest_bit(cores), 0, cores & -cores
            self.unity[leaf] = root if self.unity[leaf] == NO_CORES else MIXED
            while frontier and members | frontier != cores:
                row = lowest_bit(frontier)
                members |= 1u << row
                if not known:
                    self.routines.tile(packet, leaf, 1u << row)
                frontier = (frontier | packet.masks[row]) & cores & ~members
            self.gather(leaf, members | frontier, root)
            cores &= ~(members | frontier)

    cdef void flood_from_cache(self, Packet *packet, int32_t leaf) noexcept nogil:
        cdef const uint16_t *own = self.cache.leaves[leaf].own
        cdef int row
        for row in range(LANES):
            packet.masks[row] = own[row]
        self.flood(packet, leaf, True)

    cdef void link_from_cache(self, int32_t leaf, int64_t start) noexcept nogil:
        """With the cores of earlier leaves."""
        cdef const int32_t *positions = &self.cache.positions[0] + start
        cdef const uint16_t *reached = &self.cache.rows[0] + start
        cdef const uint8_t *kinds = &self.kinds[0]
        cdef uint16_t cores = self.cores[leaf]
        cdef int i, count = 0
        cdef Hits hits
        for i in range(self.cache.leaves[leaf].earlier if cores else 0):
            hits.positions[count], hits.rows[count] = positions[i], reached[i] & cores
            count += (reached[i] & cores != 0) & (kinds[positions[i]] == CORE)
        self.join_hits(leaf, hits.positions, hits.rows, count)

    cdef void guess(self, Packet *packet, int32_t leaf, int32_t first) noexcept nogil:
        """In a dense group, a point or two usually join a leaf to its earlier siblings."""
        cdef uint32_t found
        cdef int32_t other, row = lowest_bit(self.cores[leaf])
        for other in range(leaf - 1, max(first, leaf - GUESSES) - 1, -1):
            if self.unity[other] >= 0 and self.root_of(other) != self.root_of(leaf):
                self.routines.tile(packet, other, 1u << row)
                found = packet.masks[row] & self.cores[other]
                if found:
                    join(self.parent, self.unity[leaf], self.unity[other])

    cdef void link_within(self, Party *party, int32_t group) noexcept nogil:
        cdef const Node *node = self.nodes + group
        cdef Packet *packet = &party.points.packet
        cdef int64_t start = self.cache.starts[group - self.queries.leaves]
        cdef int32_t i, leaf, root = NO_CORES
        cdef int32_t *parent = self.parent + node.begin
        cdef bint all_tight = start < 0 and self.routines.tight(packet, group, 1)
        cdef uint32_t cores, tight = self.routines.tight(packet, node.child, first_bits(LANES))
        cdef const uint8_t *kinds = &self.kinds[node.begin]
        if self.fresh:
            for i in range(node.size):
                parent[i] = NOT_CORE
        else:
            for i in range(node.size):
                if (kinds[i] == CORE) == (load_shared(parent + i) == NOT_CORE):
                    parent[i] = node.begin + i if kinds[i] == CORE else NOT_CORE
        for leaf in range(node.child, node.child + node.children):
            cores = mask_of_kind(&self.kinds[self.nodes[leaf].begin], self.nodes[leaf].size, CORE)
            self.cores[leaf], self.unity[leaf] = cores, NO_CORES
            if cores and not self.fresh and self.unite(leaf):
                continue
            if start >= 0:
                self.flood_from_cache(packet, leaf)
            elif cores:
                if root < 0 or not all_tight:
                    root = self.nodes[leaf].begin + lowest_bit(cores)
                    aim(party.points, self.queries, leaf)
                if tight >> (leaf - node.child) & 1:
                    self.gather(leaf, cores, root)
                    self.unity[leaf] = root
                else:
                    self.flood(packet, leaf, False)
                if not all_tight and self.unity[leaf] >= 0:
                    self.guess(packet, leaf, node.child)
        self.unite(group)
        if all_tight and self.unity[group] >= 0 and repeats_previous(self.queries, group):
            self.unity[group] = NO_CORES
            for leaf in range(node.child, node.child + node.children):
                self.cores[leaf], self.unity[leaf] = 0, NO_CORES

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
        if self.unity[group] >= 0 or party.hurried and self.unite(group):
            if self.root_of(group) == root:
                return 0
            meet_at(party, EAGER)  # one pair will do
            party.misses += 1
            if party.misses > STUBBORN and not party.boxes.packet.wraps:
                return 0 if self.slabs.part(group, node) else leaves
            return leaves
        while rest:
            index = pop_bit(&rest)
            leaves &= ~(<uint32_t>(self.root_of(party.first + index) == root) << index)
        return leaves

    cdef inline void join_hits(
        self, int32_t leaf, const int32_t *positions, const uint16_t *hits, int count
    ) noexcept nogil:
        cdef int32_t i, other, root = self.unity[leaf], begin = self.nodes[leaf].begin
        cdef uint32_t rows
        for i in range(count):
            other, rows = positions[i], hits[i]
            if root < 0:
                while rows:
                    other = join(self.parent, other, begin + pop_bit(&rows))
            elif load_shared(self.parent + other) != root:
                root = join(self.parent, root, other)

    cdef bint meet(self, Party *party, int index, int32_t *leaves, int count) noexcept nogil:
        cdef Batch *batch = &party.batch
        cdef int32_t root, other, leaf = party.first + index
        cdef const int32_t *unity = &self.unity[0]
        cdef int32_t[SLOTS] chosen
        cdef int i, size, kept, most = 1 if party.hurried else SLOTS
        cdef bint taken = False
        while count:
            root, kept, size = max(self.root_of(leaf), <int32_t>NO_CORES), 0, 0
            for i in range(count):
                other = leaves[kept] = leaves[i]
                kept += (other < leaf) & (unity[other] != NO_CORES) & (unity[other] != root)
            count = kept
            while count and size < most:
                count -= 1
                other = chosen[size] = leaves[count]  # the latest are the likeliest
                size += root < 0 or self.root_of(other) != root
            if not size:
                break
            if not taken:
                take_rows(self, party, leaf, first_bits(self.nodes[leaf].size))
                party.points.packet.rows, taken = self.cores[leaf], True
            size = self.routines.pairs(&party.points.packet, chosen, size)
            self.join_hits(leaf, batch.positions, batch.hits, size)
            if root < 0:
                self.unite(leaf)
            most = min(2 * most, <int>SLOTS)
        return True

    cdef void search(self, Party *party, int32_t group) noexcept nogil:
        cdef int64_t start = self.cache.starts[group - self.queries.leaves]
        cdef int32_t leaf, full = 0, count = self.nodes[group].children
        cdef uint32_t leaves = 0
        if self.within_groups:
            self.link_within(party, group)
        elif start >= 0:
            for leaf in range(party.first, party.first + count):
                self.link_from_cache(leaf, start)
                start += self.cache.leaves[leaf].total
        elif self.unity[group] != NO_CORES:
            for leaf in range(party.first, party.first + count):
                leaves |= <uint32_t>(self.cores[leaf] != 0) << (leaf - party.first)
                full += self.cores[leaf] == first_bits(self.nodes[leaf].size)
            self.explore(party, group, leaves, EAGER if 2 * full > count else THOROUGH)
        elif self.kinds[self.nodes[group].begin] == CORE:  # hidden
            join(self.parent, self.nodes[group].begin - 1, self.nodes[group].begin)


def link(Tree tree, double limit, kinds, PairCache cache, joined=None):
    """The union-find's parents, with NOT_CORE for other points.

    It starts from `joined`, if given, and overwrites it. A core that is NOT_CORE there is alone.
    """
    cdef Link job = Link()
    job.fresh = joined is None
    parents = large_empty(len(tree), np.int32) if job.fresh else joined
    cdef int32_t[::1] parent = parents
    job.nodes, job.parent, job.kinds, job.cache = tree.view.nodes, &parent[0], kinds, cache
    job.slabs = TiltedBounds(tree, limit)
    job.cores = np.empty(tree.view.leaves, np.uint16)
    job.unity = np.full(tree.view.root + 1, MIXED, np.int32)
    job.prepare_groups(tree, tree, limit, &job.cores[0])
    for job.within_groups in (True, False):
        job.search_groups(tree)
    return parents
