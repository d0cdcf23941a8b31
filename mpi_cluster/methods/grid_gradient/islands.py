"""Clusters that are too few and too sparse for the usual cells, and show on coarser ones."""

from collections.abc import Callable

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats
from mpi_cluster.neighbours.neighbourhoods import LEAST_CLUMP

COARSER = 2  # along each axis. More would blur the gap round an island as well.


def hides_islands(counts: Floats, labels: Array, label_cells: Callable[[Floats], Array]) -> bool:
    """Whether coarser cells make a cluster of nothing but noise, and keep all others apart."""
    flat = counts.reshape(-1)
    if flat.sum(where=labels == NOISE) < LEAST_CLUMP:
        return False
    coarse = counts
    for axis, side in enumerate(counts.shape):
        coarse = np.add.reduceat(coarse, np.arange(0, side, COARSER), axis)
    parents = np.ix_(*(np.arange(side) // COARSER for side in counts.shape))
    wider: Array = label_cells(coarse).reshape(coarse.shape)[parents].reshape(-1)
    known = np.flatnonzero((labels != NOISE) & (wider != NOISE) & (flat > 0))
    return bool(labels.max() + 1 <= len(np.unique(wider[known])) <= wider.max())
