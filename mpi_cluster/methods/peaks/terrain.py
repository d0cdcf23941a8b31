"""What is climbed: the points' density, or a column of heights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.kernels.peaks.levels import level_sums
from mpi_cluster.methods.hdbscan.condensed import CondensedTree
from mpi_cluster.neighbours.index import NeighbourIndex

LEVEL_BITS = 24  # every level fits so many


class Relief(Protocol):
    """What a terrain's levels mean, and how far chance moves them."""

    @property
    def step(self) -> float:
        """From one level to the next, in the unit of prominence."""

    @property
    def facts(self) -> dict[str, float]:
        """For the result."""

    def bar(self, points: Floats, surprise: Floats) -> Floats:
        """The contrast that one in exp(`surprise`) chance branches of so many points would have."""

    def prominence(self, terrain: "Terrain") -> Floats:
        """By node, how far its summit stands above its saddle. Collective."""

    def reach(self, limits: Array) -> Floats:
        """How near to a cluster a new point must be, if the cluster ends at such a level."""


@dataclass(frozen=True)
class Terrain:
    """Levels are whole steps *down* from the highest ground, which keeps their sums exact.

    A node's *branch* is the node with all below it, and its *saddle* is the level of its birth.
    Every property is collective at first use.
    """

    domain: Domain
    index: NeighbourIndex
    tree: CondensedTree
    relief: Relief
    levels: Array  # by position: each point's exit
    saddles: Array  # by node
    neighbours: int
    unit: float  # the mass of a typical point

    def keys(self) -> Ints:
        """By position: of equally near points, that with the lower key is taken."""
        return self.index.local.by_position(self.domain.tie_keys)

    @cached_property
    def points(self) -> Floats:
        """By node, the typical points in its branch."""
        return np.maximum(self.tree.mass / self.unit, 1)

    @cached_property
    def summit_levels(self) -> Ints:
        """By node, the least level in its branch."""
        return self.tree.least_below(self._sums[2])

    @cached_property
    def contrast(self) -> Floats:
        """By node, in levels: the mean height of its points above its saddle.

        A point counts only for as long as it stays with the best path down the branch. A thin or
        gappy shape breaks up soon after chance has cut it, so its pieces have little contrast.
        """
        tree, (own, moments, _) = self.tree, self._sums
        mass, saddles = tree.fold(own, "sum"), self.saddles.astype(np.int64)
        excess = mass * saddles - tree.agreed(moments, "sum") - tree.over_children(mass * saddles)
        below = tree.fold(np.zeros_like(excess), "max", gains=excess)
        return np.asarray((excess + below) / np.maximum(mass, 1))

    @cached_property
    def _sums(self) -> tuple[Ints, Ints, Ints]:
        masses = self.index.local.weights
        if masses is not None:  # coarsened, so that their products with the levels fit 64 bits
            masses = masses >> max(self.index.total.bit_length() + LEVEL_BITS - 62, 0)
        return level_sums(self.tree.clusters, self.levels, masses, len(self.tree))
