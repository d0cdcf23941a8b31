"""DBSCAN's three passes over one block: count, link and attach."""

from functools import partial
from typing import Protocol

import numpy as np

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.domain.halo import Block
from mpi_cluster.kernels.base.columns import find_marked, take_rows
from mpi_cluster.kernels.dbscan.attaching import attach_borders
from mpi_cluster.kernels.dbscan.linking import link
from mpi_cluster.kernels.points.components import Components
from mpi_cluster.kernels.points.counting import ALONE_KIND, CORE_KIND, classify, count_within
from mpi_cluster.kernels.points.pair_cache import PairCache
from mpi_cluster.kernels.points.tree import Tree
from mpi_cluster.points.space import Space


class Linker(Protocol):
    """The calls come in this order, and again for each greater limit. None communicates."""

    def count(self, limit: float, least: int) -> Bools:
        """Find the own points whose neighbours weigh `least`; say which shared points do."""

    def link(self, halo_cores: Bools) -> tuple[Array, Array, Array]:
        """Each component's first row; the components of the shared and the halo points, or -1."""

    def attach(self, numbers: Array) -> tuple[Array, Bools]:
        """From an int32 number per component, each own point's label and whether it is core."""


class EmptyLinker:
    """For a block without points of its own."""

    def count(self, limit: float, least: int) -> Bools:
        return np.empty(0, np.bool_)

    def link(self, halo_cores: Bools) -> tuple[Array, Array, Array]:
        return np.empty(0, np.int32), np.empty(0, np.int32), np.arange(0)

    def attach(self, numbers: Array) -> tuple[Array, Bools]:
        return np.empty(0, np.int32), np.empty(0, np.bool_)


class TreeLinker:
    """The passes on the spatial index. Its arrays are in the tree's order."""

    kinds: Array

    def __init__(
        self, block: Block, space: Space, limit: float, min_samples: int, resumes: bool = False
    ) -> None:
        """If it `resumes`, the passes for a limit start from what the last ones found."""
        self._resumes = resumes
        self._parents: Array | None = None
        points, cloud = block.take_points(), block.cloud
        index_of = partial(
            Tree,
            norm=space.norm,
            periods=space.periods,
            threads=cloud.threads,
            window=space.window,
            grain=space.grain,
        )
        self._negatives = None
        if block.weights is not None and block.weights.min() < 0:
            rows = np.flatnonzero(block.weights < 0)
            index = index_of(points[rows])
            self._negatives = index, -block.weights[rows[index.rows]]
        bounds = cloud.bounds if points is cloud.points else block.bounds
        self.tree = index_of(points, limit=limit, least_clump=min_samples, bounds=bounds)
        self.limit, self.owned, self._weights = limit, block.owned, block.weights
        self._shared, self._halo = _boundary_positions(self.tree, block)

    def count(self, limit: float, least: int) -> Bools:
        tree, weights, debts, self.limit = self.tree, self._weights, None, limit
        if weights is not None:
            weights = take_rows(weights, tree.rows, None, tree.threads)
        if weights is not None and self._negatives is not None:
            index, amounts = self._negatives
            debts = count_within(index, tree, self.limit, amounts)
            debts, weights = take_rows(debts, tree.rows, None, tree.threads), weights.clip(0)
        self._cache = PairCache(self.tree)
        known = self.kinds if self._parents is not None else None
        self.kinds = classify(tree, limit, least, weights, debts, self._cache, known)
        return np.equal(self.kinds[self._shared], CORE_KIND)

    def link(self, halo_cores: Bools) -> tuple[Array, Array, Array]:
        self.kinds[self._halo] = np.where(halo_cores, CORE_KIND, ALONE_KIND)
        parents = link(self.tree, self.limit, self.kinds, self._cache, self.head_start())
        # A greater limit keeps every core and every link, unless some weights are negative.
        self._parents = parents.copy() if self._resumes and self._negatives is None else None
        found = self._components = Components(self.tree, parents)
        return found.first_rows, found.at(self._shared), found.at(self._halo)

    def head_start(self) -> Array | None:
        """A union-find over positions in which some cores are joined already."""
        return self._parents

    def attach(self, numbers: Array) -> tuple[Array, Bools]:
        labels = self._components.paint(numbers)
        return attach_borders(self.tree, self.limit, labels, self.kinds, self._cache)


def _boundary_positions(tree: Tree, block: Block) -> tuple[Array, Array]:
    """Where the shared and the halo rows lie in the tree, without inverting its whole order."""
    if len(tree) == block.owned and not len(block.shared):
        return block.shared, block.shared
    marked = np.zeros(len(tree), np.bool_)
    marked[block.shared] = marked[block.owned :] = True
    positions = find_marked(tree.rows, marked)
    positions = positions[np.argsort(tree.rows[positions])]
    own, halo = np.split(positions, [len(positions) - block.halo])
    return own[np.searchsorted(tree.rows[own], block.shared)], halo
