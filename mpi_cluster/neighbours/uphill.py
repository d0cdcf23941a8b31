"""The nearest point at a lower level than a point's own: first nearby, and then on any rank."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints, Points
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.queries import ask
from mpi_cluster.kernels.points.uphill import Uphill
from mpi_cluster.neighbours.index import NOBODY, NeighbourIndex
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.neighbours.wide.index import CellIndex, ascending
from mpi_cluster.parallel.route import fetch
from mpi_cluster.points.index import Index

LAST = np.iinfo(np.int64).max  # as a key


def uphill_for(domain: Domain, index: NeighbourIndex, levels: Floats, keys: Ints) -> "UphillSearch":
    """`levels` and `keys` are by position. The lower key wins a tie."""
    return (_OnTree if isinstance(index, TreeIndex) else _OnCells)(domain, index, levels, keys)


class UphillSearch(ABC):
    """Its searches are collective."""

    def __init__(self, domain: Domain, index: Any, levels: Floats, keys: Ints) -> None:
        self._cloud, self._points, self._index = domain.cloud, domain.vectors.plain(), index
        self._levels, self._keys = levels, keys
        self._local, self._positions = self._tree()
        order = slice(None) if self._positions is None else self._positions
        tree = self._local.tree
        self._search = None if tree is None else Uphill(tree, levels[order], keys[order])

    @abstractmethod
    def nearby(self, asking: Bools, bumps: Array) -> tuple[Floats, Ints, Floats]:
        """By position: the distance, the id or NOBODY, and how far the search was complete.

        Of the points with one number in `bumps`, only the shortest step need be found.
        """

    def farther(self, asking: Ints, bounds: Floats) -> Iterator[tuple[Array, list[Array]]]:
        """As `ask`: each rank's distance, key and id for the points at some positions."""
        queries = self._points[self._index.local.rows[asking]]
        pairs = self._ranks_to_ask(queries, bounds)
        return ask(self._cloud, pairs, self._answer, queries, self._levels[asking], bounds)

    @abstractmethod
    def _tree(self) -> tuple[Index, Array | None]:
        """Of the own points; and their positions in the index, if that has another order."""

    @abstractmethod
    def _ranks_to_ask(self, queries: Points, bounds: Floats) -> Any: ...

    def _answer(self, queries: Points, levels: Floats, bounds: Floats) -> list[Array]:
        reduced, keys = np.full(len(queries), np.inf), np.full(len(queries), LAST)
        ids = np.full(len(queries), NOBODY)
        if self._search is not None and len(queries):
            asking = self._local.tree_of(queries)
            bounds, alone = bounds[asking.rows], np.full(len(queries), -1, np.int32)
            found = self._search.nearest(asking, levels[asking.rows], bounds, alone, 0)
            rows, bounds, found = asking.rows[found >= 0], bounds[found >= 0], found[found >= 0]
            found = found if self._positions is None else self._positions[found]
            reduced[rows], keys[rows] = bounds, self._keys[found]
            ids[rows] = found + np.int64(self._index.first)
        return [reduced, keys, ids]


class _OnTree(UphillSearch):
    _index: TreeIndex

    def nearby(self, asking: Bools, bumps: Array) -> tuple[Floats, Ints, Floats]:
        index, reduced, ids = self._index, np.where(asking, np.inf, -1), np.empty(0, np.int64)
        if self._search is not None and self._local.tree is not None:
            ids = self._search.nearest(self._local.tree, self._levels, reduced, bumps, index.first)
        alone = self._cloud.comm.size == 1
        return reduced, ids, np.broadcast_to(np.inf, len(ids)) if alone else index.clearances()

    def _tree(self) -> tuple[Index, Array | None]:
        return self._index.local, None

    def _ranks_to_ask(self, queries: Points, bounds: Floats) -> Any:
        reach = self._index.space.reach(bounds)
        return self._index.map.reached(self._cloud, queries, reach, others=True)


class _OnCells(UphillSearch):
    """The cells know nothing of levels, so the few points that their lists fail go to a tree."""

    _index: CellIndex

    def nearby(self, asking: Bools, bumps: Array) -> tuple[Floats, Ints, Floats]:
        index, comm, levels = self._index, self._cloud.comm, self._levels
        lists, rows = index.neighbours(comm), np.flatnonzero(asking)
        reduced, targets = np.full(len(lists), np.inf), np.full(len(lists), NOBODY)
        near, ids = ascending(lists[rows])
        higher = (fetch(comm, index.starts, ids, levels) < levels[rows, None]) & (ids != NOBODY)
        reduced[rows] = near.min(axis=1, initial=np.inf, where=higher)
        ids[~higher | (near != reduced[rows, None])] = NOBODY
        keys = fetch(comm, index.starts, ids, self._keys)
        keys[ids == NOBODY] = LAST
        targets[rows] = ids[np.arange(len(ids)), keys.argmin(axis=1)]
        return reduced, targets, ascending(lists[:, :1])[0][:, 0]

    def _tree(self) -> tuple[Index, Array | None]:
        local = Index(self._points, self._index.space, self._cloud.threads)
        return local, local.by_position(self._index.local.by_row(np.arange(len(self._levels))))

    def _ranks_to_ask(self, queries: Points, bounds: Floats) -> Any:
        return np.divmod(np.arange(len(queries) * self._cloud.comm.size), self._cloud.comm.size)
