"""DBSCAN at every eps at once, on a sample's table of nearest neighbours.

Distances arrive as *levels*: rungs of a geometric ladder, so integers that stand for logarithms.
A point is core from its own level up, and two cores are linked from the level of their distance.
One spanning tree therefore holds the clusters of every level; its edges are rows of (point, point,
level). From it come the basins of density, and DBSCAN's agreement with them. Every sum runs in a
fixed order.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int16_t, int32_t
from libc.string cimport memset

from mpi_cluster.kernels.base.unionfind cimport find, flatten, join

from math import fsum

import numpy as np

cdef double SCALE = 1.72  # of prominence
cdef double MOST_POINTS = 750  # that lend support to a meeting


def levels_of(const double[:, ::1] distances, const double[::1] ladder):
    """The first rung at or above each distance, or the top one. Rows must ascend."""
    result = np.empty((distances.shape[0], distances.shape[1]), np.int16)
    cdef int16_t[:, ::1] levels = result
    cdef Py_ssize_t i, j, rung, top = ladder.shape[0] - 1
    with nogil:
        for i in range(distances.shape[0]):
            rung = 0
            for j in range(distances.shape[1]):
                while rung + 16 < top and ladder[rung + 16] < distances[i, j]:
                    rung += 16
                while rung < top and ladder[rung] < distances[i, j]:
                    rung += 1
                levels[i, j] = rung
    return result


cdef struct Growth:
    int32_t *parent
    int32_t *edges
    Py_ssize_t count


cdef inline void offer(Growth *forest, int32_t a, int32_t b, int32_t level) noexcept nogil:
    cdef int32_t *edge = forest.edges + 3 * forest.count
    if find(forest.parent, a) != find(forest.parent, b):
        join(forest.parent, a, b)
        edge[0], edge[1], edge[2] = a, b, level
        forest.count += 1


cdef class Graph:
    """The table of neighbours, and pairs that include the table's and connect all the points."""
    cdef const int16_t[:, ::1] levels
    cdef const int32_t[:, ::1] rows
    cdef int32_t[:, ::1] pairs  # by level
    cdef Py_ssize_t[::1] starts  # of each level's pairs

    def __init__(self, levels, rows, const int32_t[::1] a, const int32_t[::1] b, pair_levels):
        cdef const int16_t[::1] level = pair_levels
        cdef Py_ssize_t i
        self.levels, self.rows, self.pairs = levels, rows, np.empty((len(a), 2), np.int32)
        self.starts = starts = np.r_[0, np.cumsum(np.bincount(pair_levels))]
        cdef Py_ssize_t[::1] cursor = starts.copy()
        for i in range(a.shape[0]):
            self.pairs[cursor[level[i]], 0], self.pairs[cursor[level[i]], 1] = a[i], b[i]
            cursor[level[i]] += 1

    def tree(self, const int16_t[::1] cores):
        """Kruskal's algorithm. A point's first edge goes to its nearest denser neighbour."""
        cdef Py_ssize_t i, level, point, count = cores.shape[0], done = 0
        cdef const Py_ssize_t[::1] order = np.argsort(cores, kind="stable")
        cdef int32_t[::1] parent = np.arange(count, dtype=np.int32)
        cdef int32_t[:, ::1] edges = np.empty((count, 3), np.int32)
        cdef Growth forest = Growth(&parent[0], &edges[0, 0], 0)
        cdef const int32_t *pairs = &self.pairs[0, 0]
        cdef int32_t a, b
        with nogil:
            for level in range(self.starts.shape[0] - 1):
                while done < count and cores[order[done]] == level:
                    point, done = order[done], done + 1
                    for i in range(self.levels.shape[1]):
                        if self.levels[point, i] > level:
                            break
                        b = self.rows[point, i]
                        if cores[b] < level + (b < point):
                            offer(&forest, point, b, level)
                for i in range(self.starts[level], self.starts[level + 1]):
                    a, b = pairs[2 * i], pairs[2 * i + 1]
                    if (parent[a] != parent[b]) & (max(cores[a], cores[b]) <= level):
                        offer(&forest, a, b, level)
                if forest.count == count - 1:
                    break
        return np.asarray(edges[:forest.count])


