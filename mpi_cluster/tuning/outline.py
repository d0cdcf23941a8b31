"""The clusters of a view as one would draw them, free of DBSCAN's single density threshold."""

import math
from dataclasses import dataclass

import numpy as np

from mpi_cluster.arrays import Array, Bools
from mpi_cluster.kernels.sweep import basins
from mpi_cluster.tuning.view import Sweep, View

SURE = 3  # a prominence that chance does not reach in a basin of so many points:
SURE_MASS = 30
LEAST_BACKGROUND_K = 8
BAND = 0.4  # half a histogram band, in doublings of the neighbours
LEAST_KINK = 1.5  # in square roots of counts, so three standard deviations


@dataclass(frozen=True)
class Outline:
    k: int
    basins: Array  # numbered from 0
    count: int = 1
    separation: float = 0  # the share of pairs of points that are in different basins
    evidence: float = 0  # the same, with each basin discounted by the doubt that it is real
    sure: bool = False  # whether two basins are beyond doubt

    @classmethod
    def of(cls, view: View, sweep: Sweep) -> "Outline":
        k = int(sweep.k)
        names, heights = basins(sweep.tree, sweep.cores, view.weights, view.spreads(k), k)
        is_name = names == np.arange(len(names))
        labels = (np.cumsum(is_name) - 1)[names]
        masses = np.bincount(labels, view.weights)
        shares, heights = masses / math.fsum(masses), np.maximum(heights[is_name], 1)
        apart = shares * (1 - shares)
        evidence = math.fsum(apart * (1 - 1 / (heights * heights)))
        sure = np.count_nonzero((heights > SURE) & (masses >= SURE_MASS)) > 1
        return cls(k, labels, len(masses), math.fsum(apart), evidence, bool(sure))

    def target(self, view: View) -> Array:
        """The labels for DBSCAN to match: 0 for the background, then the basins."""
        return np.where(self._background(view), 0, self.basins + 1)

    def _background(self, view: View) -> Bools:
        """The points beyond a kink in the histogram of levels, each taken from its basin's median.

        The sparse side of that histogram falls ever faster in a cluster's own tail, whatever its
        shape. Where it flattens out again, a background of its own density has taken over.
        """
        k = max(self.k, LEAST_BACKGROUND_K)
        levels, sizes = view.level_of(k).astype(np.int32), np.bincount(self.basins)
        ordered = levels[np.lexsort((levels, self.basins))]
        excess = levels - ordered[np.cumsum(sizes) - (sizes + 1) // 2][self.basins]
        half = int(BAND * np.median(view.spreads(k))) + 1
        edges = np.arange(excess.max() + 1) + half * np.array([[-3], [-1], [1], [3]])
        below, within, above = np.diff(np.searchsorted(np.sort(excess), edges, "right"), axis=0)
        kinks = np.sqrt(np.sqrt(below * above)) - np.sqrt(within)
        return np.asarray((excess > kinks.argmax()) & (kinks.max() > LEAST_KINK))
