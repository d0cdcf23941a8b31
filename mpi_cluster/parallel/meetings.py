"""Communication between ranks that take turns: a copy within a process, and MPI between them.

It all happens between turns. MPI is given only small buffers on the heap, since a network card
cannot be trusted with pages that come and go.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mpi_cluster.base.arrays import Array, Ints, starts_of
from mpi_cluster.kernels.parallel.paging import copy_runs, tidy
from mpi_cluster.parallel.comm import Comm

Name: TypeAlias = tuple[int, ...]  # of a group, the same in every process
Channel: TypeAlias = tuple[Name, int, int]  # a group, a source and a target
Reduction: TypeAlias = tuple[np.ufunc, Callable[[Comm, Array], Array]]  # within and between hosts

BUFFER_BYTES = 1 << 22  # on the heap, and so a small part of any budget
JOINING: Reduction = np.bitwise_or, Comm.sum  # where each byte is zero on all ranks but one


class Runs(NamedTuple):
    """Runs of bytes to send or to fill: host by host, and in the order that the other end has."""

    addresses: Ints
    lengths: Ints
    hosts: Ints  # of the other end

    def only(self, chosen: Array) -> "Runs":
        return Runs(*(each[chosen] for each in self))


class Group:
    """The ranks of a communicator. Its `hosts` are the processes that have some of them."""

    def __init__(self, name: Name, hosts: Comm, members: list[int]) -> None:
        """`members` are this process's, by their places in it."""
        self.name, self.hosts, self.members = name, hosts, members
        self.starts = hosts.starts(len(members))
        self.first, self.size = int(self.starts[hosts.rank]), int(self.starts[-1])
        self.arrived: dict[int, tuple[str, tuple[Any, ...]]] = {}  # a method and its arguments
        self._cleanup, self._users, self._splits = ExitStack(), len(members), 0

    @property
    def called(self) -> set[str]:
        return {collective for collective, _ in self.arrived.values()}

    def meet(self) -> list[int]:
        """Do the collective that all members have called, and return them."""
        called, given = zip(*map(self.arrived.pop, self.members), strict=True)
        getattr(self, called[0])(*map(list, zip(*given, strict=True)))
        return self.members

    def leave(self) -> None:
        self._users -= 1
        if not self._users:
            self._cleanup.close()

    def allreduce(self, arrays: list[Array], reductions: list[Reduction]) -> None:
        within, between = reductions[0]
        for pieces in _pieces(arrays):
            result = pieces[0].copy()
            for piece in _tidily(pieces[1:]):
                within(result, piece, out=result)
            _spread(between(self.hosts, result), pieces)

    def allgather(self, arrays: list[Array]) -> None:
        """`Comm` leaves the other ranks' parts zero."""
        self.allreduce(arrays, [JOINING])

    def bcast(self, arrays: list[Array], roots: list[int]) -> None:
        host = int(self.starts.searchsorted(roots[0], "right")) - 1
        for pieces in _pieces(arrays):
            result = pieces[roots[0] - self.first if host == self.hosts.rank else 0].copy()
            self.hosts.fill(result, host)
            _spread(result, pieces)

    def exscan(self, counts: list[Array], results: list[Array]) -> None:
        starts = starts_of(np.concatenate(list(_tidily(counts))))
        for result, start in zip(results, starts + self.hosts.before(starts[-1]), strict=False):
            result[0] = start

    def alltoallv(self, sent: list[tuple[Ints, Ints]], received: list[tuple[Ints, Ints]]) -> None:
        """Each member gives the address and the length of its run to, and from, every rank."""
        hosts = np.repeat(np.arange(self.hosts.size), np.diff(self.starts) * len(self.members))
        # Target by target, so that the writing runs straight through each array.
        outgoing = [each.T.ravel() for each in _tables(sent)]
        incoming = [
            np.concatenate([part.ravel() for part in np.split(each, self.starts[1:-1], axis=1)])
            for each in _tables(received)
        ]
        carry(self.hosts, Runs._make([*outgoing, hosts]), Runs._make([*incoming, hosts]))

    def split(self, colours: list[int], results: list[list["Group"]]) -> None:
        self._splits += 1
        hosts_of = defaultdict(list)
        for host, own in enumerate(self.hosts.allgather(set(colours))):
            for colour in own:
                hosts_of[colour].append(host)
        for colour, hosts in sorted(hosts_of.items()):
            with ExitStack() as cleanup:
                here, part = self.hosts.rank in hosts, Comm()
                if len(hosts) > 1:
                    part = cleanup.enter_context(self.hosts.split(int(here)))
                if here:
                    places = [place for place, own in enumerate(colours) if own == colour]
                    members = [self.members[place] for place in places]
                    group = Group((*self.name, self._splits, colour), part, members)
                    group._cleanup = cleanup.pop_all()
                    for place in places:
                        results[place].append(group)


@dataclass
class Letter:
    """A send or a receive. As for a long message, a send is done only once it is received."""

    rank: int  # by its place in the process
    array: Array
    done: bool = False


