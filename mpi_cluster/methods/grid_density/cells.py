"""The occupied cells of a grid, each known by its Z-order code, and the clusters of dense ones."""

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Ints, Points
from mpi_cluster.kernels.base.labels import fold_rows, number_keys
from mpi_cluster.kernels.clusters.cluster_pass import count_labels
from mpi_cluster.kernels.points.zorder import coordinates_of, grid_codes
from mpi_cluster.methods.dbscan.driver import dbscan
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.grid import Axis
from mpi_cluster.points.space import Space

CODE_BITS = 63  # a code is an int64, and negative for no cell
AXIS_BITS = 30  # a cell's coordinate is an int32


def most_cells(dims: int) -> int:
    """Along one axis."""
    return 1 << min(AXIS_BITS, CODE_BITS // dims)


def occupied(points: Points, axes: list[Axis], threads: int = 1) -> tuple[Array, Ints, Ints]:
    """Each point's place among the occupied cells, or NOISE; and those cells' codes and counts."""
    codes, slots = number_keys(grid_codes(points, axes, threads))
    return slots, codes, count_labels(slots, len(codes), threads)


def link(cloud: Cloud, codes: Ints, counts: Ints, threshold: int) -> tuple[Array, int]:
    """A label for each of the ranks' partial counts that met here, and the number of clusters."""
    cells, places = np.unique(codes, return_inverse=True)
    totals = np.zeros(len(cells), np.int64)
    fold_rows(totals[:, None], places, counts[:, None], np.add)
    dense = totals >= threshold
    centres = Cloud.of(coordinates_of(cells[dense], cloud.dims), cloud.comm, cloud.threads)
    if centres.total == 0:
        return np.full(len(codes), NOISE, np.int32), 0
    linked = dbscan(centres, Space("manhattan"), 1.0, 1)
    labels = np.full(len(cells), NOISE, linked.labels.dtype)
    labels[dense] = linked.labels
    return labels[places], linked.count
