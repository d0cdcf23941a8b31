"""The order in which edges join vertices as the level rises, and that tree condensed by mass.

An *item* is a mass that exists from some level up, in the component of some vertex: a point, in its
basin from its core distance up. So the tree has nodes only for vertices and their merges, and the
work for each item, which threads share, is to find its node. Each merge continues the *path* of its
larger side. An item therefore crosses few paths, and finds its place on the last by bisection.

Merges at one level are one merge: an item goes to the highest, and the others only pass on their
children. A thread writes only its own items, and its own table of masses.
"""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t, uint8_t

from mpi_cluster.kernels.base.jobs cimport Job
from mpi_cluster.kernels.base.types cimport prefetch
from mpi_cluster.kernels.base.unionfind cimport find, join

import numpy as np

from mpi_cluster.base.arrays import large_empty

cdef enum:
    PIECE = 1 << 14
    AHEAD = 16

cdef struct Path:  # starts at the vertex of its number
    double ends_at  # the level at which it joins another; NaN for the last
    int32_t into, first, steps
    int32_t vertices, top  # while it grows

cdef struct Fate:  # of a node's items
    double floor  # they cannot leave their cluster under this level
    int32_t cluster
    bint at_tip  # whether no smaller node of the cluster is big

PATH = np.dtype("f8, i4, i4, i4, i4, i4", align=True)
FATE = np.dtype("f8, i4, i4")


