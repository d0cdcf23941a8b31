"""Whether clusters are parted by sparser places, or are only the pieces of one blob."""

import math

import numpy as np

from mpi_cluster.base.arrays import Floats, Ints
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.neighbours.graph import NeighbourGraph
from mpi_cluster.points.cloud import Cloud

# Cuts follow the dips that chance makes, which in blobs of any shape average under this.
CHANCE_DEPTH = 0.3
DEEPEST = 3.0  # either way, so that no one cluster decides. One that touches none has this.
FINE = 2.0**16  # logarithms are summed as whole numbers of one over this
TINY = 1e-300  # stands for a distance of 0, which has no logarithm


def valley_depth(cloud: Cloud, lists: NeighbourGraph, labels: Ints, count: int) -> float:
    """How much lower the log density is on edges that leave a cluster than on all of its edges.

    It is the mean over the points, but for those of the densest point's cluster, which even a
    blob has. An edge has the density of its sparser end. `labels` are by vertex. Collective.
    """
    comm, listed = cloud.comm, lists.ids >= 0
    radii, spread = _log_radii(cloud, lists.reduced)
    levels = np.maximum(radii[:, None], lists.fetch(lists.ids, radii)) * listed
    across = lists.fetch(lists.ids, labels)
    ends = np.nonzero(listed & (across != labels[:, None]))
    within = ClusterSums(cloud, labels, count)
    borders = ClusterSums(cloud, np.concatenate([labels[ends[0]], across[ends]]), count)
    with np.errstate(divide="ignore", invalid="ignore"):
        inner = within.sizes(levels.sum(axis=1)) / within.sizes(listed.sum(axis=1))
        outer = borders.sizes(np.tile(levels[ends], 2)) / borders.sizes()
    depths = np.nan_to_num((outer - inner) / spread, nan=DEEPEST).clip(-DEEPEST, DEEPEST)
    sizes = within.sizes()
    sizes[within.first + np.arange(len(sizes)) == _densest(cloud, lists, radii, labels)] = 0
    total, points = comm.sum(np.array([np.rint(depths * FINE).astype(int) @ sizes, sizes.sum()]))
    return float(total / points / FINE) if points else 0.0


def _log_radii(cloud: Cloud, reduced: Floats) -> tuple[Ints, float]:
    """Of each list; and how much that grows as the density falls by a factor of e.

    The second is one over the intrinsic dimension, by Levina and Bickel's estimate.
    """
    listed = np.isfinite(reduced)
    logs = np.log(np.where(listed, reduced, 0).clip(TINY))
    logs = np.rint(FINE * logs).astype(np.int64)
    radii = logs.max(axis=1, initial=round(FINE * math.log(TINY)))
    sums = np.sum(radii[:, None] - logs, where=listed), listed[:, 1:].sum()
    gaps, inner = cloud.comm.sum(np.array(sums))
    return radii, max(gaps / max(inner, 1), 1)


def _densest(cloud: Cloud, lists: NeighbourGraph, radii: Ints, labels: Ints) -> int:
    """The label of the vertex with the least radius, and of those the lowest key."""
    among, last = np.any(lists.ids >= 0, axis=1), np.iinfo(np.int64).max
    for column in (radii, lists.keys):
        among &= column == -cloud.comm.most(-column.min(initial=last, where=among))
    return cloud.comm.most(labels.max(initial=-1, where=among))
