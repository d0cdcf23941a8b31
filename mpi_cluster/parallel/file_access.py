"""Who touches the files. A rank's rows are read and written by its proxy: itself, or rank 0."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.errors import CHANGED, UserError
from mpi_cluster.parallel.comm import Comm

PIECE_BYTES = 1 << 24  # converted and sent at a time: large writes, and no copy of a whole column


@dataclass(frozen=True)
class FileAccess:
    comm: Comm
    io: str  # "root" or "all"

    @property
    def proxy(self) -> int:
        return 0 if self.io == "root" else self.comm.rank

    @property
    def clients(self) -> range:
        """The other ranks that this one acts for."""
        return range(1, self.comm.size if self.io == "root" and self.comm.rank == 0 else 0)

    def deal(
        self,
        starts: Ints,
        read: Callable[[int, int], dict[str, Array]],
        blank: Callable[[int], dict[str, Array]],
    ) -> dict[str, Array]:
        """This rank's rows of some columns, which `read(start, stop)` gets. Collective.

        `blank(rows)` makes columns of the same form. A proxy reads one share at a time and its
        own last, so it never holds more than any other rank.
        """
        fault = None

        def share(rank: int) -> dict[str, Array]:
            nonlocal fault
            start, stop = starts[rank : rank + 2].tolist()
            # Its own rows are read last but come first, and the first faulty row is to be named.
            if self.proxy == self.comm.rank and (fault is None or rank == self.comm.rank):
                try:
                    return read(start, stop)
                except UserError as error:
                    fault = error  # clients wait for their rows, and hear of it only afterwards
            return blank(stop - start)

        for client in self.clients:
            self._send(share(client), client)
        mine = share(self.comm.rank)
        if self.proxy != self.comm.rank:
            for key in sorted(mine):
                self.comm.exchange({}, {self.proxy: mine[key]})
        with self.comm.agreeing():
            if fault is not None:
                raise fault
        return mine

    def collect(self, column: Array, dtype: np.dtype[np.generic]) -> Iterator[tuple[int, Array]]:
        """Yield (first global row, rows as `dtype`) for each piece that this rank is to write.

        Collective: every rank must run it to its end.
        """
        if self.io == "root":
            starts = self.comm.starts(len(column))
            first = int(starts[self.comm.rank])
        else:
            first = self.comm.before(len(column))
        shape = column.shape[1:]
        step = max(PIECE_BYTES // (dtype.itemsize * int(np.prod(shape))), 1)
        for row in range(0, len(column), step):
            piece = np.ascontiguousarray(column[row : row + step], dtype)
            if self.proxy == self.comm.rank:
                yield first + row, piece
            else:
                self.comm.exchange({self.proxy: piece}, {})
        for client in self.clients:
            for row in range(starts[client], starts[client + 1], step):
                piece = np.empty((min(step, starts[client + 1] - row), *shape), dtype)
                self.comm.exchange({}, {client: piece})
                yield row, piece

    @contextmanager
    def feeding(self, column: Array, dtype: np.dtype[Any]) -> Iterator[Callable[[int], Array]]:
        """Yield a function that gives the next so many of the rows that this rank is to write.

        Collective. A `UserError` in the block is raised on every rank.
        """
        pieces, fault = self.collect(column, dtype), None
        held = next(pieces, (0, np.empty(0, dtype)))[1]

        def take(count: int) -> Array:
            nonlocal held
            parts = [held[:count]]
            held = held[count:]
            while lacking := count - sum(map(len, parts)):
                _, piece = next(pieces, (0, None))
                if piece is None:
                    raise UserError(CHANGED)
                parts.append(piece[:lacking])
                held = piece[lacking:]
            return np.concatenate(parts)

        try:
            yield take
        except UserError as error:
            fault = error
        for _ in pieces:  # clients wait until their rows are taken
            pass
        with self.comm.agreeing():
            if fault is not None:
                raise fault

    def _send(self, columns: dict[str, Array], rank: int) -> None:
        for key in sorted(columns):
            self.comm.exchange({rank: columns[key]}, {})
