"""DBSCAN without its border points, which is one level of HDBSCAN's hierarchy."""

import math
from bisect import bisect_left

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Ints
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.table import drop_small
from mpi_cluster.methods.dbscan.driver import dbscan
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


def labels_at(fitted: Cloud, space: Space, cut: float, least: int, k: float, alpha: float) -> Array:
    """The pieces of at least `least` points that edges under `cut` leave. Collective."""
    cloud, comm = space.embed(fitted, lazily=True), fitted.comm
    labels: Ints = np.full(len(cloud.points), NOISE)
    count = 0
    if cut > 0 and cloud.total:
        found = dbscan(cloud, space, _just_under(space, cut), k)
        assert found.core is not None
        rows = np.flatnonzero(found.core)
        labels[rows], count = found.labels[rows], found.count
        if alpha != 1 and count:
            found = dbscan(
                cloud.part(rows, weighted=False), space, _just_under(space, alpha * cut), 1
            )
            labels[rows], count = found.labels, found.count
    if least > 1:
        return drop_small(cloud, Clustering(labels, count), least, weighted=True).labels
    alone = np.flatnonzero(labels == NOISE)
    labels[alone] = count + comm.before(len(alone)) + np.arange(len(alone))
    return labels


def _just_under(space: Space, distance: float) -> float:
    """The greatest reduced distance that is under a positive `distance`, to the last bit."""

    def reaches_it(bits: int) -> bool:
        return bool(space.distance(np.array(bits).view(np.float64)) >= distance)

    finite = range(int(np.array(math.inf).view(np.int64)))
    return float(np.array(bisect_left(finite, True, key=reaches_it) - 1).view(np.float64))
