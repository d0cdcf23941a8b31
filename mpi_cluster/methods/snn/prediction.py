"""The labels that a finished fit gives new points."""

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.neighbours.choice import domain_for, index_for
from mpi_cluster.parallel.route import fetch
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


class NeighboursVote:
    """A point's `k` nearest fitted points vote, with weights from `k` for the nearest down to 1.

    A fitted point gets its own label. Collective. It keeps no communicator.
    """

    def __init__(self, fitted: Cloud, space: Space, labels: Array, k: int) -> None:
        fitted = space.embed(fitted, lazily=True)
        domain = domain_for(fitted, space, neighbours=k).distinct()
        self._index, self._space, self._k = index_for(domain), space, k
        self._rows, self._starts = domain.rows(), fitted.starts
        self._labels, self._bounds = labels, fitted.bounds

    def labels_of(self, cloud: Cloud) -> Array:
        asker = self._space.embed_beside(cloud, self._bounds)
        reduced, rows = self._index.nearest(asker, self._k, np.inf, self._rows)
        labels = fetch(cloud.comm, self._starts, rows, self._labels)
        votes = np.zeros(labels.shape, np.int32)
        for place in range(self._k):
            votes += (self._k - place) * ((labels == labels[:, [place]]) & (rows[:, [place]] >= 0))
        winners = np.where(reduced[:, 0] == 0, 0, votes.argmax(axis=1))
        return np.asarray(labels[np.arange(len(labels)), winners])
