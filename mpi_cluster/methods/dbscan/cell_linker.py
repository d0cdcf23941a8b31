"""DBSCAN's passes on cells, for many columns. Arrays are by position in the index.

The count measures each pair once, on one rank, and keeps those that link and attach will need.
Only where a large min_samples makes them too many do those passes measure again.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Bools, Ints
from mpi_cluster.domain.merge import NO_KEY, joined_across
from mpi_cluster.kernels.dbscan.cell_passes import Attach, Link
from mpi_cluster.kernels.wide.within import Count, Within
from mpi_cluster.neighbours.wide.domain import CellDomain
from mpi_cluster.neighbours.wide.index import CellIndex
from mpi_cluster.neighbours.wide.ring import Exchange, ring_exchanges
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.weights import MORE_THAN_ALL, fixed_point

KEPT_PER_POINT, LEAST_KEPT = 32, 1 << 20  # entries of 12 bytes, each for up to 32 pairs
PASS_BYTES = 120  # a point, with a few such entries


class CellLinker:
    """A `Linker`."""

    def __init__(self, domain: CellDomain, limits: list[float], min_samples: float) -> None:
        cloud, self._size, least = domain.cloud, domain.owned, int(min_samples)
        with cloud.log.stage("index"):
            self._comm, self._index = cloud.comm, CellIndex(domain, limits[-1])
            by_position = self._index.local.by_position
            self._weights = np.ones(self._size, np.int64)
            if cloud.weights is not None:
                weights, least = fixed_point(cloud, cloud.weights, min_samples)
                self._weights = by_position(domain.to_owners(weights))
            self._rows, self._least = by_position(domain.rows()), min(least, MORE_THAN_ALL)
        self._room = np.empty((max(KEPT_PER_POINT * self._size, LEAST_KEPT), 3), np.int32)

    def count(self, limit: float) -> None:
        index, size, weights = self._index, self._size, self._weights
        self._setting = index.cells.space32, index.tiles, index.room, index.threads, limit
        self._link = job = Link(*self._setting, self._least, self._room)
        self._kept: list[tuple[Exchange | None, Array]] | None = None
        self._bridges = [np.empty((0, 2), np.int64)]  # a guest's id, and a position here
        job.weights[:size] = weights.clip(0)
        job.sums[:size] = job.weights[:size] - self._debts(weights)
        kept, done = [], 0
        for exchange in self._linking(None):
            kept.append((exchange, self._room[done : job.wanted_room]))
            done = job.wanted_room
        if not self._comm.total(done > len(self._room)):
            self._kept = kept
        self._core: Bools = job.sums[:size] >= self._least

    def share_cores(self) -> None:
        """No rank keeps copies: guests bring their counts with them."""

    def link(self) -> None:
        self._link.counting, asking, core = False, self._core, self._core
        if self._kept is None:  # what the largest cluster lacks, its neighbours will find
            keys, components = np.append(self.first_rows(), NO_KEY), self._components
            sizes = np.bincount(components[core], minlength=1)
            largest = self._comm.name_of_most(sizes, keys)
            asking = core & (keys[components] != largest)
            if core.any():
                self._link.stand_in = int(np.argmax(components == sizes.argmax()))
        for _ in self._linking(asking):
            pass

    def first_rows(self) -> Array:
        comm, job, cores = self._comm, self._link, np.flatnonzero(self._core)
        roots = job.roots(cores)
        self._components = numbers = np.full(self._size, -1)
        numbers[cores[roots == cores]] = np.arange(np.count_nonzero(roots == cores))
        numbers[cores] = numbers[roots]
        keys = np.full(numbers.max(initial=-1) + 1, NO_KEY)
        np.minimum.at(keys, numbers[cores], self._rows[cores])
        names, hosts = np.concatenate(self._bridges).T
        if comm.total(len(names)):
            route = Route.to_holders(comm, self._index.starts, names)
            theirs = route.forward(names) - self._index.first
            pairs = np.column_stack([keys[numbers[theirs]], route.forward(keys[numbers[hosts]])])
            keys = joined_across(comm, keys, pairs)
        return keys

    def attach(self, numbers: Array) -> tuple[Array, Bools]:
        job, size, core = Attach(*self._setting), self._size, self._core
        job.core[:size], job.labels[:size] = core, np.append(numbers, NOISE)[self._components]
        few_borders = self._index.are_few(self._comm, int((~core).sum()))
        for exchange, meet in self._meetings(job, ~core if few_borders else core):
            if exchange is not None:
                exchange.host(job.core, job.core, size)
                guests = exchange.host(job.labels, job.labels, size)
            meet()
            if exchange is not None:
                job.labels[exchange.away] = _lower(job.labels[exchange.away], exchange.back(guests))
        by_row = self._index.local.by_row
        return by_row(job.labels[:size].astype(np.int32)), by_row(core)

    def _debts(self, weights: Ints) -> Ints | int:
        """What the negative weights in each point's reach take away."""
        if not self._comm.total(bool((weights < 0).any())):
            return 0
        job, index = Count(*self._setting, MORE_THAN_ALL), self._index
        reach = np.where(weights < 0, job.reach[0], np.float32(-1))
        for exchange, meet in ring_exchanges(self._comm, job, index.tiles, reach, mutual=False):
            exchange.host(-weights, job.weights, job.size)
            meet()
        return job.sums[: job.size]

    def _linking(self, asking: Bools | None) -> Iterator[Exchange | None]:
        """Take every pair to the `Link`, and yield after each meeting."""
        job, size = self._link, self._size
        for exchange, meet in self._meetings(job, asking):
            if exchange is None:
                meet()
                yield exchange
                continue
            exchange.host(job.weights, job.weights, size)
            sums = exchange.host(job.sums, job.sums, size)
            before, guests = sums.copy(), size + np.arange(len(sums))
            # Guests that are joined at home are joined here too, under the id of their root.
            names = exchange.forward(self._index.ids[job.roots(exchange.away)])
            _, firsts, places = np.unique(names, return_index=True, return_inverse=True)
            job.parents[guests] = size + firsts[places]
            meet()
            job.sums[exchange.away] += exchange.back(sums - before)
            roots = job.roots(guests[firsts])
            self._bridges.append(np.column_stack([names[firsts], roots])[roots < size])
            yield exchange

    def _meetings(
        self, job: Within, asking: Bools | None
    ) -> Iterator[tuple[Exchange | None, Callable[[], None]]]:
        """The rank's own pairs, and each exchange's; with the call that gives them to `job`.

        It may leave out the pairs in which neither point is `asking`.
        """
        comm, tiles, reach = self._comm, self._index.tiles, job.reach[: self._size]
        if self._kept is not None:
            for exchange, pairs in self._kept:
                yield exchange, partial(job.replay, pairs)
        elif asking is not None and self._index.are_few(comm, int(asking.sum())):
            yield from ring_exchanges(comm, job, tiles, np.where(asking, reach, -1), mutual=False)
        else:
            yield None, job.meet
            yield from ring_exchanges(comm, job, tiles, reach, mutual=True)


def _lower(labels: Ints, others: Ints) -> Ints:
    """With NOISE above every label."""
    return np.minimum(labels.view(np.uint64), others.view(np.uint64)).view(np.int64)
