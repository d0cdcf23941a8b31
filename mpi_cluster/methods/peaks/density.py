"""The relief of the points' own density, and how far chance moves it."""

import math
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.methods.peaks.ladder import STEP, Ladder
from mpi_cluster.methods.peaks.terrain import Terrain

FEWEST = 4  # neighbours that tell a dimension
# The bar's two terms, which together just cover the contrasts of even data in 1 to 10 columns.
BULK, TAIL = 2.5, 0.7


@dataclass(frozen=True)
class Density:
    """A point's log density is minus the dimension times the log of its exit."""

    ladder: Ladder
    k: int
    width: float  # the dimension at a WIDER scale: 1 for a strip
    dispersion: float  # the scatter of the distances, over that of independent points
    weight: float  # that a neighbourhood holds
    step: float = STEP

    @property
    def scatter(self) -> float:
        """Of the log density in an even background."""
        return 1 / math.sqrt(self.k - 1)

    @property
    def facts(self) -> dict[str, float]:
        return {"dimension": self.ladder.dimension, "core_weight": self.weight}

    def bar(self, points: Floats, surprise: Floats) -> Floats:
        """As in Bernstein's inequality: a multiple of the scatter, and a term for the rare.

        In many dimensions a small gap passes for a deep valley, so a few points need more.
        """
        tail = TAIL / (self.k - 1) + max(self.ladder.dimension - 2, 0) / points
        return np.asarray(self.dispersion * (BULK * self.scatter / self.width + tail * surprise))

    def prominence(self, terrain: Terrain) -> Floats:
        rise = (terrain.saddles - terrain.summit_levels) * STEP
        return np.where(terrain.tree.birth < np.inf, rise, np.inf)

    def reach(self, limits: Array) -> Floats:
        """Half a level more, against rounding."""
        with np.errstate(over="ignore"):
            return self.ladder.lowest * np.exp((limits + 0.5) * STEP / self.ladder.dimension)
