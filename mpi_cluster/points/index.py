"""Neighbour queries against one rank's embedded points. Distances are reduced: see `Space`."""

from copy import copy
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints, Points, large_empty, starts_of
from mpi_cluster.kernels.base.columns import put_rows, take_rows
from mpi_cluster.kernels.points import ball_sums, counting, k_distance, nearest
from mpi_cluster.kernels.points.sole_labels import sole_labels
from mpi_cluster.kernels.points.tree import Tree
from mpi_cluster.points.space import EUCLIDEAN, Space


class Order:
    """How an index has put its points: their `rows` and their `weights`, by position."""

    def __init__(self, rows: Array, threads: int, weights: Ints | None) -> None:
        self.rows, self._threads = rows, threads
        self.weights = None if weights is None else self.by_position(weights)

    def by_position(self, column: Array) -> Array:
        return take_rows(column, self.rows, None, self._threads)

    def by_row(self, column: Array) -> Array:
        return self._in_row_order(self.rows, column)

    def _in_row_order(self, rows: Array, column: Array) -> Array:
        ordered = large_empty(column.size, column.dtype).reshape(column.shape)
        put_rows(ordered, rows, column, self._threads)
        return ordered


class Index(Order):
    def __init__(
        self,
        points: Points,
        space: Space = EUCLIDEAN,
        threads: int = 1,
        weights: Ints | None = None,
    ) -> None:
        """`weights`, from `summable`, count in `count_within` and the k-th distances."""
        self._points, self._space, self._threads = points, space, threads
        self.tree = self._build(points) if len(points) else None
        rows = np.empty(0, np.int32) if self.tree is None else self.tree.rows
        super().__init__(rows, threads, weights)

    def unweighted(self) -> "Index":
        plain = copy(self)
        plain.weights = plain._before = None
        return plain

    def nearest(
        self, queries: Points, k: int, limits: Floats | float = np.inf
    ) -> tuple[Floats, Array]:
        """Distances, ascending, and rows, ties to the lower; past those in reach, inf and -1."""
        if self.tree is None or not len(queries):
            return np.full((len(queries), k), np.inf), np.full((len(queries), k), -1, np.int32)
        return nearest.nearest(self.tree, self.tree_of(queries), k, limits)

    def count_within(self, queries: Points, limit: float) -> Ints:
        if self.tree is None or not len(queries):
            return np.zeros(len(queries), np.int64)
        return counting.count_within(self.tree, self.tree_of(queries), limit, self.weights)

    def sole_labels(self, queries: Points, limit: float, labels: Array) -> Array:
        """See `NeighbourIndex.sole_labels`. These `labels` are int32, by position."""
        if self.tree is None or not len(queries):
            return np.full(len(queries), -1, np.int32)
        return sole_labels(self.tree, self.tree_of(queries), limit, labels)

    def sums_within(self, queries: Points, inner: Floats, outer: Floats) -> Ints:
        """`count_within` each query's `inner` limit, and perhaps of more points up to `outer`."""
        if self.tree is None or not len(queries):
            return np.zeros(len(queries), np.int64)
        return ball_sums.sums_within(self.tree, self.tree_of(queries), inner, outer, self._before)

    @cached_property
    def _before(self) -> Ints | None:
        return None if self.weights is None else starts_of(self.weights)

    def kth(self, queries: Points, need: int, bounds: Floats | None = None) -> Floats:
        """Where each query has `need` points, or that weight, in reach; but at most `bounds`."""
        if self.tree is None or not len(queries):
            return np.full(len(queries), np.inf) if bounds is None else bounds
        asking = self.tree_of(queries)
        bounds = None if bounds is None else bounds[asking.rows]
        found = k_distance.k_distances(self.tree, asking, need, self.weights, bounds)
        return self._in_row_order(asking.rows, found)

    def own_kth(self, need: int) -> Floats:
        """`kth` of the indexed points, by position."""
        if self.tree is None:
            return np.empty(0)
        return k_distance.k_distances(self.tree, self.tree, need, self.weights, None)

    def lists(
        self, queries: Tree | None, k: int, radii: Floats, own: Ints, keys: Ints, ids: Ints
    ) -> tuple[Floats, Ints]:
        """See `k_distance.lists`."""
        if self.tree is None or queries is None:
            return np.full((len(radii), k), np.inf), np.full((len(radii), k), -1)
        return k_distance.lists(self.tree, queries, k, radii, own, keys, ids)

    def mark_within(self, queries: Points, radii: Floats, marks: Bools) -> None:
        """Set `marks`, by position, for the points nearer to some query than its radius."""
        if self.tree is not None and len(queries):
            asking = self.tree_of(queries)
            k_distance.mark_within(self.tree, asking, radii[asking.rows], marks)

    def tree_of(self, queries: Points) -> Tree:
        """Queries go in spatial order, up to 16 at a time: as the leaves of their own tree."""
        if queries is self._points and self.tree is not None:
            return self.tree
        return self._build(queries)

    def _build(self, points: Points) -> Tree:
        space = self._space
        setting = np.ascontiguousarray(points), space.norm, space.periods, self._threads
        return Tree(*setting, window=space.window, grain=space.grain)
