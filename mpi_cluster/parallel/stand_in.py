"""The part of mpi4py that `Comm` uses, for ranks that take turns."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.meetings import JOINING, Group, Letter, Mail, Name, Reduction


class Scheduler(Protocol):
    mail: Mail
    met: dict[Name, Group]

    def wait(self) -> None: ...


@dataclass(frozen=True)
class Datatype:
    size: int

    def Create_contiguous(self, count: int) -> "Datatype":
        return Datatype(self.size * count)

    def Commit(self) -> "Datatype":
        return self

    def Free(self) -> None:
        pass


LIBRARY = SimpleNamespace(
    IN_PLACE=None,
    BYTE=Datatype(1),
    SUM=(np.add, Comm.sum),
    MIN=(np.minimum, Comm.min),
    MAX=(np.maximum, Comm.max),
    BOR=JOINING,
)


@dataclass(frozen=True)
class Request:
    scheduler: Scheduler
    letter: Letter | None = None  # a collective is done by the time that it returns

    def Wait(self) -> None:
        while self.letter is not None and not self.letter.done:
            self.scheduler.wait()

    def Test(self) -> bool:
        self.Wait()
        return True


class Communicator:
    def __init__(self, scheduler: Scheduler, group: Group, place: int) -> None:
        """`place` is the rank's among all of its process."""
        self._scheduler, self._group, self._place = scheduler, group, place
        self.rank, self.size = group.first + group.members.index(place), group.size

    def Iallreduce(self, _: None, array: Array, reduction: Reduction) -> Request:
        return self._meet("allreduce", array, reduction)

    def Iallgather(self, _: None, array: Array) -> Request:
        return self._meet("allgather", array)

    def Iexscan(self, count: Array, result: Array) -> Request:
        return self._meet("exscan", count, result)

    def Ibcast(self, array: Array, root: int) -> Request:
        return self._meet("bcast", array, root)

    def Ialltoall(self, sent: Array, received: Array) -> Request:
        runs = np.ones(self.size, np.int64), np.arange(self.size)
        row = Datatype(sent.nbytes // self.size)
        return self.Ialltoallv([sent, runs, row], [received, runs, row])

    def Ialltoallv(self, sent: list[Any], received: list[Any]) -> Request:
        return self._meet("alltoallv", _addressed(*sent), _addressed(*received))

    def Split(self, colour: int) -> "Communicator":
        result: list[Group] = []
        self._meet("split", colour, result)
        return Communicator(self._scheduler, result[0], self._place)

    def Free(self) -> None:
        self._group.leave()

    def Isend(self, array: Array, target: int) -> Request:
        letter = Letter(self._place, array)
        self._scheduler.mail.sends[self._group.name, self.rank, target].append(letter)
        return Request(self._scheduler, letter)

    def Irecv(self, array: Array, source: int) -> Request:
        letter = Letter(self._place, array)
        self._scheduler.mail.receives[self._group.name, source, self.rank].append(letter)
        return Request(self._scheduler, letter)

    def _meet(self, collective: str, *arguments: Any) -> Request:
        group = self._group
        group.arrived[self._place] = collective, arguments
        if len(group.arrived) == len(group.members):
            self._scheduler.met[group.name] = group
        self._scheduler.wait()
        return Request(self._scheduler)


def _addressed(array: Array, runs: tuple[Array, Array], row: Datatype) -> tuple[Ints, Ints]:
    lengths, starts = (np.asarray(each, np.int64) * row.size for each in runs)
    if not array.flags.c_contiguous or (starts + lengths > array.nbytes)[lengths > 0].any():
        raise ValueError("a run lies outside its array")
    return array.ctypes.data + starts, lengths
