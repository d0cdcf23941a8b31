"""Ranks that draw together, and give up together if one of them fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from mpi_cluster.base.arrays import Array
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.order import to_rank_0


class GaveUp(Exception):
    """Raised on every rank alike, with the first failure as its text."""


def failure_text(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


class Team:
    """Ranks communicate only while `talking`, so one that fails knows where to meet the rest."""

    def __init__(self, comm: Comm | None = None) -> None:
        self._comm = comm or Comm()
        self.rank, self.size = self._comm.rank, self._comm.size
        self._in_step = True

    @contextmanager
    def talking(self) -> Iterator[Comm]:
        self._in_step = False
        self._agree(None)
        yield self._comm
        self._in_step = True

    @contextmanager
    def together(self) -> Iterator[None]:
        """Turn an exception on any rank into `GaveUp` on all.

        One that strikes in the middle of a message passes as it is: only an abort can follow it.
        """
        try:
            yield
        except Exception as error:
            if not self._in_step and self.size > 1:
                raise
            self._agree(failure_text(error))
        self._agree(None)

    def gather(self, *columns: Array) -> list[Array]:
        """Every rank's rows, in rank order, on rank 0. The others get none."""
        if self.size == 1:
            return list(columns)
        with self.talking() as comm:
            route = to_rank_0(comm, len(columns[0]))
            return [route.forward(column) for column in columns]

    def _agree(self, failure: str | None) -> None:
        if first := self._comm.first(failure):
            raise GaveUp(first)
