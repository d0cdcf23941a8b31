"""Sends queries to the ranks whose blocks they reach, and brings the answers back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points
from mpi_cluster.domain.breakpoints import Partition
from mpi_cluster.kernels.domain import routing
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

# From the queries that arrive, and their other columns, to columns with a row for each.
Answer: TypeAlias = Callable[..., Sequence[Array]]

ROUND_VALUES = 1 << 21  # of the queries that one rank sends, or answers, at a time


@dataclass(frozen=True)
class BlockMap:
    """Where every rank's points lie. It holds no communicator: `asker` is the cloud that asks."""

    space: Space
    partition: Partition | None = None  # on one rank, there is nowhere to send a query
    boxes: Floats | None = None  # rank, lower or upper, axis: of its points

    def clearances(self, points: Points, threads: int) -> Floats:
        """For each point, a reduced distance within which no other rank has any."""
        if self.partition is None:
            return np.full(len(points), np.inf)
        periods = self.space.axis_periods(points.shape[1])
        return self.space.least_reduced(
            routing.clearances(points, self.partition.cuts, periods, threads)
        )

    def reached(
        self,
        asker: Cloud,
        queries: Points,
        reach: float | Floats,
        others: bool = False,
        only: Array | None = None,
    ) -> tuple[Array, Array]:
        """Each query's row, with each rank, or each other rank, in its reach along every axis.

        With several ranks, `only` can name the rows that may reach any.
        """
        if self.partition is None or self.boxes is None:
            rows = np.arange(0 if others else len(queries), dtype=np.int32)
            return rows, np.zeros_like(rows)
        return routing.reached(
            queries,
            np.broadcast_to(np.asarray(reach, np.float64), len(queries)),
            self.partition.cuts,
            self.partition.ranks,
            self.boxes,
            asker.comm.rank if others else -1,
            self.space.axis_periods(queries.shape[1]),
            asker.threads,
            only,
        )

    def homes(self, asker: Cloud, queries: Points) -> tuple[Array, Array]:
        """As `reached`, with the one rank whose block each query lies in."""
        if self.partition is None:
            return self.reached(asker, queries, 0)
        ranks = routing.owners(queries, self.partition.cuts, self.partition.ranks, asker.threads)
        return np.arange(len(queries), dtype=np.int32), ranks

    def reduce(
        self,
        asker: Cloud,
        reach: float,
        answer: Callable[[Points], Array],
        how: np.ufunc,
        start: Array,
    ) -> Array:
        """For each row of `asker`, `how` over `start` and the answers of the ranks in reach."""
        if self.partition is None:
            return answer(asker.points)
        pairs = self.reached(asker, asker.points, reach)
        for rows, (found,) in ask(asker, pairs, lambda queries: [answer(queries)], asker.points):
            how.at(start, rows, found)
        return start


def ask(
    asker: Cloud, pairs: tuple[Array, Array], answer: Answer, queries: Points, *columns: Array
) -> Iterator[tuple[Array, list[Array]]]:
    """Yield rows of the queries with the answers of the ranks paired with them. Collective.

    It goes in rounds, so that memory is bounded however many ranks the queries reach.
    """
    comm, (rows, ranks) = asker.comm, pairs
    route = Route(comm, ranks, None, asker.threads)
    rounds = -(-comm.most(max(len(rows), route.arrivals)) * queries.shape[1] // ROUND_VALUES)
    for turn in range(rounds):
        sent = rows[turn::rounds]
        if rounds > 1:
            route = Route(comm, ranks[turn::rounds], None, asker.threads)
        arrived = [route.forward(column.take(sent, axis=0)) for column in (queries, *columns)]
        yield sent, [route.back(column) for column in answer(*arrived)]
