"""`noise: assign`: each noise point takes the label of the nearest clustered point."""

from dataclasses import replace

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array
from mpi_cluster.clusters.clustering import ASSIGNED, Clustering
from mpi_cluster.neighbours.choice import domain_for, index_for
from mpi_cluster.neighbours.index import NOBODY
from mpi_cluster.parallel.route import fetch
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


class NearestLabel:
    """Collective. It keeps no communicator, so it serves any later call on the same ranks."""

    def __init__(self, cloud: Cloud, space: Space, labels: Array) -> None:
        """Of an embedded cloud, in which at least one point has a label."""
        rows = np.flatnonzero(labels != NOISE)
        members = cloud.bare_part(rows)
        domain = domain_for(members, space)
        self._index, self._rows = index_for(domain), domain.rows()
        self._starts, self._labels = members.starts, labels[rows]

    def fill(self, cloud: Cloud, labels: Array) -> Array:
        """The `labels` of an embedded cloud, with each NOISE replaced by its nearest member's.

        Of equally near ones it is the lowest row's. Only members of a point's own group and time
        window count, and where there is none it stays noise.
        """
        noise, limit = np.flatnonzero(labels == NOISE), self._index.space.within_group(np.inf)
        nearest = self._index.nearest(cloud.bare_part(noise), 1, limit, self._rows)[1][:, 0]
        found, filled = fetch(cloud.comm, self._starts, nearest, self._labels), labels.copy()
        filled[noise] = np.where(nearest == NOBODY, NOISE, found)
        return filled


def assign_noise(cloud: Cloud, space: Space, clustering: Clustering) -> Clustering:
    """Of an embedded cloud. Only the labels change, and `by_row` marks which. Collective."""
    labels = clustering.labels
    if clustering.count and cloud.comm.total(bool((labels == NOISE).any())):
        labels = NearestLabel(cloud, space, labels).fill(cloud, labels)
    by_row = clustering.by_row | {ASSIGNED: labels != clustering.labels}
    return replace(clustering, labels=labels, by_row=by_row)
