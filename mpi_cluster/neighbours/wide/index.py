"""A rank's points in cells, and exact searches over those of all ranks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.kernels.wide.nearest import ENTRY, UNNAMED, Nearest
from mpi_cluster.kernels.wide.within import Count
from mpi_cluster.neighbours.index import NOBODY, NeighbourIndex
from mpi_cluster.neighbours.wide import turning
from mpi_cluster.neighbours.wide.domain import CellDomain
from mpi_cluster.neighbours.wide.ring import ring_exchanges, room_for_guests
from mpi_cluster.neighbours.wide.tiles import Tiles
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.order import in_ranges
from mpi_cluster.parallel.route import fetch
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Order
from mpi_cluster.points.vectors import Vectors
from mpi_cluster.points.weights import MORE_THAN_ALL

PAIRS_TO_REDO = 32  # for each point and column: with fewer, better residuals would not pay
NEARLY_ALL, MERGED = 0.95, 16  # cells that leave so many pairs are merged, to fill their tiles
TILES_SEEN = 64  # for an estimate that only speed depends on
LISTED, MOST_LISTED = 16, 64  # nearest points that are kept for each own point; or found at once
LIST_ENTRIES = 1 << 21  # of longer lists, at a time


class CellIndex(NeighbourIndex):
    """Beyond the interface, its arrays are by position in the tiles."""

    def __init__(self, domain: CellDomain, limit: float) -> None:
        """Searches are expected to go as far as the reduced `limit`."""
        super().__init__(domain)
        self.cells, self.threads, self._limit = domain.cells, domain.cloud.threads, limit
        self._place_own(domain)
        self.local = Order(self.tiles.rows, self.threads, self.weights)
        self.ids = self.first + np.arange(domain.owned)
        self.room = room_for_guests(domain.cloud.dims)
        self._lists: Array | None = None

    def _place_own(self, domain: CellDomain) -> None:
        """It turns the residuals, or merges cells, where the bounds leave many pairs to measure."""
        comm, cells, vectors = domain.cloud.comm, self.cells, domain.vectors
        self.tiles = cells.place(vectors, domain.keys, self._limit, self.threads)
        reach = float(cells.space32.reach(np.array(self._limit)))
        left, left_nearby = self._shares_left(comm, reach, min(reach, cells.usual_distance))
        if left * self.starts[-1] / 2 <= PAIRS_TO_REDO * domain.cloud.dims:
            return
        turn, merged = None, MERGED if left_nearby > NEARLY_ALL else 1
        if cells.space32.periods is None:
            turn = turning.best_turn(comm, vectors, may_rotate=cells.space32.norm == 0)
        if turn is not None or merged > 1:
            del self.tiles
            self.cells = replace(cells, turn=turn, merged=merged)
            self.tiles = self.cells.place(vectors, domain.keys, self._limit, self.threads)

    def _shares_left(self, comm: Comm, *reaches: float) -> Floats:
        """An estimate of the share of the pairs that the tiles' margins leave, for each reach."""
        tiles, sizes = self.tiles, np.diff(self.tiles.starts)
        seen = slice(None, None, len(sizes) // TILES_SEEN + 1)
        gaps = tiles.margins[seen][:, tiles.cells] + tiles.margins[:, tiles.cells[seen]].T
        pairs = np.outer(sizes[seen].astype(np.int64), sizes)
        every, *left = comm.sum(np.array([pairs[gaps <= it].sum() for it in (np.inf, *reaches)]))
        return np.array(left, np.float64) / int(every)

    def are_few(self, comm: Comm, asking: int) -> bool:
        """Whether so many points a rank meet all others sooner than all meet each other once."""
        return bool(2 * comm.total(asking) < self.starts[-1])

    def place(self, queries: Vectors) -> Tiles:
        """Not collective."""
        vectors = queries.moved(np.ascontiguousarray)
        keys = self.cells.keys(vectors, self.threads)
        return self.cells.place(vectors, keys, self._limit, self.threads)

    def counts(self, asker: Cloud, limit: float) -> Ints:
        comm, queries, weights = asker.comm, self.place(asker.vectors), self.local.weights
        job = Count(self.cells.space32, self.tiles, self.room, self.threads, limit, MORE_THAN_ALL)
        job.weights[: job.size] = 1 if weights is None else weights
        job.sums[: job.size] = MORE_THAN_ALL
        sums, reach = np.zeros(len(queries), np.int64), np.full(len(queries), job.reach[0])
        for exchange, meet in ring_exchanges(comm, job, queries, reach, mutual=False):
            found = exchange.host(np.zeros_like(sums), job.sums, job.size)
            meet()
            sums[exchange.away] += exchange.back(found)
        return queries.by_row(sums)

    def kth(self, asker: Cloud, k: float) -> Floats:
        queries = self.place(asker.vectors)
        return queries.by_row(self._kth(asker.comm, queries, self._need(k)))

    def own_kth(self, cloud: Cloud, k: float) -> Floats:
        return self._kth(cloud.comm, self.tiles, self._need(k))

    def nearest(
        self, asker: Cloud, k: int, limits: Floats | float = np.inf, rows: Ints | None = None
    ) -> tuple[Floats, Ints]:
        queries, job = self.place(asker.vectors), self.searcher(k, ties=rows is not None)
        if rows is not None:
            job.names[: job.size] = self.local.by_position(rows)
        bounds = np.broadcast_to(limits, len(queries))[queries.rows]
        lists = self.search(asker.comm, job, queries, np.arange(len(queries)), bounds)
        return ascending(queries.by_row(lists))

    def kth_and_first(self, asker: Cloud, k: float, rows: Ints) -> tuple[Floats, Floats, Ints]:
        """Here a short list costs no more than its last entry, so one search gives all."""
        if self.weights is not None or not 1 <= k <= min(MOST_LISTED, self.total):
            return super().kth_and_first(asker, k, rows)
        reduced, found = self.nearest(asker, self._need(k), np.inf, rows)
        return reduced[:, -1].copy(), reduced[:, 0], found[:, 0]

    def lists(self, cloud: Cloud, k: int, keys: Ints) -> tuple[Floats, Ints]:
        def search(names: Ints, _: object) -> Array:
            job, bound = self.searcher(k, mutual=True, ties=True), self.space.within_group(np.inf)
            job.names[: job.size] = names
            everyone = np.arange(job.size)
            return self.search(cloud.comm, job, self.tiles, everyone, np.full(job.size, bound))

        return lists_by_key(cloud.comm, self.first, keys, search)

    def searcher(self, count: int, mutual: bool = False, ties: bool = False) -> Nearest:
        """For `search`. Not collective."""
        room = min(self.room, LIST_ENTRIES // count + 1)
        job = Nearest(self.cells.space32, self.tiles, room, self.threads, count, mutual, ties)
        job.names[: job.size] = self.ids
        return job

    def search(
        self, comm: Comm, job: Nearest, queries: Tiles, asking: Array, bounds: Floats
    ) -> Array:
        """For the ascending positions that are `asking`, their nearest points under `bounds`.

        Each gets a descending list of `ENTRY`. A mutual job must be given its own hosts.
        """
        space32, limits = self.cells.space32, np.full(len(queries), -1.0)
        limits[asking] = bounds
        if job.mutual:
            lists, places = job.lists[: job.size], np.arange(job.size, dtype=np.int32)
            reach = job.reach[: job.size]
            _empty(lists, limits)
            reach[:] = space32.reach(limits)
            job.meet()
        else:
            lists = _empty(np.empty((len(asking), job.lists.shape[1]), ENTRY), bounds)
            places, reach = np.cumsum(limits >= 0, dtype=np.int32) - 1, space32.reach(limits)
        for exchange, meet in ring_exchanges(comm, job, queries, reach, job.mutual):
            arrived = exchange.forward(lists["reduced"][places[exchange.away], 0])
            found = _empty(job.lists[job.size * job.mutual :][: exchange.guests], arrived)
            exchange.host(reach, job.reach, job.size)
            if queries is self.tiles:
                for column in job.columns:
                    exchange.host(column, column, job.size)
            meet()
            job.merge(lists, places[exchange.away], exchange.back(found))
            reach[exchange.away] = np.minimum(
                reach[exchange.away], exchange.back(job.reach[job.size :][: exchange.guests])
            )
        return lists[asking] if job.mutual and len(asking) < len(lists) else lists

    def neighbours(self, comm: Comm, count: int = LISTED) -> Array:
        """Each own point's list of at least `count` nearest others, which is kept."""
        if self._lists is None or self._lists.shape[1] < count:
            self._lists, everyone = None, np.arange(len(self.tiles))
            job = self.searcher(max(count, LISTED), mutual=True)
            self._lists = self.search(comm, job, self.tiles, everyone, np.full(job.size, np.inf))
        return self._lists

    def _kth(self, comm: Comm, queries: Tiles, need: int) -> Floats:
        total, count, weights = int(self.starts[-1]), need, self.local.weights
        if weights is not None:  # a guess, which doubles for the queries that it fails
            count = min(-(-need * total // max(self.total, 1)), total)
        radii, asking = np.full(len(queries), np.nan), np.arange(len(queries))
        if queries is self.tiles and count <= MOST_LISTED:
            lists, own = self.neighbours(comm, count), 1 if weights is None else weights
            radii = np.where(own >= need, 0, self._reaching(comm, lists, need - own))
            asking, count = np.flatnonzero(np.isnan(radii)), 2 * lists.shape[1]
        keeping = queries is self.tiles and self._lists is None and min(count, total) > LISTED
        if keeping:
            self._lists = kept = np.empty((len(queries), LISTED), ENTRY)
        while most := comm.most(len(asking)):
            job, step = self.searcher(min(count, total)), LIST_ENTRIES // count + 1
            for start in range(0, most, step):
                some = asking[start : start + step]
                lists = self.search(comm, job, queries, some, np.full(len(some), np.inf))
                radii[some] = self._reaching(comm, lists, need)
                if keeping:
                    kept[some] = without_own(lists[:, -LISTED - 1 :], self.ids[some])
            if count >= total:
                break
            asking, count = np.flatnonzero(np.isnan(radii)), 2 * count
        return np.where(np.isnan(radii), np.inf, radii)

    def _reaching(self, comm: Comm, lists: Array, need: int | Ints) -> Floats:
        """Where each list has so much weight; NaN if it is too short to tell."""
        if self.local.weights is None:
            return np.array(lists["reduced"][:, -need])
        reduced, ids = ascending(lists)
        listed = fetch(comm, self.starts, ids, self.local.weights)
        enough = (listed.cumsum(axis=1) >= np.reshape(need, (-1, 1))) | (ids == NOBODY)
        found = reduced[np.arange(len(lists)), enough.argmax(axis=1)]
        return np.where(enough[:, -1], found, np.nan)


def index_bytes(dims: int) -> int:
    """For each point: its residual, a few numbers, and its share of the margins."""
    return 4 * (dims + -dims % 16) + 64


def lists_by_key(
    comm: Comm, first: int, keys: Ints, search: Callable[[Ints, Callable[[Array], Ints]], Array]
) -> tuple[Floats, Ints]:
    """`ListIndex.lists`, from a `search` that takes the points' names and a way back to their ids.

    A point's name is its key's place in order, which settles ties.
    """
    route = in_ranges(comm, keys)
    order, starts = np.argsort(route.forward(keys)), comm.starts(route.arrivals)
    names = route.back(starts[comm.rank] + np.argsort(order))
    by_name = route.forward(first + np.arange(len(keys)))[order]

    def ids_of(lists: Array) -> Ints:
        empty = (lists["name"] == UNNAMED) | (lists["reduced"] == np.inf)
        ids = fetch(comm, starts, np.where(empty, NOBODY, lists["name"]), by_name)
        return np.where(empty, NOBODY, ids)

    lists = search(names, ids_of)[:, ::-1]
    ids = ids_of(lists)
    return np.where(ids == NOBODY, np.inf, lists["reduced"]), ids


def ascending(lists: Array) -> tuple[Floats, Ints]:
    """The kernel's lists, as the interface gives them."""
    reduced, names = lists["reduced"][:, ::-1], lists["name"][:, ::-1]
    return np.where(names == UNNAMED, np.inf, reduced), np.where(names == UNNAMED, NOBODY, names)


def without_own(lists: Array, names: Ints) -> Array:
    """Each list less its own point; or less the first, where copies have crowded that out."""
    own = (lists["name"] == names[:, None]).argmax(axis=1)
    return np.where(np.arange(lists.shape[1] - 1) < own[:, None], lists[:, :-1], lists[:, 1:])


def _empty(lists: Array, bounds: Floats) -> Array:
    lists["reduced"], lists["name"] = bounds[:, None], UNNAMED
    return lists
