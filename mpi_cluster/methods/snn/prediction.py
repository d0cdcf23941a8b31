"""The labels that a finished fit gives new points."""

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.clusters.prediction import Fit
from mpi_cluster.neighbours.choice import list_domain_for, list_index_for
from mpi_cluster.parallel.route import fetch
from mpi_cluster.points.cloud import Cloud


class NeighboursVote:
    """A point's `k` nearest fitted points vote, with weights from `k` for the nearest down to 1.

    A fitted point gets its own label.
    """

    def __init__(self, fit: Fit) -> None:
        self._k = k = fit.values["neighbours"]
        domain = list_domain_for(fit.cloud, fit.space, k, fit.values["exact"]).distinct()
        self._index, self._rows = list_index_for(domain), domain.rows()
        self._starts, self._labels = fit.cloud.starts, fit.labels

    def labels_of(self, cloud: Cloud) -> Array:
        reduced, rows = self._index.near(cloud, self._k, self._rows)
        labels = fetch(cloud.comm, self._starts, rows, self._labels)
        votes = np.zeros(labels.shape, np.int32)
        for place in range(self._k):
            votes += (self._k - place) * ((labels == labels[:, [place]]) & (rows[:, [place]] >= 0))
        winners = np.where(reduced[:, 0] == 0, 0, votes.argmax(axis=1))
        return np.asarray(labels[np.arange(len(labels)), winners])
