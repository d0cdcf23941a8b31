"""DBSCAN for many columns, on cells. Arrays are by position in the index.

The count measures each pair once, on one rank, and keeps those that link and attach will need.
Only where a large min_samples makes them too many do those passes measure again.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Bools, Ints, label_type
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.merge import NO_KEY, joined_across, number_in_order
from mpi_cluster.kernels.dbscan.cell_passes import Attach, Link
from mpi_cluster.kernels.wide.within import Count, Within
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.weights import MORE_THAN_ALL, fixed_point
from mpi_cluster.wide.index import CellIndex, index_bytes
from mpi_cluster.wide.tiles import Tiles
from mpi_cluster.wide.visits import Visit, visits

KEPT_PER_POINT, LEAST_KEPT = 32, 1 << 20  # entries of 12 bytes, each for up to 32 pairs
PASS_BYTES = 120  # a point, with a few such entries


def sweep(
    domain: Domain,
    index: CellIndex,
    limits: list[float],
    min_samples: int,
    layout: dict[str, Array],
) -> list[Clustering]:
    """A clustering for each reduced limit. Collective."""
    cloud, order, stage = domain.cloud, index.tiles.rows, domain.cloud.log.stage
    with stage("index"):
        weights, least = np.ones(len(order), np.int64), min_samples
        if cloud.weights is not None:
            weights, least = fixed_point(cloud, cloud.weights, min_samples)
            weights = domain.to_owners(weights)[order]
        rows = domain.to_owners(cloud.first_row + np.arange(len(cloud.points)))[order]
    found = []
    for limit in limits:
        with stage("count"):
            passes = Passes(cloud.comm, index, limit, min(least, MORE_THAN_ALL))
            core = passes.count(weights)
        with stage("link"):
            passes.link(core, rows)
        with stage("merge"):
            keys, components = passes.first_rows(rows)
            numbers, count = number_in_order(cloud.comm, cloud.starts, keys)
        with stage("attach"):
            labels = passes.attach(core, np.append(numbers, NOISE)[components])
            del passes
        with stage("gather"):
            labels = domain.to_rows(index.tiles.by_row(labels).astype(label_type(count)))
            core = domain.to_rows(index.tiles.by_row(core))
            found.append(Clustering(labels, count, core, layout=layout))
    return found


class Passes:
    """For one limit. The calls come in this order, and all are collective."""

    def __init__(self, comm: Comm, index: CellIndex, limit: float, least: int) -> None:
        self._comm, self._index, self._size, self._least = comm, index, len(index.tiles), least
        self._setting = index.cells.gauge, index.tiles, index.room, index.threads, limit
        self._room = np.empty((max(KEPT_PER_POINT * self._size, LEAST_KEPT), 3), np.int32)
        self._link = Link(*self._setting, least, self._room)
        self._kept: list[tuple[Visit | None, Array]] | None = None
        self._bridges = [np.empty((0, 2), np.int64)]  # a guest's name, and a position here

    def count(self, weights: Ints) -> Bools:
        """Which points are core."""
        job, size = self._link, self._size
        job.weights[:size] = weights.clip(0)
        job.sums[:size] = job.weights[:size] - self._debts(weights)
        kept, done = [], 0
        for visit in self._linking(None):
            kept.append((visit, self._room[done : job.wanted_room]))
            done = job.wanted_room
        if not self._comm.total(done > len(self._room)):
            self._kept = kept
        return np.asarray(job.sums[:size] >= self._least)

    def link(self, core: Bools, rows: Ints) -> None:
        self._link.counting, asking = False, core
        if self._kept is None:  # what the largest cluster lacks, its neighbours will find
            keys, components = self.first_rows(rows)
            keys, sizes = np.append(keys, NO_KEY), np.bincount(components[core], minlength=1)
            largest = self._comm.name_of_most(sizes, keys)
            asking = core & (keys[components] != largest)
            if core.any():
                self._link.stand_in = int(np.argmax(components == sizes.argmax()))
        for _ in self._linking(asking):
            pass

    def first_rows(self, rows: Ints) -> tuple[Ints, Array]:
        """The first core row of each component's whole cluster; each point's component, or -1."""
        comm, job = self._comm, self._link
        cores = np.flatnonzero(job.sums[: self._size] >= self._least)
        roots = job.roots(cores)
        numbers = np.full(self._size, -1)
        numbers[cores[roots == cores]] = np.arange(np.count_nonzero(roots == cores))
        numbers[cores] = numbers[roots]
        keys = np.full(numbers.max(initial=-1) + 1, NO_KEY)
        np.minimum.at(keys, numbers[cores], rows[cores])
        names, hosts = np.concatenate(self._bridges).T
        if comm.total(len(names)):
            route = Route.to_holders(comm, self._index.starts, names)
            theirs = route.forward(names) - self._index.starts[comm.rank]
            pairs = np.column_stack([keys[numbers[theirs]], route.forward(keys[numbers[hosts]])])
            keys = joined_across(comm, keys, pairs)
        return keys, numbers

    def attach(self, core: Bools, labels: Ints) -> Ints:
        """From the cores' labels, everyone's."""
        job, size = Attach(*self._setting), self._size
        job.core[:size], job.labels[:size] = core, labels
        few_borders = self._index.are_few(self._comm, int((~core).sum()))
        for visit, meet in self._meetings(job, ~core if few_borders else core):
            if visit is not None:
                visit.host(job.core, job.core, size)
                guests = visit.host(job.labels, job.labels, size)
            meet()
            if visit is not None:
                job.labels[visit.away] = _lower(job.labels[visit.away], visit.back(guests))
        return job.labels[:size]

    def _debts(self, weights: Ints) -> Ints | int:
        """What the negative weights in each point's reach take away."""
        if not self._comm.total(bool((weights < 0).any())):
            return 0
        job, index = Count(*self._setting, MORE_THAN_ALL), self._index
        reach = np.where(weights < 0, job.reach[0], np.float32(-1))
        for visit, meet in visits(self._comm, job, index.tiles, reach, mutual=False):
            visit.host(-weights, job.weights, job.size)
            meet()
        return job.sums[: job.size]

    def _linking(self, asking: Bools | None) -> Iterator[Visit | None]:
        """Take every pair to the `Link`, and yield after each meeting."""
        job, size = self._link, self._size
        for visit, meet in self._meetings(job, asking):
            if visit is None:
                meet()
                yield visit
                continue
            visit.host(job.weights, job.weights, size)
            sums = visit.host(job.sums, job.sums, size)
            before, guests = sums.copy(), size + np.arange(len(sums))
            # Guests that are joined at home are joined here too, under the name of their root.
            names = visit.forward(self._index.names[job.roots(visit.away)])
            _, firsts, places = np.unique(names, return_index=True, return_inverse=True)
            job.parents[guests] = size + firsts[places]
            meet()
            job.sums[visit.away] += visit.back(sums - before)
            roots = job.roots(guests[firsts])
            self._bridges.append(np.column_stack([names[firsts], roots])[roots < size])
            yield visit

    def _meetings(
        self, job: Within, asking: Bools | None
    ) -> Iterator[tuple[Visit | None, Callable[[], None]]]:
        """The rank's own pairs, and each visit's; with the call that gives them to `job`.

        It may leave out the pairs in which neither point is `asking`.
        """
        comm, tiles, reach = self._comm, self._index.tiles, job.reach[: self._size]
        if self._kept is not None:
            for visit, pairs in self._kept:
                yield visit, partial(job.replay, pairs)
        elif asking is not None and self._index.are_few(comm, int(asking.sum())):
            yield from visits(comm, job, tiles, np.where(asking, reach, -1), mutual=False)
        else:
            yield None, job.meet
            yield from visits(comm, job, tiles, reach, mutual=True)


def lowest_within(
    comm: Comm, index: CellIndex, labels: Array, queries: Tiles, limit: float
) -> Ints:
    """For each query, the lowest label of the indexed points in reach, or NOISE. Collective."""
    job = Attach(index.cells.gauge, index.tiles, index.room, index.threads, limit)
    job.core[: job.size], job.labels[: job.size] = True, labels
    lowest, reach = np.full(len(queries), NOISE), np.full(len(queries), job.reach[0])
    for visit, meet in visits(comm, job, queries, reach, mutual=False):
        found = visit.host(lowest, job.labels, job.size)
        meet()
        lowest[visit.away] = visit.back(found)
    return lowest


def _lower(labels: Ints, others: Ints) -> Ints:
    """With NOISE above every label."""
    return np.minimum(labels.view(np.uint64), others.view(np.uint64)).view(np.int64)


def bytes_per_point(dims: int, row_bytes: int, ranks: int) -> float:
    """An estimate of the peak beyond the input, for each own point of a rank."""
    return row_bytes * (ranks > 1) + index_bytes(dims) + PASS_BYTES
