"""Where and when each cluster is: its group, and its first and last time. All is collective."""

import numpy as np

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.clusters.statistics import statistics_of
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.points.cloud import Cloud

TIMES = {"first_time": "min", "last_time": "max"}


def origins_of(cloud: Cloud, labels: Array, count: int) -> dict[str, Array]:
    """This rank's slices of those that the cloud has. `group` is the group's number."""
    sums, absent, found = ClusterSums(cloud, labels, count), np.zeros(len(labels), bool), {}
    if cloud.groups is not None:
        found["group"] = statistics_of(sums, cloud.groups[:, None], absent, ["min"])["min"]
    if cloud.times is not None:
        extremes = statistics_of(sums, cloud.times[:, None], absent, list(TIMES.values()))
        found |= {name: extremes[which] for name, which in TIMES.items()}
    return {name: column[:, 0] for name, column in found.items()}


def group_counts(cloud: Cloud, count: int, groups: Ints, sizes: Ints) -> dict[str, Array]:
    """This rank's slice of the groups' counts, from its slice of the clusters' table."""
    assert cloud.groups is not None
    rows, clusters = (ClusterSums(cloud, each, count) for each in (cloud.groups, groups))
    size = rows.sizes()
    return {"size": size, "clusters": clusters.sizes(), "noise": size - clusters.sizes(sizes)}


def durations(origins: dict[str, Array]) -> dict[str, Array]:
    """From `origins_of`, if that has times. For dates it is in seconds."""
    if "first_time" not in origins:
        return {}
    first, last = origins["first_time"], origins["last_time"]
    if first.dtype.kind == "f":
        return {"duration": last - first}
    steps = last.view(np.uint64) - first.view(np.uint64)  # may pass 63 bits
    return {"duration": steps / (1e9 if first.dtype.kind == "M" else 1.0)}
