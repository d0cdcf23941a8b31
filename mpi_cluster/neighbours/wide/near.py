"""Near-exact lists: each point's nearest among the points of its nearest few cells, and
those that list it.

The cells are fixed by the points, and the search within them is exact. So these lists too are the
same for any ranks, threads, processor and order of the rows.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, starts_of
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.kernels.wide.nearest import Nearest
from mpi_cluster.neighbours.index import NOBODY, ListIndex
from mpi_cluster.neighbours.wide.fixed_cells import CELL_POINTS, CENTRES, FixedCells
from mpi_cluster.neighbours.wide.index import ascending, lists_by_key, without_own
from mpi_cluster.neighbours.wide.probing import InvertedFile
from mpi_cluster.neighbours.wide.tiles import Tiles
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.ghosts import Ghosts
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Order
from mpi_cluster.points.space import Space

TRAVELLING_VALUES = 1 << 18, 1 << 23  # a rank sends as many at a time as it holds, within these
PROBES, LEAST_MET = 8, 1000  # cells for each point; or more, so that they hold about so many points
MOST_PROBES = 12  # where cells have stopped growing; it too stops, so that time is then linear
MOST_MET = 3  # times the points of so many mean cells: with that many met, it probes no more


class NearDomain(Domain):
    """Each rank has the whole cells in its range of `cell_starts`."""

    def __init__(self, cloud: Cloud, space: Space, cells: FixedCells, hashes: Array) -> None:
        """It keeps the rows' `hashes`, which in many columns take long to find. Collective."""
        comm, self.cells = cloud.comm, cells
        with cloud.log.stage("breakpoints" if comm.size > 1 else "index"):
            count = _probe_count(cloud.total, len(cells))
            self._probes, keys = cells.probes(comm, cloud.vectors, count, cloud.threads)
            self.cell_starts = _balanced(comm, cells.starts, self._probes)
            ranks = np.searchsorted(self.cell_starts, self._probes[:, 0], side="right") - 1
        super().__init__(cloud, space, ranks=ranks)
        with cloud.log.stage("scatter" if comm.size > 1 else "index"):
            self.keys, self._hashes = self.to_owners(keys), self.to_owners(hashes)
        cloud.log.counts["halo"] = 0

    @property
    def hashes(self) -> Array:
        return self._hashes

    def part(self, own: Array) -> Self:
        part = super().part(own)
        part.keys, part._hashes = self.keys[own], self._hashes[own]
        return part

    def take_probes(self) -> Array:
        """Hand over those of the own points. Collective."""
        return self.to_owners(vars(self).pop("_probes"))


