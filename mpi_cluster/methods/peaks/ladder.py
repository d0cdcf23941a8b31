"""Distances as whole levels of falling log density, which keeps their sums exact."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.methods.hdbscan.condensed import CondensedTree

STEP = 1 / 32  # well under the scatter of the density at any k tried
MOST_LEVELS = 1 << 14  # densities that differ by e^512: beyond lie only fill values


@dataclass(frozen=True)
class Ladder:
    lowest: float  # the distance of level 0, which smaller ones count as
    dimension: float
    usual: float  # the median core distance

    def level_of(self, distances: Floats) -> Array:
        """Rounded up."""
        with np.errstate(over="ignore"):
            levels = np.maximum(distances, self.lowest)
            levels /= self.lowest
        np.log(levels, out=levels)
        levels *= self.dimension / STEP
        return np.minimum(np.ceil(levels, out=levels), MOST_LEVELS, out=levels).astype(np.int32)


def flatten_duplicates(tree: CondensedTree, levels: Array, birth: Array, usual: int) -> None:
    """In the points' `levels`, make duplicates as dense as is `usual`, or as their surroundings."""
    repeated = np.flatnonzero(tree.exits == 0)
    levels[repeated] = np.minimum(usual, birth[tree.clusters[repeated]])
