"""Any number of ranks in one process, to see what grows with them. For tests and benchmarks.

    ranks = simulate(1024, lambda comm, log: pipeline.cluster(my_cloud(comm, log), method))

Each rank is a thread with a real `Comm`, and one runs at a time. Only the MPI library is replaced.

| Counted | How |
|---|---|
| CPU time | The thread's own, with `Comm`'s work and without the library's. Caches are cold |
| Bytes | What the usual algorithm for long messages moves through the rank, as each call says |
| Messages | Those that a rank sends: one for each peer, or for each step of a tree |
| Memory | The peak of what Python and NumPy allocate. Tracing it spoils the CPU times |

Nothing here knows the latency or contention of a network or file system. Give each rank one thread.
"""

import gc
import threading
import tracemalloc
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, reduce
from time import thread_time
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.parallel.comm import Comm

COUNTS = ("cpu", "calls", "messages", "sent", "received")
NO_STAGE = "other"
# In Python 3.11 a cached_property has one lock for all instances: a waiting rank would hold it.
_NO_LOCK = property(lambda _: nullcontext(), lambda owner, lock: vars(owner).update(lock=lock))


class Deadlock(Exception):
    """Ranks wait for calls that others will never make."""


@dataclass
class Rank:
    """What one rank returned and used. Each of COUNTS is by stage."""

    value: Any = None
    log: RunLog = field(default_factory=RunLog)
    counts: dict[str, dict[str, float]] = field(
        default_factory=lambda: {name: defaultdict(float) for name in COUNTS}
    )
    peak_memory: int = 0

    def total(self, count: str) -> float:
        return sum(self.counts[count].values())


def simulate(size: int, work: Callable[[Comm, RunLog], Any], memory: bool = False) -> list[Rank]:
    """Run `work` on every rank. If any raise, so does this, with the first exception."""
    machine = _Machine(size)
    world = _Group(machine.processes)
    threads = [
        threading.Thread(target=process.run, args=(work, _Communicator(world, rank)), daemon=True)
        for rank, process in enumerate(machine.processes)
    ]
    for thread in threads:
        thread.start()
    collecting = gc.isenabled()
    gc.disable()  # one rank would pay for a sweep of all ranks' objects
    if memory:
        tracemalloc.start()
    try:
        with patch.object(cached_property, "lock", _NO_LOCK, create=True):
            machine.pass_turn()
            for thread in threads:
                thread.join()
    finally:
        if memory:
            tracemalloc.stop()
        if collecting:
            gc.enable()
    if machine.errors:
        raise machine.errors[0]
    return [process.record for process in machine.processes]


def busiest(ranks: list[Rank], count: str) -> dict[str, float]:
    """For each stage, the most that any rank has of one of COUNTS."""
    stages = dict.fromkeys(stage for rank in ranks for stage in rank.counts[count])
    return {stage: max(rank.counts[count].get(stage, 0) for rank in ranks) for stage in stages}


class _Machine:
    def __init__(self, size: int) -> None:
        self.processes = [_Process(self) for _ in range(size)]
        self.ready, self.asleep = deque(self.processes), set[_Process]()
        self.errors: list[BaseException] = []
        self.stuck = False

    def wake(self, process: "_Process") -> None:
        if process in self.asleep:
            self.asleep.remove(process)
            self.ready.append(process)

    def pass_turn(self) -> None:
        if not self.ready and self.asleep:
            self.stuck = True
            self.wake(next(iter(self.asleep)))
        if self.ready:
            self.ready.popleft().turn.release()


