"""What a user chooses among several values of eps by."""

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.points.cloud import Cloud

SWEPT_KEYS = ("linking", "eps")


def sweep_table(cloud: Cloud, sweep: list[Clustering]) -> dict[str, Array]:
    """A row for each value, the same on every rank; no columns without a sweep. Collective."""
    if not sweep:
        return {}
    sizes = (ClusterSums(cloud, each.labels, each.count).sizes() for each in sweep)
    members, largest = np.array([(each.sum(), each.max(initial=0)) for each in sizes]).T
    keys = [key for key in SWEPT_KEYS if key in sweep[0].chosen]
    return {key: np.array([each.chosen[key] for each in sweep]) for key in keys} | {
        "clusters": np.array([each.count for each in sweep]),
        "noise": cloud.total - cloud.comm.sum(members),
        "largest": cloud.comm.max(largest),
    }
