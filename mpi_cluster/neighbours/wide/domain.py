"""A domain for many columns: ranks get whole cells, so that clumps stay together."""

from typing import Self

import numpy as np

from mpi_cluster.base.arrays import Array, Ints, starts_of
from mpi_cluster.domain.blocks import Costs, Domain
from mpi_cluster.kernels.points.hashing import splitmix64
from mpi_cluster.neighbours.wide.cells import VoronoiCells
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


class CellDomain(Domain):
    """`keys` has each own point's place in the `cells`."""

    def __init__(
        self, cloud: Cloud, space: Space, cells: VoronoiCells, reach: float, costs: Costs | None
    ) -> None:
        """If the user gave breakpoints, the ranks get blocks after all. Collective."""
        comm, self.cells, self.space = cloud.comm, cells, space
        with cloud.log.stage("breakpoints" if comm.size > 1 else "index"):
            keys, ranks = self._deal(cloud)
        super().__init__(cloud, space, reach, costs, ranks)
        with cloud.log.stage("scatter" if comm.size > 1 else "index"):
            self.keys = self.to_owners(keys)
        cloud.log.counts["halo"] = 0

    def _deal(self, cloud: Cloud) -> tuple[Ints, Array | None]:
        """Each row's key and rank."""
        comm, keys = cloud.comm, self.cells.keys(cloud.vectors, cloud.threads)
        if cloud.breakpoints:
            return keys, None
        if comm.size == 1:
            return keys, np.zeros(len(keys), np.uint8)
        return keys, _in_runs(comm, self.cells, keys)

    def part(self, own: Array) -> Self:
        part = super().part(own)
        part.keys = self.keys[own]
        return part


def _in_runs(comm: Comm, cells: VoronoiCells, keys: Ints) -> Ints:
    """Each row's rank: runs of cells. Where one is parted, a hash keeps its copies together."""
    cell, hashes = keys >> 32, (splitmix64(keys) >> np.uint64(1)).astype(np.int64)
    sizes = comm.sum(np.bincount(cell, minlength=len(cells.centres)))
    strays = cells.stray_distance < np.inf  # they meet nearly all others, so every rank takes some
    sizes[0] *= not strays
    places = starts_of(sizes)[cell] + hashes % sizes.clip(1)[cell]
    ranks = places * comm.size // max(sizes.sum(), 1)
    return np.where(strays & (cell == 0), hashes % comm.size, ranks)