cdef struct Component:
    double mass
    double cores, entries, spread  # weighted sums over its points; see `basins`
    int32_t size  # in distinct points, which are what tells chance from structure
    bint split  # whether it holds more than one basin


cdef inline double prominence(
    const Component *own, double level, double gap, double support
) noexcept nogil:
    """How clearly a component stood apart before it met another. Over 1, it is a cluster.

    Its lifetime is lengthened by an empty gap at the meeting, and shortened if its cores waited to
    enter it, as they do in a chance clump. That is set against the scatter that chance gives to
    levels. The factors and powers are fitted; the powers need only square roots, which are exact.
    """
    if own.split or own.size < 2:
        return INFINITY if own.split else 0
    cdef double birth = (own.entries + (own.entries - own.cores) / 2) / own.mass
    cdef double sharpness = own.mass / own.spread
    return SCALE * (level + gap / 4 - birth) * sharpness * three_quarters(sharpness * sqrt(support))


cdef inline double three_quarters(double value) noexcept nogil:
    return sqrt(value * sqrt(value))


cdef inline Component merged(const Component *a, const Component *b, int level) noexcept nogil:
    if a.mass < b.mass:
        a, b = b, a
    return Component(
        a.mass + b.mass, a.cores + b.cores, a.entries + b.mass * level, a.spread + b.spread,
        a.size + b.size, False,
    )


