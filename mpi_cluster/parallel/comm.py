"""All communication between ranks. No other module imports mpi4py.

Every method is collective. One process without MPI is the case of one rank.
"""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from mpi_cluster.base.arrays import Array, Ints, starts_of
from mpi_cluster.errors import UserError

Value = TypeVar("Value")

# Open MPI rejects counts from 2^31 up, so longer messages go in pieces of this many elements.
MESSAGE_LIMIT = 1 << 26


class Comm:
    def __init__(self, mpi: Any = None) -> None:
        """`mpi` is an mpi4py communicator on which nobody else sends, or None for one process."""
        self._mpi = mpi
        self.rank: int = 0 if mpi is None else mpi.rank
        self.size: int = 1 if mpi is None else mpi.size
        self.bytes_sent = 0

    @classmethod
    @contextmanager
    def borrowing(cls, mpi: Any) -> Iterator["Comm"]:
        """A private copy of a caller's communicator, so that our messages never meet theirs."""
        private = None if mpi is None else mpi.Dup()
        try:
            yield cls(private)
        finally:
            if private is not None:
                private.Free()

    def allgather(self, value: Value) -> list[Value]:
        """Every rank's small Python value."""
        return [value] if self.size == 1 else list(self._mpi.allgather(value))

    def broadcast(self, value: Value) -> Value:
        """Rank 0's small Python value."""
        shared: Value = value if self.size == 1 else self._mpi.bcast(value)
        return shared

    def starts(self, count: int) -> Ints:
        """Where each rank's `count` items start when laid end to end, then their total."""
        return starts_of(self.allgather(count))

    def total(self, count: int) -> int:
        return int(self.sum(np.array([count], np.int64))[0])

    def sum(self, array: Array) -> Array:
        """Element by element. Sum integers: a sum of floats depends on the number of ranks."""
        return self._reduce(array, "SUM")

    def min(self, array: Array) -> Array:
        return self._reduce(array, "MIN")

    def max(self, array: Array) -> Array:
        return self._reduce(array, "MAX")

    def concatenate(self, array: Array) -> Array:
        """Every rank's rows, in rank order, on every rank."""
        if self.size == 1:
            return array
        starts = self.starts(len(array))
        joined = np.empty((starts[-1], *array.shape[1:]), array.dtype)
        joined[starts[self.rank] : starts[self.rank + 1]] = array
        self.bytes_sent += array.nbytes * (self.size - 1)
        flat = joined.reshape(-1).view(np.uint8)
        edges = starts * (flat.size // max(len(joined), 1))
        for done in range(0, flat.size, MESSAGE_LIMIT):
            window = np.clip(edges - done, 0, MESSAGE_LIMIT)
            piece = flat[done : done + MESSAGE_LIMIT]
            self._mpi.Allgatherv(_library().IN_PLACE, [piece, (np.diff(window), window[:-1])])
        return joined

    def transpose(self, counts: Ints) -> Ints:
        """From one number for each rank, to one number from each rank."""
        received = counts.copy()
        if self.size > 1:
            self._mpi.Alltoall(np.ascontiguousarray(counts), received)
        return received

    def exchange(self, outgoing: dict[int, Array], incoming: dict[int, Array]) -> None:
        """Send contiguous arrays to other ranks and fill others from them, keyed by rank.

        Only the ranks named take part, and their sizes must match.
        """
        requests = [
            self._mpi.Irecv(piece, source)
            for source, array in incoming.items()
            for piece in _pieces(array.reshape(-1).view(np.uint8))
        ]
        for target, array in outgoing.items():
            self.bytes_sent += array.nbytes
            pieces = _pieces(array.reshape(-1).view(np.uint8))
            requests += [self._mpi.Isend(piece, target) for piece in pieces]
        if requests:
            _library().Request.Waitall(requests)

    @contextmanager
    def agreeing(self) -> Iterator[None]:
        """If the block raises `UserError` on any rank, raise the lowest rank's on all of them.

        The block itself must not communicate.
        """
        if self.size == 1:
            yield
            return
        message = None
        try:
            yield
        except UserError as error:
            message = str(error)
        for found in self.allgather(message):
            if found is not None:
                raise UserError(found)

    def _reduce(self, array: Array, operation: str) -> Array:
        if self.size == 1:
            return array
        library, reduced = _library(), np.array(array, order="C")
        self.bytes_sent += reduced.nbytes
        for piece in _pieces(reduced.reshape(-1)):
            # MPICH's blocking one spins on each 32 kB, for a time slice if ranks share a core.
            self._mpi.Iallreduce(library.IN_PLACE, piece, getattr(library, operation)).Wait()
        return reduced


class World:
    """MPI's start and end, for a command that owns the process."""

    def __init__(self) -> None:
        """Load the MPI library, without starting it. Raises `UserError` where there is none."""
        import mpi4py

        mpi4py.rc.initialize = False
        try:
            self._all = _library().COMM_WORLD
        except (ImportError, RuntimeError) as error:
            raise UserError(
                f"No MPI library could be loaded ({str(error).splitlines()[0]}). Load your site's "
                "MPI module, or install one with: pip install mpich"
            ) from None
        self.library: str = _library().get_vendor()[0]
        self.build: str = _library().Get_library_version()
        self.comm = Comm()

    def start(self) -> None:
        # mpi4py warns on every rank of a launcher that does not match; the caller checks that.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            _library().Init_thread(_library().THREAD_FUNNELED)
        # The work has a communicator of its own, so that `meet` never mixes with its collectives.
        self.comm = Comm(self._all.Dup())

    def meet(self, seconds: float) -> Comm | None:
        """A communicator of all ranks, if all call this in time. If not, only `abort` is left."""
        arrival, deadline = self._all.Ibarrier(), time.monotonic() + seconds
        while not arrival.Test():
            if time.monotonic() > deadline:
                return None
            time.sleep(0.001)
        return Comm(self._all)

    def abort(self, status: int) -> None:
        """End every rank. Not collective, and like all here only for the main thread."""
        self._all.Abort(status)

    def close(self) -> None:
        _library().Finalize()


def _library() -> Any:
    """mpi4py's MPI module. Importing it starts MPI, so only a run with ranks does."""
    from mpi4py import MPI

    return MPI


def _pieces(flat: Array) -> list[Array]:
    return [flat[start : start + MESSAGE_LIMIT] for start in range(0, len(flat), MESSAGE_LIMIT)]
