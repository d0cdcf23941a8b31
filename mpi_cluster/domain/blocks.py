"""The lasting domain: space is cut once, and each point goes once to its block's rank."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points
from mpi_cluster.domain.breakpoints import Partition, choose_partition
from mpi_cluster.domain.queries import BlockMap
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.domain.routing import box_and_rim, owners
from mpi_cluster.parallel.route import MAX_LOCAL_ROWS, Route
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space
from mpi_cluster.points.vectors import Vectors
from mpi_cluster.points.weights import summable
from mpi_cluster.wide.cells import Cells

SPARE_SHARE = 8  # one part in so many is kept for a halo: untouched memory costs nothing


class Domain:
    """This rank's own `points`, in global row order. On one rank nothing moves. Collective."""

    cells: Cells | None = None  # where `domain_for` finds them better than the tree,
    keys: Ints  # and each own point's place in them
    _rim: tuple[float, Array] | None = None  # for the expected reach, found with the points' box
    _room: Points | None = None  # the points, and then space for a halo

    def __init__(
        self,
        cloud: Cloud,
        space: Space,
        reach: float = 0,
        costs: Callable[[Points], Floats] | None = None,
    ) -> None:
        """Cut an embedded cloud. The cuts expect halos of `reach`, and a sample's `costs`."""
        comm, self.cloud, self.space = cloud.comm, cloud, space
        cloud = cloud.plain()
        self.vectors = cloud.vectors
        self.layout: dict[str, Array] = {}  # for the result's /run
        self.map, self._home, self.owned = BlockMap(space), None, len(cloud.points)
        if comm.size > 1 or cloud.breakpoints:
            with cloud.log.stage("breakpoints"):
                partition = choose_partition(cloud, reach, costs)
                self.layout = partition.layout()
        if comm.size > 1:
            with cloud.log.stage("scatter"):
                narrow = comm.size <= 256
                ranks = owners(cloud.points, partition.cuts, partition.ranks, cloud.threads, narrow)
                self._home = Route(comm, ranks, None, cloud.threads)
                del ranks
                self.owned = self._home.arrivals
                self.check_room(0)
                spare = self.owned // SPARE_SHARE if reach else 0
                self._room = np.empty((self.owned + spare, cloud.dims), cloud.points.dtype)
                self.vectors = Vectors(self._home.forward(cloud.points, self._room[: self.owned]))
                box, rim = self._box_and_rim(partition, reach)
                boxes = comm.stack(box.astype(self.points.dtype)).astype(np.float64)
                self.map, self._rim = BlockMap(space, partition, boxes), (reach, rim)
        cloud.log.counts["points"] = self.owned

    @property
    def points(self) -> Points:
        assert self.vectors.divisors is None
        return self.vectors.points

    @cached_property
    def masses(self) -> tuple[Ints | None, int]:
        """`summable` for the own points. Collective at first use."""
        weights, shift = summable(self.cloud)
        return None if weights is None else self.to_owners(weights), shift

    def rim(self, reach: float) -> Array | None:
        """The own points that may have another block within `reach`; None on one rank."""
        known, self._rim = self._rim, None
        if known is not None and reach <= known[0]:
            return known[1]
        partition = self.map.partition
        return None if partition is None else self._box_and_rim(partition, reach)[1]

    def take_points(self, halo: Points) -> Points:
        """Hand the own points over, followed by others. With room for those, nothing is copied."""
        points, room, self._room = self.points, self._room, None
        del self.vectors
        if room is None or len(room) < self.owned + len(halo):
            return np.concatenate([points, halo]) if len(halo) else points
        room[self.owned :][: len(halo)] = halo
        return room[: self.owned + len(halo)]

    def check_room(self, halo: int) -> None:
        with self.cloud.comm.agreeing():
            if self.owned + halo > MAX_LOCAL_ROWS:
                raise UserError(
                    f"Rank {self.cloud.comm.rank} would hold {self.owned:,} points and a halo of "
                    f"{halo:,}, over the limit of {MAX_LOCAL_ROWS:,}. Use more ranks, other "
                    "breakpoints or a smaller eps."
                )

    def to_owners(self, column: Array) -> Array:
        """From a value for each row of the cloud, to one for each own point."""
        return column if self._home is None else self._home.forward(column)

    def to_rows(self, column: Array) -> Array:
        """The way back. Values after the own points', such as a halo's, are left out."""
        return column if self._home is None else self._home.back(column[: self.owned])

    def global_rows(self, own: Array) -> Ints:
        """Of a few own points."""
        if self._home is None:
            return own.astype(np.int64)
        return self._home.origins(own, self.cloud.first_row)

    def _box_and_rim(self, partition: Partition, reach: float) -> tuple[Floats, Array]:
        periods = self.space.axis_periods(self.cloud.dims)
        interior = partition.interior(self.cloud.comm.rank, reach, periods)
        return box_and_rim(self.points, *interior, self.cloud.threads)