class _Process(RunLog):
    """A rank's thread and meters. As its log, it knows the stage."""

    def __init__(self, machine: _Machine) -> None:
        super().__init__()
        self.machine, self.record = machine, Rank(log=self)
        self.turn = threading.Lock()
        self.turn.acquire()
        self._stage, self._clock, self._held, self._traced = NO_STAGE, 0.0, 0, 0

    def run(self, work: Callable[[Comm, RunLog], Any], world: "_Communicator") -> None:
        self.turn.acquire()
        self._start_meters()
        try:
            self.record.value = work(Comm(world, LIBRARY), self)
        except BaseException as error:
            self.machine.errors.append(error)
        self._stop_meters()
        self.machine.pass_turn()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        outer, spent = self._stage, self.record.counts["cpu"]
        self._charge_time()
        self._stage = name
        yield
        self._charge_time()
        self._stage = outer
        self.seconds[name] = self.cpu_seconds[name] = spent[name]

    def count(self, **amounts: float) -> None:
        for name, amount in amounts.items():
            self.record.counts[name][self._stage] += amount

    def call(self, routine: Callable[[], Any]) -> Any:
        """Run some of the library, off the meters."""
        self._stop_meters()
        self.count(calls=1)
        try:
            return routine()
        finally:
            self._start_meters()

    def sleep(self) -> None:
        self.machine.asleep.add(self)
        self.machine.pass_turn()
        self.turn.acquire()
        if self.machine.stuck:
            raise Deadlock(f"a rank waits for ever in the stage {self._stage}")

    def _charge_time(self) -> None:
        before, self._clock = self._clock, thread_time()
        self.count(cpu=self._clock - before)

    def _start_meters(self) -> None:
        tracemalloc.reset_peak()
        self._traced, self._clock = tracemalloc.get_traced_memory()[0], thread_time()

    def _stop_meters(self) -> None:
        self._charge_time()
        now, peak = tracemalloc.get_traced_memory()
        self.record.peak_memory = max(self.record.peak_memory, self._held + peak - self._traced)
        self._held += now - self._traced


class _Group:
    """What the ranks of a communicator share."""

    def __init__(self, processes: list[_Process]) -> None:
        self.processes = processes
        self.arrived: dict[int, tuple[Callable[..., None], tuple[Any, ...]]] = {}
        # By source and target: the sends that wait for a receive, or the other way round.
        self.posted: dict[tuple[int, int], deque[_Transfer]] = defaultdict(deque)

    @property
    def steps(self) -> int:
        """Of a tree."""
        return (len(self.processes) - 1).bit_length()

    def count(self, **amounts: Any) -> None:
        """Each amount is one for all ranks, or one for each."""
        for name, amount in amounts.items():
            each = np.broadcast_to(amount, len(self.processes)).tolist()
            for process, own in zip(self.processes, each, strict=True):
                process.count(**{name: own})

    def allreduce(self, arrays: list[Array], operations: list[np.ufunc]) -> None:
        """A reduce-scatter and an allgather: twice the array."""
        result = reduce(operations[0], arrays)
        for array in arrays:
            array[...] = result
        moved = 2 * result.nbytes * (len(arrays) - 1) // len(arrays)
        self.count(messages=2 * self.steps, sent=moved, received=moved)

    def exscan(self, arrays: list[Array], results: list[Array]) -> None:
        """The array at each step."""
        for result, before in zip(results[1:], np.cumsum(arrays, axis=0), strict=False):
            result[...] = before
        moved = self.steps * arrays[0].nbytes
        self.count(messages=self.steps, sent=moved, received=moved)

    def bcast(self, arrays: list[Array], roots: list[int]) -> None:
        """A scatter and an allgather: every rank passes it on once."""
        for array in arrays:
            array[...] = arrays[roots[0]]
        self.count(messages=self.steps, sent=arrays[0].nbytes, received=arrays[0].nbytes)

    def allgather(self, arrays: list[Array]) -> None:
        """Every rank receives all but its own part, and passes as much on."""
        parts = [array.reshape(len(arrays), -1)[rank] for rank, array in enumerate(arrays)]
        joined = np.concatenate(parts)
        for array in arrays:
            array[...] = joined
        moved = joined.nbytes - parts[0].nbytes
        self.count(messages=self.steps, sent=moved, received=moved)

    def alltoall(self, sent: list[Array], received: list[Array]) -> None:
        """An item to and from every other rank."""
        for array, column in zip(received, np.swapaxes(sent, 0, 1), strict=True):
            array[...] = column
        moved = sent[0][1:].nbytes
        self.count(messages=len(sent) - 1, sent=moved, received=moved)

    def alltoallv(self, sends: list[Any], receives: list[Any]) -> None:
        """Each piece that is not empty is one message. Reading the counts is not timed."""
        counts, starts = (np.array([each[1][part] for each in sends]) for part in (0, 1))
        if not np.array_equal(counts.T, [each[1][0] for each in receives]):
            raise ValueError("the counts sent are not the counts received")
        row = np.dtype((np.void, sends[0][2].size))
        sources = [each[0].reshape(-1).view(row) for each in sends]
        packed = np.concatenate(
            [each[_runs(*run)] for each, *run in zip(sources, starts, counts, strict=True)]
        )
        starts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)
        for (array, (count, place), _), start in zip(receives, starts.T, strict=True):
            array.reshape(-1).view(row)[_runs(place, count)] = packed[_runs(start, count)]
        np.fill_diagonal(counts, 0)
        self.count(
            messages=np.count_nonzero(counts, axis=1),
            sent=counts.sum(axis=1) * row.itemsize,
            received=counts.sum(axis=0) * row.itemsize,
        )

    def split(self, colours: list[int], results: list[list["_Communicator"]]) -> None:
        """An allgather of two integers."""
        groups = {colour: _Group([]) for colour in colours}
        for process, colour, result in zip(self.processes, colours, results, strict=True):
            groups[colour].processes.append(process)
            result.append(_Communicator(groups[colour], len(groups[colour].processes) - 1))
        moved = 8 * (len(colours) - 1)
        self.count(messages=self.steps, sent=moved, received=moved)


