"""The first step of Yan, Li and Dang's FCHO (2008): dense cells that share a face are a cluster.

Only occupied cells exist, each known by its Z-order code, and ranks hold ranges of those codes.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Ints, Points
from mpi_cluster.base.parameters import AUTO, COUNT, parameter
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.table import drop_small
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.base.labels import fold_rows, number_keys, relabel
from mpi_cluster.kernels.clusters.cluster_stats import count_labels
from mpi_cluster.kernels.points.zorder import coordinates_of, grid_codes
from mpi_cluster.methods.base import Method
from mpi_cluster.methods.dbscan.driver import dbscan
from mpi_cluster.parallel.order import in_ranges
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extent import SAMPLE_ROWS, Extent, extent_of
from mpi_cluster.points.grid import Axis, rounding_step
from mpi_cluster.points.space import Space

MAX_COLUMNS = 20  # which leaves 8 cells an axis
CODE_BITS = 63
AXIS_BITS = 30
FINER = 1.1  # from one trial grid to the next
FRAGMENT_CELLS = 25  # a cluster with the points of so many barely dense cells is no fragment


@dataclass(kw_only=True, eq=False, repr=False)
class DensityGrid(Method):
    name: ClassVar[str] = "grid-density"

    cells: int | str = parameter(
        AUTO | COUNT,
        "The number of cells along each axis. auto grows with the number of points, and is finer "
        "where they fill little of their box.",
        "auto",
    )
    threshold: int | str = parameter(
        AUTO | COUNT,
        "The least number of points in a dense cell. auto also raises a min_cluster_size of 1, to "
        "drop the fragments along the clusters' rims.",
        "auto",
    )

    def check_shape(self, rows: int, dims: int) -> None:
        if dims > MAX_COLUMNS:
            raise UserError(
                f"Method grid-density takes at most {MAX_COLUMNS} columns, and the points have "
                f"{dims:,}. Choose some with input.columns, or use dbscan."
            )
        if not isinstance(self.cells, str) and self.cells > _most_cells(dims):
            raise UserError(
                f"cells is {self.cells:,}, but with {dims} columns an axis can have at most "
                f"{_most_cells(dims):,}. Use fewer cells or fewer columns."
            )

    def cluster(self, cloud: Cloud) -> Clustering:
        stage = cloud.log.stage
        with stage("bin"):
            basis = GridBasis.of(cloud)
            cells = basis.choose_cells(cloud.total) if isinstance(self.cells, str) else self.cells
            axes = basis.axes(cells)
            threshold, least = self._limits(cloud.total, axes)
            slots, codes, counts = _occupied(cloud.points, axes, cloud.threads)
        with stage("link"):
            route = in_ranges(cloud.comm, codes)
            labels, count = _link(cloud, route.forward(codes), route.forward(counts), threshold)
        with stage("label"):
            chosen = {"cells": cells, "threshold": threshold, "min_cluster_size": least}
            labels = relabel(slots, route.back(labels), cloud.threads)
            clustering = drop_small(cloud, Clustering(labels, count, chosen=chosen), least)
        cloud.log.counts["points"] = len(labels)
        if clustering.count == 0:
            cloud.log.warn(
                f"Every point is noise with cells {cells:,}, threshold {threshold:,} and "
                f"min_cluster_size {least:,}. Try lower values."
            )
        return clustering

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        # A row's code, cell and label; on a fine grid, also a cell to itself.
        return 24 if dims <= 3 and isinstance(self.cells, str) else 150

    def _limits(self, rows: int, axes: list[Axis]) -> tuple[int, int]:
        """The fewest points in a dense cell, and in a cluster."""
        if not isinstance(self.threshold, str):
            return self.threshold, self.min_cluster_size
        half_mean = rows / math.prod(axis.cells for axis in axes) / 2
        threshold = max(1, round(_least_dense(rows)), round(half_mean))
        if self.min_cluster_size > 1:
            return threshold, self.min_cluster_size
        return threshold, min(math.isqrt(rows), FRAGMENT_CELLS * threshold)


@dataclass(frozen=True)
class GridBasis:
    """What every rank knows of the data, and needs to lay the same grid over it."""

    extent: Extent
    sample: Points
    steps: list[float]

    @classmethod
    def of(cls, cloud: Cloud) -> "GridBasis":
        sample = cloud.sample(SAMPLE_ROWS)
        return cls(extent_of(cloud), sample, [rounding_step(column) for column in sample.T])

    def axes(self, cells: int) -> list[Axis]:
        sides = np.where(self.extent.lengths > 0, cells, 1).tolist()
        return [Axis.over(self.extent, i, sides[i], step) for i, step in enumerate(self.steps)]

    def choose_cells(self, rows: int) -> int:
        """The usual number, raised while most of the sample stays in cells far above dense."""
        varying = max(1, int(np.count_nonzero(self.extent.lengths)))
        most = _most_cells(len(self.steps))
        usual, needed = _usual_cells(len(self.sample), varying), 3 * _least_dense(len(self.sample))

        def too_fine(trial: int) -> bool:
            slots, _, counts = _occupied(self.sample, self.axes(round(usual * FINER**trial)), 1)
            return bool(counts[counts >= needed].sum() < 0.75 * np.count_nonzero(slots != NOISE))

        trials = range(1, 1 + int(math.log(min(most, len(self.sample)) / usual, FINER)))
        refinement = FINER ** bisect_left(trials, True, key=too_fine)
        return min(most, round(_usual_cells(rows, varying) * refinement))


def _most_cells(dims: int) -> int:
    return 1 << min(AXIS_BITS, CODE_BITS // dims)


def _usual_cells(rows: int, dims: int) -> float:
    """Cells grow both finer and fuller with more points: 4 points a cell at 10,000."""
    return float(max(2, (rows / (4 * (rows / 10_000) ** 0.4)) ** (1 / dims)))


def _least_dense(rows: int) -> float:
    return float(3.6 * (rows / 10_000) ** 0.3)


def _occupied(points: Points, axes: list[Axis], threads: int) -> tuple[Array, Ints, Ints]:
    """Each point's place among the occupied cells, or NOISE; and those cells' codes and counts."""
    codes, slots = number_keys(grid_codes(points, axes, threads))
    return slots, codes, count_labels(slots, len(codes), threads)


def _link(cloud: Cloud, codes: Ints, counts: Ints, threshold: int) -> tuple[Array, int]:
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