def basins(
    const int32_t[:, ::1] tree, const int16_t[::1] cores, const double[::1] weights,
    const double[::1] spreads, double k,
):
    """Each point's basin, named by its lowest row; and at that row, the basin's prominence.

    Components that meet stay apart as basins if both are clusters. Otherwise the basins at the
    point of contact become one. A point *enters* its component at the last level at which it was
    on the lighter side of a meeting. Its spread is the rise in level that doubles its neighbours.
    """
    cdef Py_ssize_t count = cores.shape[0], i
    named, heights = np.arange(count, dtype=np.int32), np.zeros(count)
    cdef int32_t[::1] basin = named, parent = named.copy()
    cdef double[::1] height = heights, storage = np.empty(count * sizeof(Component) // 8)
    cdef Component *parts = <Component *>&storage[0]
    cdef Component *a
    cdef Component *b
    cdef int32_t root, basin_a, basin_b
    cdef double height_a, height_b, mass, gap, support, highest
    cdef bint apart, split
    with nogil:
        for i in range(count):
            mass = weights[i]
            parts[i] = Component(mass, mass * cores[i], mass * cores[i], mass * spreads[i], 1, 0)
        for i in range(tree.shape[0]):
            a, b = parts + find(&parent[0], tree[i, 0]), parts + find(&parent[0], tree[i, 1])
            basin_a, basin_b = find(&basin[0], tree[i, 0]), find(&basin[0], tree[i, 1])
            gap = tree[i, 2] - max(cores[tree[i, 0]], cores[tree[i, 1]])
            support = k * min(a.size + b.size, MOST_POINTS)
            height_a = prominence(a, tree[i, 2], gap, support)
            height_b = prominence(b, tree[i, 2], gap, support)
            apart = min(height_a, height_b) > 1
            if not apart:
                highest = max(height[basin_a], height[basin_b])
                height[join(&basin[0], basin_a, basin_b)] = highest
            if apart and not a.split:
                height[basin_a] = height_a
            if apart and not b.split:
                height[basin_b] = height_b
            split, root = apart or a.split or b.split, join(&parent[0], a - parts, b - parts)
            parts[root] = merged(a, b, tree[i, 2])
            parts[root].split = split
        for i in range(count):
            basin[i] = basin[basin[i]]
    return named, heights


cdef class Judge:
    """Scores DBSCAN's labels of some points against several targets, by the adjusted Rand index."""
    cdef const int16_t[:, ::1] levels
    cdef const int32_t[:, ::1] rows
    cdef const Py_ssize_t[::1] points
    cdef const double[::1] weights
    cdef const Py_ssize_t[:, ::1] orders, parts  # by target: `points` sorted by part, and the parts
    cdef int32_t[::1] clusters, labels  # of every core, and of `points`; noise is the row count
    cdef double[::1] cell, target_pairs
    cdef double all_pairs, copies

    def __init__(self, Graph graph, points, weights, targets, double copies):
        """`weights` and each row of `targets` go with `points`. Part 0 of a target is its noise.

        The index is that of so many copies of the points, each with clusters of its own but all
        with one class of noise: of the whole of which they are a patch.
        """
        self.levels, self.rows = graph.levels, graph.rows
        self.points, self.weights = points, weights
        self.orders, self.parts = np.argsort(targets, kind="stable"), np.sort(targets)
        self.clusters = np.empty(len(self.rows), np.int32)
        self.labels = np.empty(len(points), np.int32)
        self.cell = np.zeros(len(self.rows) + 1)
        self.copies, self.all_pairs = copies, copies * fsum(weights) * fsum(weights)
        pairs = [np.square(np.bincount(target, weights)) for target in targets]
        self.target_pairs = np.array([fsum(each) + (copies - 1) * each[0] for each in pairs])

    def scores(self, const int32_t[:, ::1] tree, const int16_t[::1] cores, const int32_t[::1] at):
        """By target and level in `at`, which ascends. Without a new edge, a score is repeated."""
        result = np.zeros((self.orders.shape[0], at.shape[0]))
        cdef double[:, ::1] scores = result
        cdef int32_t[::1] parent = np.arange(cores.shape[0], dtype=np.int32)
        cdef Py_ssize_t i, target, before, done = 0
        cdef double own_pairs = 0
        with nogil:
            for i in range(at.shape[0]):
                before = done
                while done < tree.shape[0] and tree[done, 2] <= at[i]:
                    join(&parent[0], tree[done, 0], tree[done, 1])
                    done += 1
                if not i or done > before:
                    own_pairs = self.label(&parent[0], &cores[0], at[i])
                for target in range(scores.shape[0]):
                    scores[target, i] = (
                        self.rand_index(target, own_pairs) if not i or done > before
                        else scores[target, i - 1]
                    )
        return result

    cdef double label(self, int32_t *parent, const int16_t *cores, int level) noexcept nogil:
        """A border point joins the lowest cluster in reach. Gives the weight of like pairs."""
        cdef int32_t *clusters = &self.clusters[0]
        cdef double *cell = &self.cell[0]
        cdef int32_t label, noise = self.clusters.shape[0]
        cdef const int16_t *levels
        cdef const int32_t *rows
        cdef Py_ssize_t i, j
        cdef double pairs = 0
        flatten(&parent[0], noise)
        for i in range(noise):
            clusters[i] = max(parent[i], noise * (cores[i] > level))
        for i in range(self.points.shape[0]):
            label = clusters[self.points[i]]
            if label == noise:
                levels, rows = &self.levels[self.points[i], 0], &self.rows[self.points[i], 0]
                for j in range(self.levels.shape[1]):
                    if levels[j] > level:
                        break
                    label = min(label, clusters[rows[j]])
            self.labels[i] = label
            pairs += self.weights[i] * (2 * cell[label] + self.weights[i])
            cell[label] += self.weights[i]
        pairs += (self.copies - 1) * cell[noise] * cell[noise]
        memset(cell, 0, (noise + 1) * sizeof(double))
        return pairs

    cdef double rand_index(self, Py_ssize_t target, double own_pairs) noexcept nogil:
        cdef const Py_ssize_t *order = &self.orders[target, 0]
        cdef const Py_ssize_t *parts = &self.parts[target, 0]
        cdef const int32_t *labels = &self.labels[0]
        cdef double *cell = &self.cell[0]
        cdef const double *noise = cell + self.clusters.shape[0]
        cdef double weight, shared = 0, target_pairs = self.target_pairs[target]
        cdef Py_ssize_t i, start = 0, count = self.points.shape[0]
        for i in range(count):
            weight = self.weights[order[i]]
            shared += weight * (2 * cell[labels[order[i]]] + weight)
            cell[labels[order[i]]] += weight
            if i + 1 == count or parts[i + 1] != parts[i]:
                if parts[i] == 0:
                    shared += (self.copies - 1) * noise[0] * noise[0]
                while start <= i:
                    cell[labels[order[start]]] = 0
                    start += 1
        cdef double chance = own_pairs * target_pairs / self.all_pairs
        cdef double best = (own_pairs + target_pairs) / 2
        return (shared - chance) / (best - chance) if best > chance else 0