def _runs(starts: Array, counts: Array) -> Array:
    before = np.cumsum(counts) - counts
    return np.asarray(np.repeat(starts - before, counts) + np.arange(counts.sum()))


@dataclass
class _Transfer:
    """A request. As for a long message, a send is done only once it is received."""

    process: _Process
    array: Array | None = None  # until it is done
    sending: bool = False

    def Wait(self) -> None:
        if self.array is not None:
            self.process.call(self._sleep_until_done)

    def Test(self) -> bool:
        self.Wait()
        return True

    def _sleep_until_done(self) -> None:
        while self.array is not None:
            self.process.sleep()


class _Communicator:
    """The part of mpi4py's communicator that `Comm` uses. A collective is done when it returns."""

    def __init__(self, group: _Group, rank: int) -> None:
        self._group, self._process, self.rank = group, group.processes[rank], rank

    @property
    def size(self) -> int:
        return len(self._group.processes)

    def Iallreduce(self, _: None, array: Array, operation: np.ufunc) -> _Transfer:
        return self._meet(_Group.allreduce, array, operation)

    def Iexscan(self, array: Array, result: Array) -> _Transfer:
        return self._meet(_Group.exscan, array, result)

    def Ibcast(self, array: Array, root: int) -> _Transfer:
        return self._meet(_Group.bcast, array, root)

    def Iallgather(self, _: None, array: Array) -> _Transfer:
        return self._meet(_Group.allgather, array)

    def Ialltoall(self, sent: Array, received: Array) -> _Transfer:
        return self._meet(_Group.alltoall, sent, received)

    def Ialltoallv(self, sent: list[Any], received: list[Any]) -> _Transfer:
        return self._meet(_Group.alltoallv, sent, received)

    def Split(self, colour: int) -> "_Communicator":
        result: list[_Communicator] = []
        self._meet(_Group.split, colour, result)
        return result[0]

    def Free(self) -> None:
        pass

    def Isend(self, array: Array, target: int) -> _Transfer:
        self._process.count(messages=1, sent=array.nbytes)
        return self._post(_Transfer(self._process, array, True), self.rank, target)

    def Irecv(self, array: Array, source: int) -> _Transfer:
        self._process.count(received=array.nbytes)
        return self._post(_Transfer(self._process, array), source, self.rank)

    def _post(self, transfer: _Transfer, source: int, target: int) -> _Transfer:
        def post() -> None:
            queue = self._group.posted[source, target]
            if not queue or queue[0].sending == transfer.sending:
                queue.append(transfer)
                return
            other = queue.popleft()
            send, receive = (transfer, other) if transfer.sending else (other, transfer)
            assert receive.array is not None
            receive.array[...] = send.array
            send.array = receive.array = None
            self._process.machine.wake(other.process)

        self._process.call(post)
        return transfer

    def _meet(self, collective: Callable[..., None], *arguments: Any) -> _Transfer:
        """The last rank to arrive does the work for all."""
        group, process = self._group, self._process

        def meet() -> None:
            group.arrived[self.rank] = collective, arguments
            if len(group.arrived) < self.size:
                process.sleep()
                return
            called, given = zip(*map(group.arrived.pop, range(self.size)), strict=True)
            if len(set(called)) > 1:
                raise Deadlock(f"ranks meet in {sorted({each.__name__ for each in called})}")
            collective(group, *map(list, zip(*given, strict=True)))
            for other in group.processes:
                process.machine.wake(other)

        process.call(meet)
        return _Transfer(process)


@dataclass(frozen=True)
class _Datatype:
    size: int

    def Create_contiguous(self, count: int) -> "_Datatype":
        return _Datatype(self.size * count)

    def Commit(self) -> "_Datatype":
        return self

    def Free(self) -> None:
        pass


LIBRARY = SimpleNamespace(
    IN_PLACE=None, BYTE=_Datatype(1), SUM=np.add, MIN=np.minimum, MAX=np.maximum, BOR=np.bitwise_or
)
