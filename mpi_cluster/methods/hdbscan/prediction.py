"""Labels that a finished fit gives later: to new points, and at one level of its hierarchy."""

import math
from bisect import bisect_left

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats, Ints
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.table import drop_small
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.search import DomainIndex
from mpi_cluster.methods.dbscan.driver import dbscan
from mpi_cluster.methods.hdbscan.outputs import root_reach
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


class NearestMember:
    """A point takes its nearest fitted point's label, if it would join before that cluster's birth.

    A fitted point is its own nearest and has its own core distance, so it gets its own label.
    Collective. It keeps no communicator.
    """

    def __init__(
        self, fitted: Cloud, space: Space, labels: Array, reaches: Floats, k: int, alpha: float
    ) -> None:
        """`reaches` are from `cluster_reaches`."""
        fitted = space.embed(fitted)
        domain = Domain(fitted, space)
        self._index, self._space, self._k, self._alpha = DomainIndex(domain), space, k, alpha
        self._rows = domain.to_owners(fitted.first_row + np.arange(len(labels)))
        self._labels, self._reaches = domain.to_owners(labels), np.append(reaches, -1)
        self._bounds = fitted.bounds

    def labels_of(self, cloud: Cloud) -> Array:
        space, alpha = self._space, self._alpha
        asker = space.embed_beside(cloud, self._bounds)
        cores = self._index.kth(asker, self._k)
        nearest, labels = self._index.nearest(asker, cores, self._rows, self._labels)
        if alpha != 1:
            cores *= space.reduced(alpha)
        levels = space.distance(np.maximum(cores, nearest)) / alpha
        return np.where(levels <= self._reaches[labels], labels, NOISE)


def cluster_reaches(comm: Comm, tree: dict[str, Array], epsilon: float) -> Floats:
    """By label, the highest level at which a point is in that cluster. Collective."""
    rows = np.flatnonzero(tree["label"] != NOISE)
    reaches = np.nextafter(tree["birth"][rows], 0)
    for root in rows[tree["parent"][rows] < 0]:
        reaches[:] = root_reach(tree["death"][root], epsilon)
    return np.asarray(comm.concatenate(reaches)[np.argsort(comm.concatenate(tree["label"][rows]))])


def labels_at(fitted: Cloud, space: Space, cut: float, least: int, k: int, alpha: float) -> Array:
    """The pieces that edges under `cut` leave: DBSCAN without its border points. Collective."""
    cloud, comm = space.embed(fitted), fitted.comm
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
    labels[alone] = count + comm.starts(len(alone))[comm.rank] + np.arange(len(alone))
    return labels


def _just_under(space: Space, distance: float) -> float:
    """The greatest reduced distance that is under a positive `distance`, to the last bit."""

    def reaches_it(bits: int) -> bool:
        return bool(space.distance(np.array(bits).view(np.float64)) >= distance)

    finite = range(int(np.array(math.inf).view(np.int64)))
    return float(np.array(bisect_left(finite, True, key=reaches_it) - 1).view(np.float64))
