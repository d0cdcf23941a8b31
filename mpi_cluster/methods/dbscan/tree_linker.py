"""DBSCAN's passes on the tree of one block and its halo."""

from functools import partial

import numpy as np

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.halo import Block
from mpi_cluster.domain.merge import cluster_keys
from mpi_cluster.kernels.base.columns import find_marked, take_rows
from mpi_cluster.kernels.dbscan.attaching import attach_borders
from mpi_cluster.kernels.dbscan.linking import link
from mpi_cluster.kernels.points.components import Components
from mpi_cluster.kernels.points.counting import ALONE_KIND, CORE_KIND, classify, count_within
from mpi_cluster.kernels.points.pair_cache import PairCache
from mpi_cluster.kernels.points.tree import Tree
from mpi_cluster.points.weights import fixed_point


class TreeLinker:
    """A `Linker`. Its arrays are in the tree's order; a rank without points has no tree."""

    kinds: Array

    def __init__(self, domain: Domain, limits: list[float], min_samples: float) -> None:
        """It takes over the domain's points."""
        cloud, self._least, weights = domain.cloud, int(min_samples), None
        with cloud.log.stage("scatter" if cloud.comm.size > 1 else "index"):
            if cloud.weights is not None:
                weights, self._least = fixed_point(cloud, cloud.weights, min_samples)
            self._block = Block(domain, domain.space.halo_reach(limits[-1]), weights, last=True)
        self.owned, self._resumes = domain.owned, len(limits) > 1
        self._parents: Array | None = None
        self.kinds, self._shared = np.empty(0, np.uint8), self._block.shared
        if self.owned:
            with cloud.log.stage("index"):
                self._index(self._block, limits[0], max(int(min_samples), 1))

    def _index(self, block: Block, limit: float, min_samples: int) -> None:
        points, cloud, space = block.take_points(), block.cloud, block.domain.space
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
        self._shared, self._halo = _boundary_positions(self.tree, block)

    def count(self, limit: float) -> None:
        if not self.owned:
            return
        tree, weights, debts, self.limit = self.tree, self._block.weights, None, limit
        if weights is not None:
            weights = take_rows(weights, tree.rows, None, tree.threads)
        if weights is not None and self._negatives is not None:
            index, amounts = self._negatives
            debts = count_within(index, tree, self.limit, amounts)
            debts, weights = take_rows(debts, tree.rows, None, tree.threads), weights.clip(0)
        self._cache = PairCache(self.tree)
        known = self.kinds if self._parents is not None else None
        self.kinds = classify(tree, limit, self._least, weights, debts, self._cache, known)

    def share_cores(self) -> None:
        cores = self._block.to_halo(self.kinds[self._shared] == CORE_KIND)
        if self.owned:
            self.kinds[self._halo] = np.where(cores, CORE_KIND, ALONE_KIND)

    def link(self) -> None:
        if not self.owned:
            return
        parents = link(self.tree, self.limit, self.kinds, self._cache, self.head_start())
        # A greater limit keeps every core and every link, unless some weights are negative.
        self._parents = parents.copy() if self._resumes and self._negatives is None else None
        self._components = Components(self.tree, parents)

    def head_start(self) -> Array | None:
        """A union-find over positions in which some cores are joined already."""
        return self._parents

    def first_rows(self) -> Array:
        if not self.owned:
            return cluster_keys(self._block, self._shared, self._shared, self._shared)
        found = self._components
        if self._block.cloud.comm.size == 1:
            return found.first_rows
        shared, halo = found.at(self._shared), found.at(self._halo)
        return cluster_keys(self._block, found.first_rows, shared, halo)

    def attach(self, numbers: Array) -> tuple[Array, Bools]:
        if not self.owned:
            return np.empty(0, np.int32), np.empty(0, np.bool_)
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
