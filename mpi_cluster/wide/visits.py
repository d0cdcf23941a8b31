"""Takes points to the ranks that they may have pairs with: round a ring, a few at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from mpi_cluster.base.arrays import Array, starts_of
from mpi_cluster.kernels.wide.sweep import Sweep
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route
from mpi_cluster.wide.tiles import Tiles, Vectors

VISITING_VALUES, LEAST_VISITORS = 1 << 19, 512


def room_for_guests(dims: int) -> int:
    """The most points that a rank takes in at a time."""
    return max(VISITING_VALUES // dims, LEAST_VISITORS)


@dataclass(frozen=True)
class Visit:
    """Some of this rank's points are away, while some of another's are its guests."""

    away: Array  # positions
    route: Route

    def send(self, column: Array) -> Array:
        """From a value for each position, to one for each guest. Collective."""
        return self.route.forward(column.take(self.away, axis=0))

    def host(self, column: Array, state: Array, first: int) -> Array:
        """`send` into a pass's `state`, from `first` on. Gives the guests' part of that."""
        guests: Array = state[first : first + self.route.arrivals]
        guests[:] = self.send(column)
        return guests

    def back(self, answers: Array) -> Array:
        """From a value for each guest, to one for each point that is away. Collective."""
        return self.route.back(answers)


def visits(
    comm: Comm, sweep: Sweep, tiles: Tiles, reach: Array, mutual: bool
) -> Iterator[tuple[Visit, Callable[[], None]]]:
    """Yield each visit, with the call that has its guests meet the sweep's hosts. Collective.

    If `mutual`, the tiles are the sweep's own hosts, and each pair of tiles on two ranks meets on
    just one of them. If not, the points that have a reach meet every rank's hosts, this one's
    first. The `reach` by position may shrink between visits.
    """
    numbers = np.repeat(np.arange(len(tiles.cells)), np.diff(tiles.starts))
    for step in range(mutual, comm.size):
        peer, going = (comm.rank + step) % comm.size, np.full(len(tiles), True)
        if not mutual:
            going = reach >= 0
        if step:
            route = Route(comm, np.full(len(tiles.cells), peer))
            headers = map(route.forward, (tiles.leans, tiles.cells, tiles.greatest(reach)))
            going &= route.back(sweep.wanted(*headers))[numbers]
        positions = np.flatnonzero(going).astype(np.int32)
        for start in range(0, comm.max(np.array([len(positions)]))[0], sweep.room):
            away = positions[start : start + sweep.room]
            visit = Visit(away, Route(comm, np.full(len(away), peer)))
            sent, sizes = np.unique(numbers[away], return_counts=True)
            by_tile = Route(comm, np.full(len(sent), peer)).forward
            rows, divisors = tiles.rows[away], tiles.vectors.divisors
            vectors = Vectors(
                visit.route.forward(tiles.vectors.points.take(rows, axis=0)),
                None if divisors is None else visit.route.forward(divisors[rows]),
            )
            guests = Tiles(
                vectors,
                tiles.centres,
                np.arange(len(vectors), dtype=np.int32),
                visit.send(tiles.copies),
                visit.send(tiles.lengths),
                visit.send(tiles.slacks),
                starts_of(by_tile(sizes)).astype(np.int32),
                by_tile(tiles.cells[sent]),
                by_tile(tiles.leans[sent]),
            )
            parities = by_tile((sent + (comm.rank < peer)).astype(np.uint8)) if mutual else None
            yield visit, partial(sweep.meet, guests, parities)