cdef class MergeTree(Job):
    cdef Py_ssize_t count  # of vertices; the merges follow them, in rising order
    cdef int32_t[::1] parent, step_nodes
    cdef double[::1] level, step_levels
    cdef Path[::1] paths
    cdef Fate[::1] fates
    cdef int threads
    # Of the items that the threads are on:
    cdef bint locating, weighted
    cdef const int32_t[::1] vertices
    cdef const double[::1] levels
    cdef const int64_t[::1] masses
    cdef int32_t[::1] nodes
    cdef double[::1] exits
    cdef uint8_t[::1] tips
    cdef int64_t[:, ::1] node_masses  # by thread

    def __init__(self, Py_ssize_t count, ends, levels, int threads):
        """At least one vertex. Edges may form cycles. What they leave apart joins at infinity."""
        order = np.argsort(levels)
        cdef const int64_t[:, ::1] pairs = ends.take(order, axis=0)
        cdef const double[::1] heights = levels.take(order)
        cdef int32_t[::1] sets = np.arange(count, dtype=np.int32), path_of = np.array(sets)
        cdef int32_t[::1] owner = np.empty(2 * count - 1, np.int32)  # each node's path
        cdef Py_ssize_t i, edges = pairs.shape[0], placed = 0
        cdef int32_t a, b, large, small, node = count
        cdef Path *path
        self.count, self.threads = count, threads
        self.parent, self.level = np.full(2 * count - 1, -1, np.int32), np.full(2 * count - 1, -1.0)
        self.paths = np.empty(count, PATH)
        self.step_nodes, self.step_levels = np.empty_like(owner), np.empty(2 * count - 1)
        with nogil:
            for i in range(count):
                self.paths[i], owner[i] = Path(NAN, -1, 0, 1, 1, i), i
            for i in range(edges + count):
                if i + AHEAD < edges:
                    prefetch(&sets[pairs[i + AHEAD, 0]])
                    prefetch(&sets[pairs[i + AHEAD, 1]])
                if node == 2 * count - 1:
                    break
                a = find(&sets[0], pairs[i, 0] if i < edges else 0)
                b = find(&sets[0], pairs[i, 1] if i < edges else i - edges)
                if a == b:
                    continue
                large, small = path_of[a], path_of[b]
                if self.paths[large].vertices < self.paths[small].vertices:
                    large, small = small, large
                path = &self.paths[large]
                self.level[node] = heights[i] if i < edges else INFINITY
                self.parent[path.top] = self.parent[self.paths[small].top] = node
                self.paths[small].ends_at, self.paths[small].into = self.level[node], large
                path.top, path.steps = node, path.steps + 1
                path.vertices += self.paths[small].vertices
                path_of[join(&sets[0], a, b)] = owner[node] = large
                node += 1
            for i in range(count):
                self.paths[i].first = sets[i] = placed
                placed += self.paths[i].steps
            for i in range(2 * count - 1):
                self.step_nodes[sets[owner[i]]], self.step_levels[sets[owner[i]]] = i, self.level[i]
                sets[owner[i]] += 1

    def locate(self, vertices, levels, masses, out=None):
        """Each item's node, and the mass of each node's items. A negative vertex is passed on.

        `out` may be `vertices` itself.
        """
        nodes = large_empty(len(vertices), np.int32) if out is None else out
        size = 2 * self.count - 1
        threads = max(1, min(self.threads, len(vertices) // size))  # no more sums than items
        self.vertices, self.levels, self.masses, self.nodes = vertices, levels, masses, nodes
        self.node_masses = sums = np.zeros((threads, size + 16), np.int64)
        self.locating, self.weighted = True, masses is not None
        self.run(len(vertices), PIECE, threads)
        self.vertices = self.node_masses = None
        return nodes, sums[:, :size].sum(axis=0)

    def condense(self, masses, int64_t least, pinned):
        """The clusters, parents first: parent, birth level, mass, and whether a pin is below.

        A node is big if it has the `least` mass below it, or a `pinned` vertex. A cluster is a
        chain of big nodes, up from one that has no big child or several. `masses` is overwritten.
        """
        cdef Py_ssize_t node, above, root = 2 * self.count - 2, clusters = 1
        cdef int64_t[::1] mass = masses
        cdef int32_t[::1] big_children = np.zeros(root + 1, np.int32)
        cdef int32_t[::1] tops = np.empty(root + 1, np.int32)
        flags = np.zeros(root + 1, np.bool_)
        flags[pinned] = True
        cdef uint8_t[::1] is_pinned = flags.view(np.uint8)
        cdef Fate *fate
        cdef bint big
        self.fates = fates = np.empty(root + 1, FATE)
        with nogil:
            for node in range(root):
                above = self.parent[node]
                mass[above] += mass[node]
                is_pinned[above] |= is_pinned[node]
                big = (mass[node] >= least) | is_pinned[node]
                big_children[above] += (
                    big_children[node] if self.level[node] == self.level[above] else big
                )
            self.fates[root], tops[0] = Fate(self.level[root], 0, not big_children[root]), root
            for node in range(root - 1, -1, -1):
                above, fate = self.parent[node], &self.fates[node]
                fate[0] = self.fates[above]
                if self.level[node] == self.level[above]:
                    big_children[node] = big_children[above]
                elif mass[node] >= least or is_pinned[node]:
                    fate.floor, fate.at_tip = self.level[node], not big_children[node]
                    if big_children[above] > 1:
                        fate.cluster, tops[clusters] = clusters, node
                        clusters += 1
        top = np.asarray(tops)[:clusters]
        over = np.asarray(self.parent)[top]
        parents, births = fates["f1"][over], np.asarray(self.level)[over]
        parents[0], births[0] = -1, INFINITY
        return parents, births, masses[top], flags[top]

    def nodes_upward(self):
        """Each node's parent and level. A vertex has the level -1, and the root comes last."""
        return np.asarray(self.parent), np.asarray(self.level)

    def clusters_of(self, vertices):
        return np.asarray(self.fates)["f1"][vertices]

    def assign(self, nodes, levels, tips):
        """In place: nodes become clusters, and levels those at which the items leave them.

        `tips` is set for the items that decide where a cluster without children ends.
        """
        self.nodes, self.exits, self.tips, self.locating = nodes, levels, tips.view(np.uint8), False
        self.run(len(nodes), PIECE, self.threads)

    cdef inline int32_t node_of(self, int32_t vertex, double level) noexcept nogil:
        cdef const Path *path = &self.paths[vertex]
        while path.ends_at <= level:
            path = &self.paths[path.into]
        cdef const double *levels = &self.step_levels[0]
        cdef Py_ssize_t half, step = path.first, steps = path.steps
        while steps > 1:
            half = steps // 2
            step += half & -<Py_ssize_t>(levels[step + half] <= level)
            steps -= half
        return self.step_nodes[step]

    cdef void work(self, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
        cdef int32_t *nodes = &self.nodes[0]
        cdef const Fate *fate
        cdef int64_t *sums
        cdef Py_ssize_t i
        if self.locating:
            sums = &self.node_masses[thread, 0]
            for i in range(start, stop):
                nodes[i] = self.vertices[i]
                if nodes[i] >= 0:
                    nodes[i] = self.node_of(nodes[i], self.levels[i])
            for i in range(start, stop):
                if nodes[i] >= 0:
                    sums[nodes[i]] += self.masses[i] if self.weighted else 1
            return
        for i in range(start, stop):
            prefetch(&self.fates[0] + nodes[min(i + 2 * AHEAD, stop - 1)])
            if nodes[i] >= 0:
                fate = &self.fates[nodes[i]]
                nodes[i], self.tips[i] = fate.cluster, fate.at_tip
                self.exits[i] = fate.floor if fate.floor > self.exits[i] else self.exits[i]
