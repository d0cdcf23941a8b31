"""The one way to move a column between ranks: plan a route once, then send any column along it."""

import math
from collections.abc import Iterator

import numpy as np

from mpi_cluster.base.arrays import Array, Ints, starts_of
from mpi_cluster.kernels.base.columns import group_rows, put_runs, take_runs
from mpi_cluster.parallel.comm import Comm, Runs

# Small rounds keep the packing in cache, and need no second copy of a column. Many peers make them
# larger, so that messages stay long.
ROUND_BYTES, MOST_ROUND_BYTES = 1 << 22, 1 << 26
PEER_BYTES = 1 << 15
MAX_LOCAL_ROWS = 2**31 - 2**16  # within a rank, rows are 32-bit; kernels read a little past them


class Route:
    """Rows arrive ordered by the rank that sent them, and then as that rank had them."""

    def __init__(self, comm: Comm, targets: Array, rows: Array | None = None, threads: int = 1):
        """Send row i to rank `targets[i]`; or, given `rows`, row `rows[i]`, which may repeat."""
        self.comm = comm
        self._threads = threads
        order, counts = group_rows(np.ascontiguousarray(targets, np.int32), comm.size)
        self.rows: Array = order if rows is None else rows.astype(np.int32)[order]  # as sent
        self._sent = starts_of(counts)
        self._received = starts_of(comm.transpose(counts.astype(np.int32)))
        self.arrivals = int(self._received[-1])
        self._most = comm.most(len(order) - counts[comm.rank])  # that any rank sends to others

    @classmethod
    def to_holders(cls, comm: Comm, starts: Ints, items: Array) -> "Route":
        """Send each row to the rank whose range of `starts` holds its item."""
        return cls(comm, np.searchsorted(starts, items, side="right") - 1)

    def forward(self, column: Array, out: Array | None = None) -> Array:
        """The rows of `column` that arrive here."""
        column = np.ascontiguousarray(column)
        if out is None:
            out = np.empty((self.arrivals, *column.shape[1:]), column.dtype)
        take_runs(column, self.rows, out, *self._own, self._threads)
        for packed, firsts, outgoing, incoming in self._rounds(out):
            take_runs(column, self.rows, packed, *outgoing, firsts, self._threads)
            self.comm.trade(packed, outgoing, out, incoming)
        return out

    def back(self, answers: Array) -> Array:
        """Return one answer per arrival to the row it came from. Each row must have gone once."""
        answers = np.ascontiguousarray(answers)
        out = np.empty((len(self.rows), *answers.shape[1:]), answers.dtype)
        put_runs(out, self.rows, answers, *self._own, self._threads)
        for packed, firsts, incoming, outgoing in self._rounds(answers):
            self.comm.trade(answers, outgoing, packed, incoming)
            put_runs(out, self.rows, packed, *incoming, firsts, self._threads)
        return out

    def origins(self, arrivals: Array, first_row: int) -> Ints:
        """The global rows of a few arrivals, given this rank's first global row."""
        sources = np.searchsorted(self._received, arrivals, side="right") - 1
        ask = Route(self.comm, sources)
        places = ask.forward(arrivals - self._received[sources])
        places += np.repeat(self._sent[:-1], np.diff(ask._received))
        return ask.back(self.rows[places].astype(np.int64) + first_row)

    @property
    def _own(self) -> tuple[Ints, Ints, Ints]:
        """The run of rows that stay: its length, its start in the arrivals, and in `rows`."""
        first, last = self._sent[self.comm.rank :][:2, None]
        return last - first, self._received[self.comm.rank :][:1], first

    def _rounds(self, arrivals: Array) -> Iterator[tuple[Array, Ints, Runs, Runs]]:
        """A like share of every other rank's rows at a time.

        Yields a buffer, and where each share starts in `rows`, lies in the buffer, and arrives.
        """
        row_bytes = arrivals.itemsize * math.prod(arrivals.shape[1:])
        room = min(max(PEER_BYTES * self.comm.size, ROUND_BYTES), MOST_ROUND_BYTES)
        rounds = min(-(-self._most * row_bytes // room), self._most)
        starts, buffer = np.array([self._sent, self._received]), arrivals[:0]
        starts, left = starts[:, :-1], starts[:, 1:] - starts[:, :-1]
        left[:, self.comm.rank] = 0
        for to_come in range(rounds, 0, -1):
            shares = -(-left // to_come)
            places = starts_of(shares[0])
            if len(buffer) < places[-1]:
                buffer = np.empty((places[-1], *arrivals.shape[1:]), arrivals.dtype)
            yield buffer, starts[0], (shares[0], places[:-1]), (shares[1], starts[1])
            starts, left = starts + shares, left - shares
