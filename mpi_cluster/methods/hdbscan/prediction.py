"""The labels that a finished fit gives new points."""

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats
from mpi_cluster.methods.hdbscan.outputs import root_reach
from mpi_cluster.neighbours.choice import domain_for, index_for
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import fetch
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


class NearestMember:
    """A point takes its nearest fitted point's label, if it would join before that cluster's birth.

    A fitted point is its own nearest and has its own core distance, so it gets its own label.
    Collective. It keeps no communicator.
    """

    def __init__(
        self, fitted: Cloud, space: Space, labels: Array, reaches: Floats, k: float, alpha: float
    ) -> None:
        """`reaches` are from `cluster_reaches`."""
        fitted = space.embed(fitted, lazily=True)
        domain = domain_for(fitted, space)
        self._index, self._space, self._k, self._alpha = index_for(domain), space, k, alpha
        self._rows, self._starts = domain.rows(), fitted.starts
        self._labels, self._reaches = labels, np.append(reaches, -1)
        self._bounds = fitted.bounds

    def labels_of(self, cloud: Cloud) -> Array:
        space, alpha = self._space, self._alpha
        asker = space.embed_beside(cloud, self._bounds)
        cores = self._index.kth(asker, self._k)
        nearest, rows = self._index.nearest(asker, 1, cores, self._rows)
        labels = fetch(cloud.comm, self._starts, rows[:, 0], self._labels)
        if alpha != 1:
            cores *= space.reduced(alpha)
        levels = space.distance(np.maximum(cores, nearest[:, 0])) / alpha
        return np.where(levels <= self._reaches[labels], labels, NOISE)


def cluster_reaches(comm: Comm, tree: dict[str, Array], epsilon: float) -> Floats:
    """By label, the highest level at which a point is in that cluster. Collective."""
    rows = np.flatnonzero(tree["label"] != NOISE)
    reaches = np.nextafter(tree["birth"][rows], 0)
    for root in rows[tree["parent"][rows] < 0]:
        reaches[:] = root_reach(tree["death"][root], epsilon)
    return np.asarray(comm.concatenate(reaches)[np.argsort(comm.concatenate(tree["label"][rows]))])
