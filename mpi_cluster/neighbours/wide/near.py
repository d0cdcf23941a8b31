"""Near-exact lists: each point's nearest among the points of its nearest few cells, and
those that list it.

The cells are fixed by the points, and the search within them is exact. So these lists too are the
same for any ranks, threads, processor and order of the rows.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, starts_of
from mpi_cluster.kernels.wide.nearest import Nearest
from mpi_cluster.neighbours.index import NOBODY
from mpi_cluster.neighbours.wide.cells import keys_of
from mpi_cluster.neighbours.wide.domain import CellDomain
from mpi_cluster.neighbours.wide.fixed_cells import FixedCells
from mpi_cluster.neighbours.wide.index import CellIndex, ascending, without_own
from mpi_cluster.neighbours.wide.probing import nearest_in_cells
from mpi_cluster.neighbours.wide.tiles import Tiles
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

TRAVELLING_VALUES = 1 << 18, 1 << 23  # a rank sends as many at a time as it holds, within these
PROBES, LEAST_MET = 8, 1000  # cells for each point; or more, so that they hold about so many points
MOST_MET = 3  # times the points of so many mean cells: with that many met, it probes no more


class NearDomain(CellDomain):
    """Each cell is whole on the rank in `holders`."""

    cells: FixedCells

    def __init__(self, cloud: Cloud, space: Space, cells: FixedCells, hashes: Array) -> None:
        """It keeps the rows' `hashes`, which in many columns take long to find. Collective."""
        self.probe_count = max(PROBES, LEAST_MET * len(cells.centres) // cloud.total)
        super().__init__(cloud, space, cells, 0, None)
        self._hashes = self.to_owners(hashes)

    @property
    def hashes(self) -> Array:
        return self._hashes

    def part(self, own: Array) -> Self:
        part = super().part(own)
        part._hashes = self._hashes[own]
        return part

    def _deal(self, cloud: Cloud) -> tuple[Ints, Array | None]:
        comm, count = cloud.comm, len(self.cells.centres)
        self._probes, keys = self.cells.probes(
            cloud.vectors, self.space, self.probe_count, cloud.threads
        )
        sizes, askers = (
            comm.sum(np.bincount(cells.ravel() + 1, minlength=count + 1)[1:])
            for cells in (self._probes[:, 0], self._probes)
        )
        # About half of the work is for each point, and half for each pair.
        costs = starts_of(sizes * (askers + askers @ sizes // sizes.sum()))
        self.holders = (costs[:-1] / (costs[-1] + 1) * comm.size).astype(np.int32)
        return keys, self.holders[self._probes[:, 0]]

    def take_probes(self) -> Array:
        """Hand over those of the own points. Collective."""
        return self.to_owners(vars(self).pop("_probes"))


class NearIndex(CellIndex):
    """Only `lists` and `near` are quick: with no leans, any other search measures every pair."""

    cells: FixedCells

    def _place_own(self, domain: CellDomain) -> None:
        assert isinstance(domain, NearDomain)
        tiles = self.cells.copy(domain.vectors, domain.keys, self.threads)
        self.tiles = replace(tiles, leans=np.full_like(tiles.leans, -np.inf))
        self._holders, self._probes = domain.holders, domain.take_probes()[tiles.rows]
        sizes = np.bincount(self._probes[:, 0], minlength=len(self.cells.centres))
        self._sizes = domain.cloud.comm.sum(sizes)

    def near(self, asker: Cloud, k: int, rows: Ints) -> tuple[Floats, Ints]:
        comm, vectors = asker.comm, asker.vectors.moved(np.ascontiguousarray)
        probes, keys = self.cells.probes(vectors, self.space, self._probes.shape[1], self.threads)
        queries, names = self.cells.copy(vectors, keys, self.threads), self.local.by_position(rows)
        bound = self.space.within_group(np.inf)
        lists = self._probe(comm, names, queries, probes[queries.rows], bound, k)
        return ascending(queries.by_row(lists))

    def _own_lists(self, comm: Comm, k: int, names: Ints, ids_of: Callable[[Array], Ints]) -> Array:
        """Each point is then offered to those that it lists, which may not have probed its cell."""
        bound = self.space.within_group(np.inf)
        lists = without_own(self._probe(comm, names, self.tiles, self._probes, bound, k + 1), names)
        offers, ids = lists.copy(), ids_of(lists).ravel()
        offers["name"] = names[:, None]
        offers = offers.ravel()
        adder = self.searcher(k)
        if comm.size > 1:
            abroad = np.flatnonzero(
                (ids != NOBODY) & ((ids < self.first) | (ids >= self.first + len(names)))
            )
            route = Route.to_holders(comm, self.starts, ids[abroad])
            adder.add(lists, route.forward(ids[abroad]), self.first, route.forward(offers[abroad]))
        adder.add(lists, ids, self.first, offers)
        return lists

    def _probe(
        self, comm: Comm, names: Ints, tiles: Tiles, probes: Array, bound: float, count: int
    ) -> Array:
        most = MOST_MET * probes.shape[1] * self._sizes.mean()
        probes[:, 1:][self._sizes[probes[:, :-1]].cumsum(axis=1) >= most] = -1
        job = self._search(names, tiles, probes, bound, count)
        if comm.size > 1:
            self._ask_others(comm, names, tiles, probes, job)
        return job.finish()

    def _ask_others(
        self, comm: Comm, names: Ints, tiles: Tiles, cells: Array, job: Nearest
    ) -> None:
        """Take each point once to every other rank that has one of its cells."""
        count = job.lists.shape[1]
        ranks = np.sort(np.where(cells < 0, comm.rank, self._holders[cells]))
        asking, places = np.nonzero((np.diff(ranks, prepend=-1) > 0) & (ranks != comm.rank))
        ranks = ranks[asking, places]
        least, most = (values // tiles.copies.shape[1] for values in TRAVELLING_VALUES)
        step = min(max(comm.most(len(tiles)), least), most)
        rounds = -(-comm.most(len(asking)) // step)
        for turn in range(rounds):  # each with some of every cell, so that all ranks have guests
            some = asking[turn::rounds].copy()
            route = Route(comm, ranks[turn::rounds])
            of_rows = Route(comm, ranks[turn::rounds], tiles.rows[some], self.threads)
            probes = route.forward(cells[some])
            bounds = route.forward(job.lists["reduced"][some, 0])
            keys = keys_of(probes[:, 0], np.zeros(len(probes), np.float32))
            guests = self.cells.copy(tiles.vectors.moved(of_rows.forward), keys, self.threads)
            found = self._search(names, guests, probes[guests.rows], bounds[guests.rows], count)
            job.take(some, route.back(guests.by_row(found.finish())))
            del guests, found

    def _search(
        self, names: Ints, guests: Tiles, probes: Array, bounds: Floats | float, k: int
    ) -> Nearest:
        return nearest_in_cells(
            self.cells.gauge, self.tiles, names, guests, probes, bounds, k, self.threads
        )
