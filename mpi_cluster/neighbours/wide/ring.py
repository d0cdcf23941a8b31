"""Takes points to the ranks that they may have pairs with: round a ring, a few at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mpi_cluster.base.arrays import Array, starts_of
from mpi_cluster.kernels.wide.pair_scan import PairScan
from mpi_cluster.neighbours.wide.tiles import Tiles
from mpi_cluster.parallel.comm import Comm

GUEST_VALUES, LEAST_GUESTS = 1 << 19, 512  # a few megabytes, but enough points to fill two tiles


def room_for_guests(dims: int) -> int:
    """The most points that a rank takes in at a time."""
    return max(GUEST_VALUES // dims, LEAST_GUESTS)


@dataclass(frozen=True)
class Exchange:
    """Some of this rank's items go `step` ranks ahead, while it has guests from as far behind.

    Only those ranks take part in its methods.
    """

    comm: Comm
    step: int
    away: Array  # the items' positions
    guests: int

    @classmethod
    def of(cls, comm: Comm, step: int, away: Array) -> "Exchange":
        return cls(comm, step, np.zeros(1, np.int32), 1).with_items(away)

    def with_items(self, away: Array) -> "Exchange":
        """Of other items, between those ranks that this exchange has any between."""
        both = replace(self, away=self.away[:1], guests=min(self.guests, 1))
        counted = both.forward(np.full(len(both.away), len(away)))
        return replace(self, away=away, guests=int(counted.sum()))

    def pieces(self, size: int) -> Iterator["Exchange"]:
        for start in range(0, max(len(self.away), self.guests), size):
            guests = min(max(self.guests - start, 0), size)
            yield replace(self, away=self.away[start : start + size], guests=guests)

    def forward(self, values: Array) -> Array:
        """From a value for each item that is away, to one for each guest."""
        return self._pass(values, self.step, self.guests)

    def back(self, answers: Array) -> Array:
        """The other way."""
        return self._pass(answers, -self.step, len(self.away))

    def send(self, column: Array) -> Array:
        """`forward`, from a value for each position."""
        return self.forward(column.take(self.away, axis=0))

    def host(self, column: Array, state: Array, first: int) -> Array:
        """`send` into a pass's `state`, from `first` on. Gives the guests' part of that."""
        part: Array = state[first : first + self.guests]
        part[:] = self.send(column)
        return part

    def _pass(self, values: Array, step: int, count: int) -> Array:
        if not step:
            return values
        rank, size = self.comm.rank, self.comm.size
        received = np.empty((count, *values.shape[1:]), values.dtype)
        outgoing = {(rank + step) % size: np.ascontiguousarray(values)}
        self.comm.exchange(outgoing, {(rank - step) % size: received})
        return received


def ring_exchanges(
    comm: Comm, scan: PairScan, tiles: Tiles, reach: Array, mutual: bool
) -> Iterator[tuple[Exchange, Callable[[], None]]]:
    """Yield each exchange, with the call that has its guests meet the scan's hosts. Collective.

    If `mutual`, the tiles are the scan's own hosts, and each pair of tiles on two ranks meets on
    just one of them. If not, the points that have a reach meet every rank's hosts, this one's
    first. The `reach` by position may shrink between exchanges.
    """
    numbers = np.repeat(np.arange(len(tiles.cells)), np.diff(tiles.starts))
    for step in range(mutual, comm.size):
        going = np.full(len(tiles), True) if mutual else reach >= 0
        if step:
            offer = Exchange.of(comm, step, np.unique(numbers[going]))
            headers = map(offer.send, (tiles.margins, tiles.cells, tiles.greatest(reach)))
            wanted = np.zeros(len(tiles.cells), np.bool_)
            wanted[offer.away] = offer.back(scan.wanted(*headers))
            going &= wanted[numbers]
        for exchange in Exchange.of(comm, step, np.flatnonzero(going).astype(np.int32)).pieces(
            scan.room
        ):
            sent, sizes = np.unique(numbers[exchange.away], return_counts=True)
            # The two ranks' parities differ, so what one passes over, the other takes.
            parities = (sent + (comm.rank + step < comm.size)) % 2
            guests, parities = _guests(exchange, tiles, sent, sizes, parities)
            yield exchange, partial(scan.meet, guests, parities if mutual else None)


def _guests(
    exchange: Exchange, tiles: Tiles, sent: Array, sizes: Array, parities: Array
) -> tuple[Tiles, Array]:
    """The last three are for each tile that has points away."""
    vectors = tiles.vectors.take(tiles.rows[exchange.away]).moved(exchange.forward)
    of_tiles = exchange.with_items(sent)
    sizes, cells, parities = of_tiles.forward(
        np.column_stack([sizes, tiles.cells[sent], parities])
    ).T
    guests = Tiles(
        vectors,
        tiles.centres,
        np.arange(exchange.guests, dtype=np.int32),
        exchange.send(tiles.residuals),
        exchange.send(tiles.lengths),
        exchange.send(tiles.slacks),
        starts_of(sizes).astype(np.int32),
        cells.astype(np.int32),
        of_tiles.send(tiles.margins),
    )
    return guests, parities.astype(np.uint8)
