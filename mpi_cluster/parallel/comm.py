"""All communication between ranks. No other module imports mpi4py.

Every method is collective. One process without MPI is the case of one rank.

MPI may use a nonblocking call's arguments until it completes. mpi4py 4.1 keeps them alive for every
call used here but `Iallreduce` and `Iexscan`, whose arrays must outlive the wait. `Iallgatherv`
cannot be used at all: mpi4py frees its own copy of the counts on return.
"""

import math
import pickle
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import numpy as np

from mpi_cluster.base.arrays import Array, Ints, starts_of
from mpi_cluster.errors import RowError, UserError
from mpi_cluster.parallel.launch import ranks_per_core

Value = TypeVar("Value")
Runs: TypeAlias = tuple[Array, Array]  # for each rank: a number of rows, and the first of them

# Open MPI rejects counts from 2^31 up, so longer messages go in pieces of this many elements.
MESSAGE_LIMIT = 1 << 26
# Where ranks outnumber cores, a waiting one polls for a moment and then sleeps: while the others
# have their turn, or for a share of its wait so far.
POLLS, TURN_SECONDS, NAP_SHARE, LONGEST_NAP = 32, 3e-5, 1 / 3, 0.05


class Comm:
    def __init__(self, mpi: Any = None, library: Any = None) -> None:
        """`mpi` is a communicator on which nobody else sends, or None for one process.

        It is mpi4py's, unless another `library` stands in for that.
        """
        self._mpi = mpi
        self._library: Any = library or (None if mpi is None else _library())
        self.rank: int = 0 if mpi is None else mpi.rank
        self.size: int = 1 if mpi is None else mpi.size
        self.bytes_sent = 0
        self.least_message = 0  # bytes: a route cuts what it sends to a rank no shorter
        self._crowding = 0 if mpi is None else ranks_per_core()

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

    @contextmanager
    def split(self, colour: int) -> Iterator["Comm"]:
        """The ranks that give the same `colour`, in their order."""
        part = Comm(None if self.size == 1 else self._mpi.Split(colour), self._library)
        yield part
        self.bytes_sent += part.bytes_sent
        if self.size > 1:
            part._mpi.Free()

    def allgather(self, value: Value) -> list[Value]:
        """Every rank's small Python value. Where a reduction will do, it costs far less."""
        if self.size == 1:
            return [value]
        mine = _pickled(value)
        starts = self.starts(len(mine))
        joined = self._join(mine, starts).data
        return [pickle.loads(joined[start:]) for start in starts[:-1].tolist()]

    def broadcast(self, value: Value, root: int = 0) -> Value:
        """One rank's Python value."""
        if self.size == 1:
            return value
        data = _pickled(value if self.rank == root else None)
        length = np.array([len(data)])
        self.fill(length, root)
        if self.rank != root:
            data = np.empty(length[0], np.uint8)
        self.fill(data, root)
        return value if self.rank == root else pickle.loads(data.data)

    def fill(self, array: Array, root: int = 0) -> None:
        """Overwrite a contiguous array with one rank's."""
        if self.size > 1:
            for piece in _pieces(_bytes(array)):
                self._wait(self._mpi.Ibcast(piece, root))

    def first(self, value: Value | None) -> Value | None:
        """The value of the lowest rank that has one."""
        lowest = int(self.min(np.array([self.size if value is None else self.rank]))[0])
        return None if lowest == self.size else self.broadcast(value, lowest)

    def starts(self, count: int) -> Ints:
        """Where each rank's `count` items start when laid end to end, then their total."""
        return starts_of(self._join(np.array([count], np.int64), np.arange(self.size + 1)))

    def before(self, count: int) -> int:
        """This rank's entry of `starts`."""
        own, found = np.array([count], np.int64), np.zeros(1, np.int64)
        if self.size > 1:
            self._wait(self._mpi.Iexscan(own, found))
        return int(found[0]) if self.rank else 0

    def total(self, count: int) -> int:
        return int(self.sum(np.array([count], np.int64))[0])

    def most(self, count: int) -> int:
        return int(self.max(np.array([count], np.int64))[0])

    def name_of_most(self, counts: Array, names: Ints) -> int:
        """The name that goes with the greatest of any rank's counts. Each rank has at least one."""
        own = counts.argmax()
        return self.most(names[own] if counts[own] == self.most(counts[own]) else -1)

    def sum(self, array: Array) -> Array:
        """Element by element. Sum integers: a sum of floats depends on the number of ranks."""
        return self._reduce(array, "SUM")

    def min(self, array: Array) -> Array:
        return self._reduce(array, "MIN")

    def max(self, array: Array) -> Array:
        return self._reduce(array, "MAX")

    def extremes(self, lows: Array | float, highs: Array | float) -> tuple[Array, Array]:
        """The `min` of the one and the `max` of the other, which are floats, in one call."""
        least, negated = self.min(np.array([lows, np.negative(highs)], np.float64))
        return least, -negated

    def concatenate(self, array: Array) -> Array:
        """Every rank's rows, in rank order, on every rank."""
        if array.dtype.hasobject:
            return np.concatenate(self.allgather(array))
        return array if self.size == 1 else self._join(array, self.starts(len(array)))

    def stack(self, array: Array) -> Array:
        """Every rank's array, where all have one shape."""
        return self._join(array[None], np.arange(self.size + 1))

    def transpose(self, counts: Array) -> Array:
        """From a number, or a row of them, for each rank, to one from each rank."""
        received = counts.copy()
        if self.size > 1:
            self._wait(self._mpi.Ialltoall(np.ascontiguousarray(counts), received))
        return received

    def trade(self, outgoing: Array, sent: Runs, incoming: Array, received: Runs) -> None:
        """Send a run of a contiguous array's rows to each rank, and fill a run of another from it.

        MPI counts in rows here, so an array may pass 2 GB. One run must not. Even empty arrays must
        not share an address, which Open MPI takes to mean in place.
        """
        row_bytes = outgoing.itemsize * math.prod(outgoing.shape[1:])
        self.bytes_sent += int(sent[0].sum() - sent[0][self.rank]) * row_bytes
        row = self._library.BYTE.Create_contiguous(row_bytes).Commit()
        messages = [_bytes(outgoing), sent, row], [_bytes(incoming), received, row]
        self._wait(self._mpi.Ialltoallv(*messages))
        row.Free()

    def exchange(self, outgoing: dict[int, Array], incoming: dict[int, Array]) -> None:
        """Send contiguous arrays to a few other ranks and fill others from them, keyed by rank.

        Only the ranks named take part, and their sizes must match.
        """
        requests = [
            self._mpi.Irecv(piece, source)
            for source, array in incoming.items()
            for piece in _pieces(_bytes(array))
        ]
        for target, array in outgoing.items():
            self.bytes_sent += array.nbytes
            requests += [self._mpi.Isend(piece, target) for piece in _pieces(_bytes(array))]
        for request in requests:
            self._wait(request)

    @contextmanager
    def agreeing(self) -> Iterator[None]:
        """If the block raises `UserError` on any rank, raise the lowest rank's on all of them.

        The block itself must not communicate.
        """
        if self.size == 1:
            yield
            return
        fault: UserError | None = None
        try:
            yield
        except RowError as error:
            fault = RowError(error.row, error.fault)
        except UserError as error:
            fault = UserError(str(error))
        if (fault := self.first(fault)) is not None:
            raise fault

    def _join(self, array: Array, starts: Ints) -> Array:
        if self.size == 1:
            return array
        row_bytes = array.itemsize * math.prod(array.shape[1:])
        total, shares = int(starts[-1]) * row_bytes, np.diff(starts)
        words = np.zeros(-(-total // 8), np.int64)
        joined = np.ndarray((starts[-1], *array.shape[1:]), array.dtype, words)
        joined[starts[self.rank] : starts[self.rank + 1]] = array
        self.bytes_sent += array.nbytes * (self.size - 1)
        if 0 < total <= MESSAGE_LIMIT and (shares == shares[0]).all():
            self._wait(self._mpi.Iallgather(self._library.IN_PLACE, _bytes(joined)))
        else:  # each byte is zero on all ranks but its owner
            self._reduce_in_place(words, self._library.BOR)
        return joined

    def _reduce(self, array: Array, operation: str) -> Array:
        if self.size == 1:
            return array
        reduced = np.array(array, order="C")
        self.bytes_sent += reduced.nbytes
        self._reduce_in_place(reduced.reshape(-1), getattr(self._library, operation))
        return reduced

    def _reduce_in_place(self, flat: Array, operation: Any) -> None:
        for piece in _pieces(flat):
            self._wait(self._mpi.Iallreduce(self._library.IN_PLACE, piece, operation))

    def _wait(self, request: Any) -> None:
        """MPICH's blocking collectives spin, for a whole time slice if ranks share a core."""
        if self._crowding <= 1:
            request.Wait()
            return
        start, polls = time.monotonic(), 1
        while not request.Test():
            if polls % POLLS == 0:
                nap = min((time.monotonic() - start) * NAP_SHARE, LONGEST_NAP)
                time.sleep(max(nap, TURN_SECONDS * self._crowding))
            polls += 1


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


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _pickled(value: object) -> Array:
    return np.frombuffer(bytearray(pickle.dumps(value, pickle.HIGHEST_PROTOCOL)), np.uint8)
