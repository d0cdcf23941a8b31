"""Neighbour queries against one rank's embedded points. Distances are reduced: see `Space`."""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points
from mpi_cluster.kernels.points import counting, nearest
from mpi_cluster.kernels.points.tree import Tree
from mpi_cluster.points.space import EUCLIDEAN, Space


class Index:
    def __init__(self, points: Points, space: Space = EUCLIDEAN, threads: int = 1) -> None:
        self._points, self._space, self._threads = points, space, threads
        self.tree = self._build(points) if len(points) else None

    def nearest(self, queries: Points, k: int) -> tuple[Floats, Array]:
        """Distances, ascending, and rows, ties to the lower; past the last point, inf and -1."""
        if self.tree is None or not len(queries):
            return np.full((len(queries), k), np.inf), np.full((len(queries), k), -1, np.int32)
        return nearest.nearest(self.tree, self._tree_of(queries), k)

    def count_within(self, queries: Points, limit: float) -> Ints:
        if self.tree is None or not len(queries):
            return np.zeros(len(queries), np.int64)
        return counting.count_within(self.tree, self._tree_of(queries), limit)

    def _tree_of(self, queries: Points) -> Tree:
        """Queries go in spatial order, up to 16 at a time: as the leaves of their own tree."""
        if queries is self._points and self.tree is not None:
            return self.tree
        return self._build(queries)

    def _build(self, points: Points) -> Tree:
        space = self._space
        return Tree(np.ascontiguousarray(points), space.norm, space.periods, self._threads)
