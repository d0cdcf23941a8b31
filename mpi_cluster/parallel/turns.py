"""Many ranks in each process, of which one runs at a time (as in LaSalle and Karypis's BDMPI).

Each rank is a greenlet with an ordinary `Comm`, and runs until it has to wait for others. Once
none can run, the processes tell each other what their ranks wait for, and do all of it that can be
done. So MPI sees one thread and blocking calls, in the same order in every process.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from greenlet import getcurrent, greenlet

from mpi_cluster.base.arrays import HUGE_PAGE
from mpi_cluster.kernels.parallel.paging import Arena
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.meetings import Channel, Group, Mail, Name
from mpi_cluster.parallel.scratch import allocate_in
from mpi_cluster.parallel.stand_in import LIBRARY, Communicator

Value = TypeVar("Value")


class Deadlock(Exception):
    """Ranks wait for calls that others will never make."""


class _Notice(NamedTuple):
    """What the ranks of one process wait for."""

    meetings: dict[Name, tuple[int, set[str]]]  # by group: its hosts, and the collectives called
    sends: dict[Channel, int]
    receives: dict[Channel, int]
    unfinished: bool


class Turns:
    """`count` ranks in each of the `processes`, numbered process by process."""

    def __init__(self, processes: Comm, count: int, arena: Arena | None = None) -> None:
        """With an `arena`, the ranks' arrays are in it, and resident only during their turns."""
        self.count, self._processes, self._arena = count, processes, arena
        self.running = 0  # the rank of this process whose turn it is, from 0
        self.mail = Mail(processes)
        self.met: dict[Name, Group] = {}  # those whose members here have all called a collective
        self._scheduler = getcurrent()
        self._paused: list[int] = []

    def run(self, work: Callable[[Comm], Value]) -> list[Value]:
        """What each of this process's ranks returns. Collective.

        The first exception ends the process's other ranks too, and is raised here.
        """
        world, values = Group((), self._processes, list(range(self.count))), dict[int, Value]()

        def live(place: int) -> None:
            comm = Comm(Communicator(self, world, place), LIBRARY)
            if self._arena:
                allocate_in(self._arena, place)
                comm.least_message = 2 * HUGE_PAGE  # any write to one sends it whole to the disk
            values[place] = work(comm)

        ranks = [greenlet(partial(live, place)) for place in range(self.count)]
        ready: list[int] | None = list(range(self.count))
        try:
            while ready is not None:
                for place in self.in_order(ready):
                    self._admit(place)
                    ranks[place].switch()
                ready, self._paused = self._paused or self._settle(len(values) < self.count), []
        finally:
            for place, rank in enumerate(ranks):
                while rank:  # unwind it, so that it clears up its files
                    self._admit(place)
                    rank.throw()
        return [values[place] for place in range(self.count)]

    def in_order(self, ready: list[int]) -> list[int]:
        """The order of the next turns."""
        return sorted(ready)

    def wait(self) -> None:
        """For a rank: give up the turn, until something that it has asked for is done."""
        self._scheduler.switch()

    def pause(self) -> None:
        """For a rank: let the others catch up."""
        self._paused.append(self.running)
        self.wait()

    def _admit(self, place: int) -> None:
        self.running = place
        if self._arena:
            self._arena.admit(place)

    def _settle(self, unfinished: bool) -> list[int] | None:
        """Do what ranks wait for. Returns those here that can go on, or None at the end."""
        meetings = {name: (group.hosts.size, group.called) for name, group in self.met.items()}
        notices = self._processes.allgather(_Notice(meetings, *self.mail.posted(), unfinished))
        if not any(each.unfinished for each in notices):
            return None
        present, called = Counter[Name](), dict[Name, set[str]]()
        for each in notices:
            for name, (hosts, collectives) in each.meetings.items():
                present[name] += 1
                called[name] = called.get(name, set()) | collectives
                if present[name] == hosts:
                    present[name] = 0
        complete = sorted(name for name, waiting in present.items() if not waiting)
        if mixed := [called[name] for name in complete if len(called[name]) > 1]:
            raise Deadlock(f"ranks meet in {sorted(mixed[0])}")
        woken = self.mail.deliver([it.sends for it in notices], [it.receives for it in notices])
        if woken is None and not complete:
            raise Deadlock("ranks wait for ever")
        groups = [self.met.pop(name) for name in complete if name in self.met]
        return [*(woken or ()), *(place for group in groups for place in group.meet())]
