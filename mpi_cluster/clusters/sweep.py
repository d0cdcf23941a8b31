"""Several levels from one run, and what a user chooses among them by."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.points.cloud import Cloud


def at_each_level(clustering: Clustering, change: Callable[[Clustering], Clustering]) -> Clustering:
    """`change`, made to the answer and to every level of its sweep."""
    first = change(replace(clustering, sweep=[]))
    if not clustering.sweep:
        return first
    head, *others = clustering.sweep
    return replace(first, sweep=[replace(first, chosen=head.chosen), *map(change, others)])


def sweep_table(cloud: Cloud, sweep: list[Clustering]) -> dict[str, Array]:
    """A row for each value, the same on every rank; no columns without a sweep. Collective."""
    if not sweep:
        return {}
    sizes = (ClusterSums(cloud, each.labels, each.count).sizes() for each in sweep)
    members, largest = np.array([(each.sum(), each.max(initial=0)) for each in sizes]).T
    return {key: np.array([each.chosen[key] for each in sweep]) for key in sweep[0].chosen} | {
        "clusters": np.array([each.count for each in sweep]),
        "noise": cloud.total - cloud.comm.sum(members),
        "largest": cloud.comm.max(largest),
    }
