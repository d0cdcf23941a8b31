"""Copies of a point are no evidence of a peak, unless rounding made them.

A few are flattened in the tree as it stands. Many would also draw their neighbours' core
distances down, so the trees are then built without them, at the cost of one more fit.
"""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.methods.hdbscan.condensed import CondensedTree
from mpi_cluster.neighbours.census import Census
from mpi_cluster.neighbours.choice import index_for
from mpi_cluster.neighbours.index import NeighbourIndex

FEW_REPEATED = 0.01  # of the points


def flatten_duplicates(tree: CondensedTree, levels: Array, birth: Array, usual: int) -> None:
    """In the points' `levels`, make duplicates as dense as is `usual`, or as their surroundings."""
    repeated = np.flatnonzero(tree.exits == 0)
    levels[repeated] = np.minimum(usual, birth[tree.clusters[repeated]])


def without_duplicates(
    whole: Domain, census: Census, index: NeighbourIndex, cores: Floats
) -> tuple[Domain, NeighbourIndex] | None:
    """The points, each with the usual copies; None if there is no need. Collective."""
    masses, repeated = index.local.weights, cores == 0
    mass = int(repeated.sum() if masses is None else masses[repeated].sum())
    if whole.cloud.comm.total(mass) <= FEW_REPEATED * index.total:
        return None
    levelled = whole.distinct(census.usual_copies)
    index = index_for(levelled)
    rounded = np.median(census.probes.radii(index, census.in_weight(2))) <= census.resolution
    return None if rounded else (levelled, index)
