"""The lasting domain: space is cut once, and each point goes once to its block's rank."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Self, TypeAlias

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

Costs: TypeAlias = Callable[[Points], Floats]  # the work for each point of a sample

SPARE_SHARE = 8  # one part in so many is kept for a halo: untouched memory costs nothing


class Domain:
    """This rank's own `points`, in global row order. On one rank nothing moves. Collective."""

    _rim: tuple[float, Array] | None = None  # for the expected reach, found with the points' box
    _room: Points | None = None  # the points, and then space for a halo

    _home: Route | None = None  # from the rows to their owners
    # Only where `distinct` has merged copies, by the rows that arrived:
    _firsts: Ints | None = None  # the one that stands for each own point,
    _places: Ints  # and the own point that each one is

    def __init__(
        self,
        cloud: Cloud,
        space: Space,
        reach: float = 0,
        costs: Costs | None = None,
        ranks: Array | None = None,
    ) -> None:
        """Cut an embedded cloud. The cuts expect halos of `reach`, and a sample's `costs`.

        Given each row's owner in `ranks`, nothing is cut, and no query can be routed by the `map`.
        """
        comm, self.cloud, self.space = cloud.comm, cloud, space
        cloud = cloud.plain() if ranks is None else cloud
        self.vectors, self.map, self.owned = cloud.vectors, BlockMap(space), len(cloud.points)
        self.layout: dict[str, Array] = {}  # for the result's /run
        if ranks is None and (comm.size > 1 or cloud.breakpoints):
            with cloud.log.stage("breakpoints"):
                partition = choose_partition(cloud, reach, costs)
                self.layout = partition.layout()
        if comm.size > 1:
            with cloud.log.stage("scatter"):
                if ranks is None:
                    self._scatter_blocks(partition, reach)
                else:
                    self._route_to(ranks)
                    self.vectors = self.vectors.moved(self.to_owners)
        cloud.log.counts["points"] = self.owned

    def _route_to(self, ranks: Array) -> Route:
        self._home = Route(self.cloud.comm, ranks, None, self.cloud.threads)
        self.owned = self._home.arrivals
        self.check_room(0)
        return self._home

    def _scatter_blocks(self, partition: Partition, reach: float) -> None:
        comm, threads, points = self.cloud.comm, self.cloud.threads, self.points
        narrow = comm.size <= 256
        home = self._route_to(owners(points, partition.cuts, partition.ranks, threads, narrow))
        spare = self.owned // SPARE_SHARE if reach else 0
        self._room = np.empty((self.owned + spare, self.cloud.dims), points.dtype)
        self.vectors = Vectors(home.forward(points, self._room[: self.owned]))
        box, rim = self._box_and_rim(partition, reach)
        boxes = comm.stack(box.astype(points.dtype)).astype(np.float64)
        self.map, self._rim = BlockMap(self.space, partition, boxes), (reach, rim)

    @property
    def points(self) -> Points:
        assert self.vectors.divisors is None
        return self.vectors.points

    @cached_property
    def masses(self) -> tuple[Ints | None, int]:
        """`summable` for the own points. Collective at first use."""
        weights, shift = summable(self.cloud)
        return None if weights is None else self.to_owners(weights), shift

    @property
    def hashes(self) -> Array:
        """For each own point, a uint64 that depends only on its coordinates."""
        return self.vectors.keys(self.cloud.threads)

    @property
    def tie_keys(self) -> Ints:
        """The `hashes` as whole numbers under 2^62. Of equally near points, the lower is taken."""
        return (self.hashes >> np.uint64(2)).view(np.int64)

    @property
    def copies(self) -> Ints:
        """The number of rows that each own point stands for."""
        return np.ones(self.owned, np.int64) if self._firsts is None else np.bincount(self._places)

    def part(self, own: Array) -> Self:
        """Some of the own points, to be indexed. Columns cannot be moved to and from them."""
        part, (masses, shift) = copy(self), self.masses
        part.vectors, part.owned = self.vectors.take(own), len(own)
        part.masses = None if masses is None else masses[own], shift
        part._rim = part._room = None
        return part

    def distinct(self, copies: int | None = None, if_over: float = 1) -> Self:
        """Each point once, at its first row, with the weight of all its copies or of so many.

        Copies share a rank, so nothing moves. Nothing is merged either unless the mean row has over
        `if_over` copies, itself included.
        """
        firsts, enough = self.vectors.first_equal(self.hashes), int(if_over * self.cloud.total)
        is_first = firsts == np.arange(len(firsts))
        pairs = len(firsts) if is_first.all() else int(np.square(np.bincount(firsts)).sum())
        if self.cloud.comm.total(min(pairs, enough + 1)) <= enough and not copies:
            return self
        kept, places = np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[firsts]
        distinct, (masses, shift) = self.part(kept), self.masses
        distinct._firsts, distinct._places, sums = kept, places, np.zeros(len(kept), np.int64)
        np.add.at(sums, places, 1 if masses is None else masses)
        distinct.masses = sums // distinct.copies * copies if copies else sums, shift
        return distinct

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

    def to_owners(self, column: Array, how: np.ufunc | None = None) -> Array:
        """From a value for each row of the cloud, to one for each own point.

        Of merged copies it is the first's, or their greatest or least by `how`.
        """
        column = column if self._home is None else self._home.forward(column)
        if self._firsts is None:
            return column
        merged: Array = column[self._firsts]
        if how is not None:
            how.at(merged, self._places, column)
        return merged

    def to_rows(self, column: Array) -> Array:
        """The way back. Values after the own points', such as a halo's, are left out."""
        column = column[: self.owned] if self._firsts is None else column[self._places]
        return column if self._home is None else self._home.back(column)

    def rows(self) -> Ints:
        """The global row of every own point."""
        return self.to_owners(self.cloud.first_row + np.arange(len(self.cloud.points)))

    def global_rows(self, own: Array) -> Ints:
        """The same, of a few."""
        own = own if self._firsts is None else self._firsts[own]
        if self._home is None:
            return own.astype(np.int64)
        return self._home.origins(own, self.cloud.first_row)

    def _box_and_rim(self, partition: Partition, reach: float) -> tuple[Floats, Array]:
        periods = self.space.axis_periods(self.cloud.dims)
        interior = partition.interior(self.cloud.comm.rank, reach, periods)
        return box_and_rim(self.points, *interior, self.cloud.threads)
