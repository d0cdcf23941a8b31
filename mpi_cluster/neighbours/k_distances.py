"""The k-distance curve of a sample, by which people choose eps."""

import math
from dataclasses import replace

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.neighbours.index import NeighbourIndex
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

MOST_NEIGHBOURS = 1024  # a search that needs more runs on a thinned cloud
THINNED = 256  # neighbours that stand for them there
CURVE_POINTS = (50, 500)  # least and most
CURVE_VALUES = 8000  # points times columns: with many columns, each query reads every point
WEIGHT_SAMPLE = 4096


def mean_weight(cloud: Cloud) -> float:
    """Of a sample, with negative weights as 0: it turns a weight into rows. Collective."""
    if cloud.weights is None:
        return 1
    weights = cloud.comm.concatenate(cloud.weights[cloud.sample_rows(WEIGHT_SAMPLE)]).clip(0)
    return math.fsum(weights / len(weights))


def k_distance_curve(
    cloud: Cloud, space: Space, k: float, index: NeighbourIndex | None = None
) -> Floats:
    """Ascending, in the unit of eps. A point is its own first. Collective.

    It is exact up to MOST_NEIGHBOURS points of mean weight, and an estimate beyond. `index` is
    the cloud's own, if there is one.
    """
    cloud = replace(cloud, log=RunLog(), breakpoints=None)
    asker = cloud.part(cloud.sample_rows(int(np.clip(CURVE_VALUES // cloud.dims, *CURVE_POINTS))))
    needed = min(k / (mean_weight(cloud) or math.inf), cloud.total)
    if needed > MOST_NEIGHBOURS:
        thinned = cloud.part(cloud.sample_rows(math.ceil(cloud.total * THINNED / needed)))
        cloud, k, index = thinned, k * thinned.total / cloud.total, None
    reduced = (index or TreeIndex(Domain(cloud, space))).kth(asker, k)
    return space.distance(np.sort(cloud.comm.concatenate(reduced)))
