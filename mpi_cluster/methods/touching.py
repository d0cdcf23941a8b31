"""The connected sets of the cells or references that stand for the points."""

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.methods.dbscan.driver import dbscan
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

FEW_VALUES = 1 << 16  # each rank links so many sooner than the ranks could agree on blocks


def connected(cloud: Cloud, space: Space, limit: float) -> tuple[Array, int]:
    """Each row's set, numbered by first row, and their count. Collective."""
    mine = slice(None)
    if cloud.total == 0:
        return np.empty(0, np.int32), 0
    if cloud.total * cloud.dims <= FEW_VALUES:
        mine = slice(cloud.first_row, cloud.first_row + len(cloud.points))
        cloud = Cloud.of(cloud.comm.concatenate(cloud.points), threads=cloud.threads)
    found = dbscan(cloud, space, limit, 1)
    return found.labels[mine], found.count
