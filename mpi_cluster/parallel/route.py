"""The one way to move a column between ranks: plan a route once, then send any column along it."""

import math
import pickle
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from mpi_cluster.base.arrays import Array, Ints, starts_of
from mpi_cluster.kernels.base.columns import group_rows, put_rows, put_runs, take_runs
from mpi_cluster.parallel.comm import Comm, Runs

# Small rounds keep the packing in cache, and need no second copy of a column. Many peers make them
# larger, so that messages stay long.
ROUND_BYTES, MOST_ROUND_BYTES = 1 << 23, 1 << 26
PEER_BYTES = 1 << 15
SMALL_BYTES = 1 << 18  # copying so many again takes less time than planning rounds does
FETCHED = 1 << 18  # items that a rank asks others for at a time
MAX_LOCAL_ROWS = 2**31 - 2**16  # within a rank, rows are 32-bit; kernels read a little past them

Moves: TypeAlias = tuple[Ints, Ints, Ints]  # by run: its length, its place, its start in `rows`


class Route:
    """Rows arrive ordered by the rank that sent them, and then as that rank had them."""

    def __init__(self, comm: Comm, targets: Array, rows: Array | None = None, threads: int = 1):
        """Send row i to rank `targets[i]`; or, given `rows`, row `rows[i]`, which may repeat."""
        self.comm = comm
        self._threads = threads
        kind = np.uint8 if targets.dtype == np.uint8 else np.int32
        order, counts = group_rows(np.ascontiguousarray(targets, kind), comm.size)
        self.rows: Array = order if rows is None else rows.astype(np.int32)[order]  # as sent
        self._sent = starts_of(counts)
        told = np.empty((comm.size, 2), np.int32)
        told[:, 0], told[:, 1] = counts, len(order) - counts[comm.rank]
        told = comm.transpose(told)
        self._received = starts_of(told[:, 0])
        self.arrivals = int(self._received[-1])
        self._most = int(told[:, 1].max())  # that any rank sends to others
        self._sent_runs = counts, self._sent[:-1]
        self._received_runs = told[:, 0].astype(np.int64), self._received[:-1]

    @classmethod
    def to_holders(cls, comm: Comm, starts: Ints, items: Array) -> "Route":
        """Send each row to the rank whose range of `starts` holds its item."""
        return cls(comm, np.searchsorted(starts, items, side="right") - 1)

    def forward(self, column: Array, out: Array | None = None) -> Array:
        """The rows of `column` that arrive here."""
        column = np.ascontiguousarray(column)
        if out is None:
            out = np.empty((self.arrivals, *column.shape[1:]), column.dtype)
        if column.dtype.hasobject:
            out[:] = self._as_pickles(column[self.rows], self._sent)
            return out
        if self._is_small(out):
            packed = column.take(self.rows, axis=0)
            self.comm.trade(packed, self._sent_runs, out, self._received_runs)
            return out
        for own, others, packed, arriving in self._rounds(out):
            take_runs(column, self.rows, out, *own, self._threads)
            if self._most:
                take_runs(column, self.rows, packed, *others, self._threads)
                self.comm.trade(packed, others[:2], out, arriving)
        return out

    def back(self, answers: Array) -> Array:
        """Return one answer per arrival to the row it came from. Each row must have gone once."""
        answers = np.ascontiguousarray(answers)
        out = np.empty((len(self.rows), *answers.shape[1:]), answers.dtype)
        if answers.dtype.hasobject:
            out[self.rows] = self._as_pickles(answers, self._received)
            return out
        if self._is_small(out):
            packed = np.empty_like(out)
            self.comm.trade(answers, self._received_runs, packed, self._sent_runs)
            put_rows(out, self.rows, packed, 1)
            return out
        for own, others, packed, arriving in self._rounds(answers):
            if self._most:
                self.comm.trade(answers, arriving, packed, others[:2])
                put_runs(out, self.rows, packed, *others, self._threads)
            put_runs(out, self.rows, answers, *own, self._threads)
        return out

    def origins(self, arrivals: Array, first_row: int) -> Ints:
        """The global rows of a few arrivals, given this rank's first global row."""
        sources = np.searchsorted(self._received, arrivals, side="right") - 1
        ask = Route(self.comm, sources)
        places = ask.forward(arrivals - self._received[sources])
        places += np.repeat(self._sent[:-1], np.diff(ask._received))
        return ask.back(self.rows[places].astype(np.int64) + first_row)

    def _is_small(self, column: Array) -> bool:
        """Whether one round moves it, in which this rank may as well send to itself too."""
        row_bytes = column.itemsize * math.prod(column.shape[1:])
        return (
            0 < self._most * row_bytes <= ROUND_BYTES and len(self.rows) * row_bytes <= SMALL_BYTES
        )

    def _as_pickles(self, objects: Array, starts: Ints) -> Array:
        """Send each rank its run of rows that hold Python objects, such as long names."""
        if self.comm.size == 1:
            return objects
        parcels = [pickle.dumps(run) for run in np.split(objects, starts[1:-1])]
        sizes = np.array(list(map(len, parcels)))
        arriving = self.comm.transpose(sizes)
        places, data = starts_of(arriving), np.frombuffer(b"".join(parcels), np.uint8)
        received = np.empty(places[-1], np.uint8)
        self.comm.trade(data, (sizes, starts_of(sizes)[:-1]), received, (arriving, places[:-1]))
        return np.concatenate([pickle.loads(received[place:].data) for place in places[:-1]])

    def _rounds(self, arrivals: Array) -> Iterator[tuple[Moves, Moves, Array, Runs]]:
        """A like share of every rank's rows at a time, so that a column is read about once.

        Yields the moves of the rows that stay, those of the others into a buffer, that buffer, and
        where the other ranks' shares lie among the arrivals.
        """
        row_bytes, me = arrivals.itemsize * math.prod(arrivals.shape[1:]), self.comm.rank
        room = min(max(PEER_BYTES * self.comm.size, ROUND_BYTES), MOST_ROUND_BYTES)
        room = max(room, self.comm.least_message * self.comm.size)
        rounds = max(min(-(-self._most * row_bytes // room), self._most), 1)
        edges, buffer = np.array([self._sent, self._received]), np.empty_like(arrivals[:0])
        starts = edges[:, :-1]
        for to_come in range(rounds, 0, -1):
            shares = -((starts - edges[:, 1:]) // to_come)
            own = shares[0, me : me + 1].copy(), starts[1, me : me + 1], starts[0, me : me + 1]
            following, shares[:, me] = starts + shares, 0
            places = starts_of(shares[0])
            if len(buffer) < places[-1]:
                buffer = np.empty((places[-1], *arrivals.shape[1:]), arrivals.dtype)
            yield own, (shares[0], places[:-1], starts[0]), buffer, (shares[1], starts[1])
            starts = following


def fetch(comm: Comm, starts: Ints, items: Ints, column: Array) -> Array:
    """`column[items]`, where each rank holds its range of `starts`. Collective.

    A negative item gives any value.
    """
    flat, first = items.reshape(-1), starts[comm.rank]
    values = np.zeros((len(flat), *column.shape[1:]), column.dtype)
    if len(column):
        column.take(flat - first if first else flat, axis=0, out=values, mode="clip")
    if comm.size > 1:
        abroad = np.flatnonzero((flat >= first + len(column)) | ((flat < first) & (flat >= 0)))
        for start in range(0, comm.most(len(abroad)), FETCHED):
            some = abroad[start : start + FETCHED]
            route = Route.to_holders(comm, starts, flat[some])
            values[some] = route.back(column[route.forward(flat[some]) - first])
    return values.reshape(items.shape + column.shape[1:])
