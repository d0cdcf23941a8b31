"""The halos that new particles would be linked to."""

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, even_starts
from mpi_cluster.base.parameters import listed
from mpi_cluster.clusters.prediction import Fit
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.methods.dbscan.prediction import BorderRule
from mpi_cluster.parallel.route import fetch
from mpi_cluster.points.cloud import Cloud


class LinkRule:
    """DBSCAN's rule, with every member of a halo as a core. Each group has its own length."""

    def __init__(self, fit: Fit) -> None:
        cloud, members, eps = fit.cloud, fit.labels != NOISE, listed(fit.values["eps"])[0]
        self._rules, self._sizes = dict[int, BorderRule](), None
        if cloud.groups is None or "linking" not in fit.values:
            self._rules[0] = BorderRule(fit, members, eps)
            return
        comm, dims = cloud.comm, fit.space.measured(cloud.dims)
        count = cloud.group_count()
        self._starts = even_starts(count, comm.size)
        self._sizes = ClusterSums(cloud, cloud.groups, count).sizes()
        largest, rows = comm.most(int(self._sizes.max(initial=0))), self._rows_of_group(cloud)
        for size in np.unique(comm.concatenate(np.unique(rows[members]))).tolist():
            length = eps * (largest / size) ** (1 / dims)  # eps is that of the largest
            self._rules[size] = BorderRule(fit, members & (rows == size), length)

    def labels_of(self, cloud: Cloud) -> Array:
        if self._sizes is None:
            return self._rules[0].labels_of(cloud)
        labels, rows = np.full(len(cloud.points), NOISE), self._rows_of_group(cloud)
        for size, rule in self._rules.items():
            own = np.flatnonzero(rows == size)
            labels[own] = rule.labels_of(cloud.bare_part(own))
        return labels

    def _rows_of_group(self, cloud: Cloud) -> Array:
        assert cloud.groups is not None and self._sizes is not None
        return fetch(cloud.comm, self._starts, cloud.groups, self._sizes)
