"""The one way to move a column between ranks: plan a route once, then send any column along it."""

import math
from collections.abc import Iterator

import numpy as np

from mpi_cluster.base.arrays import Array, Ints, starts_of
from mpi_cluster.kernels.base.columns import group_rows, put_rows, take_rows
from mpi_cluster.parallel.comm import Comm

# Small rounds keep the packing in cache, and need no second copy of a column.
ROUND_BYTES = 1 << 22
LEAST_PIECE_BYTES = 1 << 17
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
        self._received = starts_of(comm.transpose(counts))
        self.arrivals = int(self._received[-1])

    @classmethod
    def to_holders(cls, comm: Comm, starts: Ints, items: Array) -> "Route":
        """Send each row to the rank whose range of `starts` holds its item."""
        return cls(comm, np.searchsorted(starts, items, side="right") - 1)

    def forward(self, column: Array, out: Array | None = None) -> Array:
        """The rows of `column` that arrive here."""
        column = np.ascontiguousarray(column)
        if out is None:
            out = np.empty((self.arrivals, *column.shape[1:]), column.dtype)
        for rows, incoming in self._rounds(out):
            if self.comm.rank in rows:
                own = rows.pop(self.comm.rank), incoming.pop(self.comm.rank)
                take_rows(column, *own, self._threads)
            outgoing = {
                to: take_rows(column, each, None, self._threads) for to, each in rows.items()
            }
            self.comm.exchange(outgoing, incoming)
        return out

    def back(self, answers: Array) -> Array:
        """Return one answer per arrival to the row it came from. Each row must have gone once."""
        answers = np.ascontiguousarray(answers)
        out = np.empty((len(self.rows), *answers.shape[1:]), answers.dtype)
        for rows, outgoing in self._rounds(answers):
            if self.comm.rank in rows:
                own = rows.pop(self.comm.rank), outgoing.pop(self.comm.rank)
                put_rows(out, *own, self._threads)
            incoming = {rank: np.empty_like(out[: len(each)]) for rank, each in rows.items()}
            self.comm.exchange(outgoing, incoming)
            for rank, returned in incoming.items():
                put_rows(out, rows[rank], returned, self._threads)
        return out

    def origins(self, arrivals: Array, first_row: int) -> Ints:
        """The global rows of a few arrivals, given this rank's first global row."""
        sources = np.searchsorted(self._received, arrivals, side="right") - 1
        ask = Route(self.comm, sources)
        places = ask.forward(arrivals - self._received[sources])
        places += np.repeat(self._sent[:-1], np.diff(ask._received))
        return ask.back(self.rows[places].astype(np.int64) + first_row)

    def _rounds(self, arrivals: Array) -> Iterator[tuple[dict[int, Array], dict[int, Array]]]:
        """A piece at a time, by rank: the rows that go there, and the arrivals from there."""
        row_bytes = max(arrivals.itemsize * math.prod(arrivals.shape[1:]), 1)
        step = max(ROUND_BYTES // self.comm.size, LEAST_PIECE_BYTES, row_bytes) // row_bytes
        longest = max(np.diff(self._sent).max(), np.diff(self._received).max())
        for done in range(0, longest, step):
            yield (
                _pieces(self.rows, self._sent, done, step),
                _pieces(arrivals, self._received, done, step),
            )


def _pieces(array: Array, starts: Ints, done: int, step: int) -> dict[int, Array]:
    ranks = np.flatnonzero(np.diff(starts) > done).tolist()
    return {rank: array[starts[rank] + done : starts[rank + 1]][:step] for rank in ranks}
