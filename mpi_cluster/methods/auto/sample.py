"""A sample that no order of the rows changes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.clusters.pair_counts import GOLDEN
from mpi_cluster.neighbours.probes import lowest_hashes
from mpi_cluster.points.cloud import Cloud

# So few that a trial takes milliseconds; with many columns, fewer still.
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

    @cached_property
    def points(self) -> Floats:
        """Collective at first use."""
        return self.take(self.cloud.points).astype(np.float64)
