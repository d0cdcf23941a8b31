"""A domain for many columns: ranks get whole cells, so that clumps stay together."""

from collections.abc import Callable

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points, starts_of
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.queries import BlockMap
from mpi_cluster.domain.search import DomainIndex, TreeIndex
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Order
from mpi_cluster.points.sampling import splitmix64
from mpi_cluster.points.space import Space
from mpi_cluster.wide.cells import Cells, may_suit
from mpi_cluster.wide.index import MOST_LISTED, CellIndex

# With more neighbours than its lists keep, cells beat the tree only from so many columns up.
LONG_LIST_COLUMNS = 48


class CellDomain(Domain):
    def __init__(self, cloud: Cloud, space: Space, cells: Cells) -> None:
        """Collective. It has no blocks to route a query by, so only its cells can be searched."""
        comm, self.cloud, self.space, self.cells = cloud.comm, cloud, space, cells
        self.layout, self.map, self._home = {}, BlockMap(space), None
        self.vectors, self.owned = cloud.vectors, len(cloud.points)
        with cloud.log.stage("breakpoints" if comm.size > 1 else "index"):
            self.keys = cells.keys(self.vectors, cloud.threads)
        if comm.size > 1:
            with cloud.log.stage("scatter"):
                self._home = Route(comm, _deal(comm, cells, self.keys), None, cloud.threads)
                self.owned = self._home.arrivals
                self.check_room(0)
                self.vectors = self.vectors.moved(self.to_owners)
                self.keys = self.to_owners(self.keys)
        cloud.log.counts |= {"points": self.owned, "halo": 0}


class CellSearch(DomainIndex):
    """A `CellIndex`, with queries and answers in the order of the rows."""

    def __init__(self, domain: Domain) -> None:
        super().__init__(domain)
        self.cells = cell_index(domain)
        self.local = Order(self.cells.tiles.rows, domain.cloud.threads, self.weights)

    def counts(self, asker: Cloud, limit: float) -> Ints:
        tiles = self.cells.place(asker.vectors)
        return tiles.by_row(self.cells.counts(asker.comm, tiles, limit, self.local.weights))

    def kth(self, asker: Cloud, k: float) -> Floats:
        tiles = self.cells.place(asker.vectors)
        return tiles.by_row(self.cells.kth(asker.comm, tiles, self._need(k), self.local.weights))

    def own_kth(self, asker: Cloud, k: float) -> Floats:
        """`kth` of the own points, by position."""
        return self.cells.kth(asker.comm, self.cells.tiles, self._need(k), self.local.weights)

    def nearest(self, asker: Cloud, limits: Floats, rows: Ints, *columns: Array) -> list[Array]:
        tiles, by_position = self.cells.place(asker.vectors), self.local.by_position
        reduced, names = self.cells.nearest(
            asker.comm, tiles, limits[tiles.rows], by_position(rows)
        )
        fetched = (self.cells.fetch(asker.comm, names, by_position(it)) for it in columns)
        return [tiles.by_row(each) for each in (reduced, *fetched)]


def _deal(comm: Comm, cells: Cells, keys: Ints) -> Ints:
    """Each row's rank: runs of cells. Where one is parted, a hash keeps its copies together."""
    cell, hashes = keys >> 32, (splitmix64(keys) >> np.uint64(1)).astype(np.int64)
    sizes = comm.sum(np.bincount(cell, minlength=len(cells.centres)))
    strays = cells.stray_distance < np.inf  # they meet nearly all others, so every rank takes some
    sizes[0] *= not strays
    places = starts_of(sizes)[cell] + hashes % sizes.clip(1)[cell]
    ranks = places * comm.size // max(sizes.sum(), 1)
    return np.where(strays & (cell == 0), hashes % comm.size, ranks)


def domain_for(
    cloud: Cloud,
    space: Space,
    reach: float = 0,
    costs: Callable[[Points], Floats] | None = None,
    neighbours: int = 0,
) -> Domain:
    """With cells, if they suit searches for so many nearest `neighbours`. Collective.

    The ranks then get whole cells, unless the user gave breakpoints.
    """
    cells, comm = None, cloud.comm
    long_lists = neighbours > MOST_LISTED and cloud.dims < LONG_LIST_COLUMNS
    if may_suit(space, cloud.dims, cloud.total) and not long_lists:
        with cloud.log.stage("breakpoints" if comm.size > 1 else "index"):
            cells = Cells.of(comm, cloud.vectors, space, cloud.threads)
    if cells is not None and not cloud.breakpoints:
        return CellDomain(cloud, space, cells)
    domain = Domain(cloud, space, reach, costs)
    if cells is not None:
        with cloud.log.stage("index"):
            domain.cells, domain.keys = cells, cells.keys(domain.vectors, cloud.threads)
    return domain


def index_for(domain: Domain) -> DomainIndex:
    """Collective."""
    return TreeIndex(domain) if domain.cells is None else CellSearch(domain)


def cell_index(domain: Domain, limit: float = np.inf) -> CellIndex:
    """Of a domain that has cells, for searches as far as the reduced `limit`. Collective."""
    assert domain.cells is not None
    cloud = domain.cloud
    return CellIndex(cloud.comm, domain.cells, domain.vectors, domain.keys, cloud.threads, limit)