def _probe_count(points: int, cells: int) -> int:
    """Once the cells stop growing with the input, more probes make up for that."""
    as_many_met = int(PROBES * math.sqrt(points) / CENTRES / CELL_POINTS)
    return max(PROBES, LEAST_MET * cells // points, min(as_many_met, MOST_PROBES))


def _balanced(comm: Comm, starts: Ints, probes: Array) -> Ints:
    """Ranges of the cells with about equal work. `starts` has any other ranges."""
    ghosts = Ghosts(comm, starts, probes.ravel())
    slots = ghosts.slots.reshape(probes.shape)
    sizes, askers = ghosts.mentions(slots[:, 0]), ghosts.mentions(slots)
    # About half of the work is for each point, and half for each pair.
    pairs, points = comm.sum(np.array([askers @ sizes, sizes.sum()]))
    costs = starts_of(sizes * (askers + pairs // points))
    shares = (comm.before(costs[-1]) + costs[:-1]) / (comm.total(costs[-1]) + 1)
    return starts_of(comm.sum(np.bincount((shares * comm.size).astype(int), minlength=comm.size)))


class NearIndex(ListIndex):
    def __init__(self, domain: NearDomain) -> None:
        super().__init__(domain)
        comm, threads, cells = domain.cloud.comm, domain.cloud.threads, domain.cells
        self.cells, self._cell_starts = cells, domain.cell_starts
        self._first_cell, stop = domain.cell_starts[comm.rank :][:2].tolist()
        centres = cells.centres_of(comm, np.arange(self._first_cell, stop))
        keys = domain.keys - (self._first_cell << 32)
        self._file = InvertedFile.of(cells.frame, centres, domain.vectors, keys, threads)
        self._sizes = np.bincount(keys >> 32, minlength=len(centres))
        self.local = Order(self._file.hosts.rows, threads, self.weights)
        self._probes = domain.take_probes()[self._file.hosts.rows]

    def near(self, asker: Cloud, k: int, rows: Ints) -> tuple[Floats, Ints]:
        comm, vectors = asker.comm, asker.vectors.moved(np.ascontiguousarray)
        probes = self.cells.probes(comm, vectors, self._probes.shape[1], self._file.threads)[0]
        queries, names = self._file.guests(vectors, self._own(probes)), self.local.by_position(rows)
        job = self._probe(comm, names, queries, probes[queries.rows], k)
        return ascending(queries.by_row(job.finish()))

    def lists(self, cloud: Cloud, k: int, keys: Ints) -> tuple[Floats, Ints]:
        return lists_by_key(cloud.comm, self.first, keys, partial(self._own_lists, cloud.comm, k))

    def _own_lists(self, comm: Comm, k: int, names: Ints, ids_of: Callable[[Array], Ints]) -> Array:
        """Each point is then offered to those that it lists, which may not have probed its cell."""
        file = self._file
        lists = self._probe(comm, names, file.hosts, self._probes, k + 1).finish()
        lists = without_own(lists, names)
        offers, ids = lists.copy(), ids_of(lists).ravel()
        offers["name"] = names[:, None]
        offers = offers.ravel()
        adder = Nearest(file.cells.space32, file.hosts, 0, file.threads, k, False, False)
        if comm.size > 1:
            abroad = np.flatnonzero(
                (ids != NOBODY) & ((ids < self.first) | (ids >= self.first + len(names)))
            )
            route = Route.to_holders(comm, self.starts, ids[abroad])
            adder.add(lists, route.forward(ids[abroad]), self.first, route.forward(offers[abroad]))
        adder.add(lists, ids, self.first, offers)
        return lists

    def _own(self, probes: Array) -> Array:
        """As the file numbers them; -1 for those of other ranks' cells."""
        cells = probes - self._first_cell
        return np.where((cells >= 0) & (cells < len(self._sizes)), cells, -1)

    def _probe(self, comm: Comm, names: Ints, tiles: Tiles, probes: Array, count: int) -> Nearest:
        ghosts = Ghosts(comm, self._cell_starts, probes.ravel())
        slots = ghosts.slots.reshape(probes.shape)
        most = MOST_MET * probes.shape[1] * self.starts[-1] / len(self.cells)
        probes[:, 1:][ghosts.by_slot(self._sizes)[slots[:, :-1]].cumsum(axis=1) >= most] = -1
        bound = self.space.within_group(np.inf)
        job = self._file.search(names, tiles, self._own(probes), bound, count)
        if comm.size > 1:
            holders = (np.searchsorted(self._cell_starts, ghosts.ids, "right") - 1).astype(np.int32)
            ranks = np.where(probes < 0, comm.rank, holders[slots])
            del ghosts, slots
            self._ask_others(comm, names, tiles, probes, ranks, job)
        return job

    def _ask_others(
        self, comm: Comm, names: Ints, tiles: Tiles, cells: Array, ranks: Array, job: Nearest
    ) -> None:
        """Take each point once to every other rank that has one of its cells."""
        file, count = self._file, job.lists.shape[1]
        ranks.sort()
        asking, places = np.nonzero((np.diff(ranks, prepend=-1) > 0) & (ranks != comm.rank))
        ranks = ranks[asking, places]
        least, most = (values // tiles.residuals.shape[1] for values in TRAVELLING_VALUES)
        step = min(max(comm.most(len(tiles)), least), most)
        rounds = -(-comm.most(len(asking)) // step)
        for turn in range(rounds):  # each with some of every cell, so that all ranks have guests
            some = asking[turn::rounds].copy()
            route = Route(comm, ranks[turn::rounds])
            of_rows = Route(comm, ranks[turn::rounds], tiles.rows[some], file.threads)
            probes = self._own(route.forward(cells[some]))
            bounds = route.forward(job.lists["reduced"][some, 0])
            guests = file.guests(tiles.vectors.moved(of_rows.forward), probes)
            found = file.search(names, guests, probes[guests.rows], bounds[guests.rows], count)
            job.take(some, route.back(guests.by_row(found.finish())))
            del guests, found