class Mail:
    """The messages between single ranks."""

    def __init__(self, processes: Comm) -> None:
        self._processes = processes
        self.sends: dict[Channel, deque[Letter]] = defaultdict(deque)
        self.receives: dict[Channel, deque[Letter]] = defaultdict(deque)

    def posted(self) -> tuple[dict[Channel, int], dict[Channel, int]]:
        sends, receives = ({it: len(box[it]) for it in box} for box in (self.sends, self.receives))
        return sends, receives

    def deliver(
        self, sends: list[dict[Channel, int]], receives: list[dict[Channel, int]]
    ) -> set[int] | None:
        """Match what each process has `posted`. Collective.

        Returns the ranks here that had a part, or None if nothing matched anywhere.
        """
        me = self._processes.rank
        wanted = {it: (host, own[it]) for host, own in enumerate(receives) for it in own}
        matches = sorted(
            (source, wanted[channel][0], channel)
            for source, own in enumerate(sends)
            for channel in own.keys() & wanted.keys()
            for _ in range(min(own[channel], wanted[channel][1]))
        )
        if not matches:
            return None
        outgoing = [(_next(self.sends, it), end) for start, end, it in matches if start == me]
        incoming = [(_next(self.receives, it), start) for start, end, it in matches if end == me]
        carry(self._processes, _runs_of(outgoing), _runs_of(incoming))
        for letter, _ in outgoing + incoming:
            letter.done = True
        return {letter.rank for letter, _ in outgoing + incoming}


def carry(hosts: Comm, outgoing: Runs, incoming: Runs) -> None:
    """Copy each outgoing run into its incoming one. Collective."""
    sent, received = (each.only(each.hosts == hosts.rank) for each in (outgoing, incoming))
    if not np.array_equal(sent.lengths, received.lengths):
        raise ValueError("the counts sent are not the counts received")
    copy_runs(sent.addresses, received.addresses, sent.lengths)
    if hosts.size == 1:
        return
    sending, receiving = (_Streams(hosts, each) for each in (outgoing, incoming))
    if not np.array_equal(hosts.transpose(sending.lengths), receiving.lengths):
        raise ValueError("the counts sent are not the counts received")
    step = max(BUFFER_BYTES // hosts.size, 1 << 12)
    for start in range(0, hosts.most(sending.lengths.max()), step):
        packed, counts, (addresses, places, lengths) = sending.window(start, start + step)
        copy_runs(addresses, places, lengths)
        arrived, expected, (addresses, places, lengths) = receiving.window(start, start + step)
        hosts.trade(packed, counts, arrived, expected)
        copy_runs(places, addresses, lengths)


class _Streams:
    """For each other host, its runs laid end to end."""

    def __init__(self, hosts: Comm, runs: Runs) -> None:
        self._runs = runs = runs.only((runs.hosts != hosts.rank) & (runs.lengths > 0))
        starts = starts_of(runs.lengths)
        edges = starts[runs.hosts.searchsorted(np.arange(hosts.size + 1))]
        self.lengths, self._offsets = np.diff(edges), starts[:-1] - edges[runs.hosts]

    def window(self, start: int, stop: int) -> tuple[Array, tuple[Ints, Ints], list[Ints]]:
        """A buffer for these bytes of every stream, and each host's count and place in it.

        Then, for the part of each run that is among them: its address, its address in the buffer
        and its length.
        """
        low = self._offsets.clip(start, stop)
        lengths = (self._offsets + self._runs.lengths).clip(start, stop) - low
        counts = self.lengths.clip(start, stop) - start
        buffer = np.empty(counts.sum() + 1, np.uint8)  # even an empty one needs its own address
        places = buffer.ctypes.data + starts_of(lengths)[:-1]
        parts = [self._runs.addresses + low - self._offsets, places, lengths]
        return buffer, (counts, starts_of(counts)[:-1]), parts


def _tables(runs: list[tuple[Ints, Ints]]) -> Array:
    """The addresses and the lengths, each with a row for each member."""
    return np.array([np.array(each) for each in _tidily(runs)]).swapaxes(0, 1)


def _next(box: dict[Channel, deque[Letter]], channel: Channel) -> Letter:
    letter = box[channel].popleft()
    if not box[channel]:
        del box[channel]
    return letter


def _runs_of(letters: list[tuple[Letter, int]]) -> Runs:
    rows = [(it.array.ctypes.data, it.array.nbytes, host) for it, host in letters]
    return Runs(*np.array(rows, np.int64).reshape(-1, 3).T)


def _pieces(arrays: list[Array]) -> Iterator[list[Array]]:
    step = BUFFER_BYTES // arrays[0].itemsize
    for start in range(0, len(arrays[0]), step):
        yield [array[start : start + step] for array in arrays]


def _tidily(items: list[Any]) -> Iterator[Any]:
    """Each may lie in another rank's pages, which must not all be resident at once."""
    for item in items:
        yield item
        tidy()


def _spread(values: Array, arrays: list[Array]) -> None:
    for array in _tidily(arrays):
        array[...] = values
