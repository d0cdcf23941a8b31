"""Any number of ranks in one process, to see what grows with them. For tests and benchmarks.

    ranks = simulate(1024, lambda comm, log: pipeline.cluster(my_cloud(comm, log), method))

The ranks take turns, as those of a job that is larger than memory do, and this adds the meters.

| Counted | How |
|---|---|
| CPU time | The rank's own, with `Comm`'s work and without the library's. Caches are cold |
| Bytes | What the usual algorithm for long messages moves through the rank, as each call says |
| Messages | Those that a rank sends: one for each peer, or for each step of a tree |
| Memory | The peak of its arrays, which are nearly all that it holds |

Nothing here knows the latency or contention of a network or file system. Give each rank one thread.
"""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import thread_time
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.kernels.parallel.metering import count_arrays, held_and_peak
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.stand_in import LIBRARY
from mpi_cluster.parallel.turns import Turns

COUNTS = ("cpu", "calls", "messages", "sent", "received")
NO_STAGE = "other"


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


def simulate(size: int, work: Callable[[Comm, RunLog], Any]) -> list[Rank]:
    """Run `work` on every rank. If any raise, so does this, with the first exception."""

    def metered(comm: Comm) -> Rank:
        count_arrays()
        meters = _Meters()
        meters.start()
        meters.record.value = work(Comm(_Metered(comm._mpi, meters), LIBRARY), meters)
        meters.stop()
        return meters.record

    collecting = gc.isenabled()
    gc.disable()  # one rank would pay for a sweep of all ranks' objects
    try:
        return _FairTurns(Comm(), size).run(metered)
    finally:
        if collecting:
            gc.enable()


def busiest(ranks: list[Rank], count: str) -> dict[str, float]:
    """For each stage, the most that any rank has of one of COUNTS."""
    stages = dict.fromkeys(stage for rank in ranks for stage in rank.counts[count])
    return {stage: max(rank.counts[count].get(stage, 0) for rank in ranks) for stage in stages}


class _FairTurns(Turns):
    """The first rank to run some code warms the caches for all, so each is first in turn."""

    _rounds = 0

    def in_order(self, ready: list[int]) -> list[int]:
        first, self._rounds = self._rounds % len(ready or [0]), self._rounds + 1
        return sorted(ready)[first:] + sorted(ready)[:first]


class _Meters(RunLog):
    """As a rank's log, they know the stage."""

    def __init__(self) -> None:
        super().__init__()
        self.record = Rank(log=self)
        self._stage, self._clock, self._held, self._traced = NO_STAGE, 0.0, 0, 0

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

    def call(self, routine: Callable[..., Any], *arguments: Any) -> Any:
        """Run some of the library, off the meters."""
        self.stop()
        try:
            return routine(*arguments)
        finally:
            self.start()

    def _charge_time(self) -> None:
        before, self._clock = self._clock, thread_time()
        self.count(cpu=self._clock - before)

    def start(self) -> None:
        self._traced, self._clock = held_and_peak()[0], thread_time()

    def stop(self) -> None:
        self._charge_time()
        now, peak = held_and_peak()
        self.record.peak_memory = max(self.record.peak_memory, self._held + peak - self._traced)
        self._held += now - self._traced


@dataclass
class _Request:
    request: Any
    meters: _Meters

    def Wait(self) -> None:
        self.meters.call(self.request.Wait)

    def Test(self) -> bool:
        self.Wait()
        return True


class _Metered:
    """A communicator that counts what MPI's usual algorithms would move."""

    def __init__(self, mpi: Any, meters: _Meters) -> None:
        self._mpi, self._meters, self.rank, self.size = mpi, meters, mpi.rank, mpi.size
        self._steps, self.Free = (self.size - 1).bit_length(), mpi.Free  # of a tree

    def Iallreduce(self, place: None, array: Array, operation: Any) -> Any:
        """A reduce-scatter and an allgather: twice the array."""
        self._count(2 * self._steps, 2 * array.nbytes * (self.size - 1) // self.size)
        return self._meters.call(self._mpi.Iallreduce, place, array, operation)

    def Iexscan(self, array: Array, result: Array) -> Any:
        """The array at each step."""
        self._count(self._steps, self._steps * array.nbytes)
        return self._meters.call(self._mpi.Iexscan, array, result)

    def Ibcast(self, array: Array, root: int) -> Any:
        """A scatter and an allgather: every rank passes it on once."""
        self._count(self._steps, array.nbytes)
        return self._meters.call(self._mpi.Ibcast, array, root)

    def Iallgather(self, place: None, array: Array) -> Any:
        """Every rank receives all but its own part, and passes as much on."""
        self._count(self._steps, array.nbytes - array.nbytes // self.size)
        return self._meters.call(self._mpi.Iallgather, place, array)

    def Ialltoall(self, sent: Array, received: Array) -> Any:
        """An item to and from every other rank."""
        self._count(self.size - 1, sent[1:].nbytes)
        return self._meters.call(self._mpi.Ialltoall, sent, received)

    def Ialltoallv(self, sent: list[Any], received: list[Any]) -> Any:
        """Each piece that is not empty is one message. Reading the counts is not timed."""

        def trade() -> Any:
            out, back = (np.delete(it[1][0], self.rank) * it[2].size for it in (sent, received))
            self._count(int(np.count_nonzero(out)), int(out.sum()), int(back.sum()))
            return self._mpi.Ialltoallv(sent, received)

        return self._meters.call(trade)

    def Split(self, colour: int) -> "_Metered":
        """An allgather of two integers."""
        self._count(self._steps, 8 * (self.size - 1))
        return _Metered(self._meters.call(self._mpi.Split, colour), self._meters)

    def Isend(self, array: Array, target: int) -> _Request:
        self._count(1, array.nbytes, 0)
        return _Request(self._meters.call(self._mpi.Isend, array, target), self._meters)

    def Irecv(self, array: Array, source: int) -> _Request:
        self._count(0, 0, array.nbytes)
        return _Request(self._meters.call(self._mpi.Irecv, array, source), self._meters)

    def _count(self, messages: int, sent: int, received: int | None = None) -> None:
        received = sent if received is None else received
        self._meters.count(calls=1, messages=messages, sent=sent, received=received)
