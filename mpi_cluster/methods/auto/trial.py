"""A sample that no order of the rows changes, and what the peaks of one show."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.clusters.clarity import CLEAR, clarity_of
from mpi_cluster.clusters.pair_counts import GOLDEN
from mpi_cluster.methods.auto.columns import made_by_one_column
from mpi_cluster.methods.peaks.background import Background
from mpi_cluster.methods.peaks.doubts import doubts_of
from mpi_cluster.methods.peaks.method import PeakClimbing
from mpi_cluster.methods.peaks.outputs import clustering_of
from mpi_cluster.neighbours.probes import lowest_hashes
from mpi_cluster.points.cloud import Cloud

SAMPLE_POINTS, LEAST_POINTS, SAMPLE_VALUES = 2048, 256, 1 << 19


@dataclass(frozen=True)
class Sample:
    """Of the distinct points, and the same on every rank."""

    cloud: Cloud
    rows: Array  # this rank's
    order: Array  # of all ranks' rows, without copies

    @classmethod
    def of(cls, cloud: Cloud) -> "Sample":
        """Collective."""
        hashes = cloud.vectors.keys(cloud.threads)
        if cloud.groups is not None:
            hashes += cloud.groups.astype(np.uint64) * GOLDEN
        size = int(np.clip(SAMPLE_VALUES // cloud.dims, LEAST_POINTS, SAMPLE_POINTS))
        share = min(size / cloud.total, 1)
        while True:
            rows = lowest_hashes(hashes, share)
            keys, firsts = np.unique(hashes[rows], return_index=True)
            order = np.unique(cloud.comm.concatenate(keys.view(np.int64)), return_index=True)[1]
            if share == 1 or len(order) >= size // 2:
                return cls(cloud, rows[firsts], order[: 2 * size])
            share = min(4 * share, 1)

    def take(self, column: Array) -> Array:
        """Collective."""
        return np.asarray(self.cloud.comm.concatenate(column[self.rows])[self.order])

    def points(self) -> Floats:
        """Collective."""
        return self.take(self.cloud.points).astype(np.float64)


@dataclass(frozen=True)
class Trial:
    """Every rank makes it alone."""

    labels: Array
    count: int
    clarity: float
    background: bool

    @classmethod
    def of(cls, points: Floats, method: PeakClimbing) -> "Trial":
        cloud = Cloud.of(np.ascontiguousarray(points))
        background = Background.of(method.tested_peaks(cloud))
        found = clustering_of(background, 1)
        doubts = doubts_of(cloud, background, found) + made_by_one_column(points, found.labels, ())
        return cls(found.labels, found.count, clarity_of(doubts), background.is_found)

    @property
    def clear_clusters(self) -> int:
        return self.count if self.clarity >= CLEAR else 0
