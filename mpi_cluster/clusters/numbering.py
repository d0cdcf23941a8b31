"""Numbers clusters in the order of their first rows."""

from dataclasses import replace

import numpy as np

from mpi_cluster.base.arrays import NOISE, label_type
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.clusters.table import boxes_of
from mpi_cluster.domain.merge import number_in_order
from mpi_cluster.points.cloud import Cloud


def by_first_row(cloud: Cloud, clustering: Clustering) -> Clustering:
    """Labels that no row has are dropped. Collective."""
    sums = ClusterSums(cloud, clustering.labels, clustering.count)
    rows = cloud.first_row + np.arange(len(cloud.points), dtype=np.float64)
    sizes, firsts, _ = boxes_of(sums, rows[:, None])
    numbers, used = np.full(len(sizes), NOISE, label_type(clustering.count)), sizes > 0
    numbers[used], count = number_in_order(
        cloud.comm, cloud.starts, firsts[used, 0].astype(np.int64)
    )
    return replace(clustering, labels=sums.relabelled(numbers), count=count)
