"""Scatters a cloud to the ranks that own its blocks, each with a halo of its neighbours' points."""

import numpy as np

from mpi_cluster.base.arrays import Array, Ints, Points
from mpi_cluster.domain.breakpoints import Partition
from mpi_cluster.kernels.domain import routing
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud


class Block:
    """The points that one rank works on: first its own, in global row order, then its halo.

    This base class is the whole cloud on one rank, where nothing needs to move.
    """

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self.owned, self.halo = len(cloud.points), 0
        self.shared: Array = np.empty(0, np.int32)  # own rows, once for each halo that has them
        self.points = cloud.points

    def take_points(self) -> Points:
        """Hand the points over, so that they can be freed once indexed."""
        points = self.points
        del self.points
        return points

    def scatter(self, column: Array) -> Array:
        """From a value for each row of the cloud, to one for each point here."""
        return column

    def to_halo(self, values: Array) -> Array:
        """From a value for each `shared` row, to one for each halo point."""
        return values

    def global_rows(self, rows: Array) -> Ints:
        return rows.astype(np.int64)

    def gather(self, column: Array) -> Array:
        """From a value for each point here, to one for each row of the cloud."""
        return column


class ScatteredBlock(Block):
    def __init__(self, cloud: Cloud, partition: Partition, reach: float, periods: Array) -> None:
        comm, threads, cuts, ranks = cloud.comm, cloud.threads, partition.cuts, partition.ranks
        self.cloud = cloud
        self._home = Route(comm, routing.owners(cloud.points, cuts, ranks, threads), None, threads)
        self.owned = self._home.arrivals
        # A rank without points of its own needs no halo.
        ranks = np.where(np.array(comm.allgather(self.owned))[ranks], ranks, np.int32(comm.rank))
        points = self._home.forward(cloud.points)
        rows, targets = routing.halo(points, cuts, ranks, comm.rank, reach, periods, threads)
        self._halo = Route(comm, targets, None, threads)
        self.shared, self.halo = rows, self._halo.arrivals
        self.points = self._with_halo(points)

    def scatter(self, column: Array) -> Array:
        return self._with_halo(self._home.forward(column))

    def to_halo(self, values: Array) -> Array:
        return self._halo.forward(values)

    def global_rows(self, rows: Array) -> Ints:
        return self._home.origins(rows, self.cloud.first_row)

    def gather(self, column: Array) -> Array:
        return self._home.back(column[: self.owned])

    def _with_halo(self, own: Array) -> Array:
        halo = self.to_halo(own.take(self.shared, axis=0))
        own.resize((self.owned + len(halo), *own.shape[1:]), refcheck=False)  # with no copy
        own[self.owned :] = halo
        return own
