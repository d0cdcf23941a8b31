"""A domain for many columns: ranks get whole cells, so that clumps stay together."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Floats, Ints, Points, starts_of
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.queries import BlockMap
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.directions import Directions
from mpi_cluster.points.sampling import splitmix64
from mpi_cluster.points.space import Space
from mpi_cluster.wide.cells import Cells, may_suit
from mpi_cluster.wide.index import CellIndex
from mpi_cluster.wide.tiles import Vectors


@dataclass(frozen=True, kw_only=True)
class CellMap(BlockMap):
    """It has no blocks to route a query by, so only a `CellIndex` can search its domain."""

    cells: Cells


class CellDomain(Domain):
    def __init__(self, cloud: Cloud, space: Space, cells: Cells, vectors: Vectors) -> None:
        """The `vectors` are the cloud's rows. Collective."""
        comm, self.cloud, self.space = cloud.comm, cloud, space
        self.layout, self.map, self._home = {}, CellMap(space, cells=cells), None
        with cloud.log.stage("breakpoints" if comm.size > 1 else "index"):
            self.keys = cells.keys(vectors, cloud.threads)
        self.vectors, self.owned = vectors, len(vectors)
        if comm.size > 1:
            with cloud.log.stage("scatter"):
                ranks = _deal(comm, cells, self.keys)
                self._home = Route(comm, ranks, None, cloud.threads)
                self.owned = self._home.arrivals
                self.check_room(0)
                divisors = None if vectors.divisors is None else self.to_owners(vectors.divisors)
                self.vectors = Vectors(self.to_owners(vectors.points), divisors)
                self.keys = self.to_owners(self.keys)
        self.points = self.vectors.points
        cloud.log.counts |= {"points": self.owned, "halo": 0}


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
    cloud: Cloud, space: Space, reach: float = 0, costs: Callable[[Points], Floats] | None = None
) -> Domain:
    """Of cells where they suit, unless the user gave breakpoints; else of blocks. Collective."""
    if not cloud.breakpoints and may_suit(space, cloud.dims, cloud.total):
        vectors = Vectors(cloud.points, cloud.lengths if isinstance(cloud, Directions) else None)
        with cloud.log.stage("breakpoints" if cloud.comm.size > 1 else "index"):
            cells = Cells.of(cloud.comm, vectors, space, cloud.threads)
        if cells is not None:
            return CellDomain(cloud, space, cells, vectors)
    return Domain(cloud.divided() if isinstance(cloud, Directions) else cloud, space, reach, costs)


def index_of(domain: Domain, limit: float = np.inf) -> CellIndex | None:
    """Of the own points, unless `domain_for` found the tree better. Collective."""
    cloud, vectors = domain.cloud, Vectors(domain.points)
    if isinstance(domain.map, CellMap):
        cells: Cells | None = domain.map.cells
    elif cloud.breakpoints and may_suit(domain.space, cloud.dims, cloud.total):
        cells = Cells.of(cloud.comm, vectors, domain.space, cloud.threads)
    else:
        return None
    if cells is None:
        return None
    if isinstance(domain, CellDomain):
        vectors, keys = domain.vectors, domain.keys
    else:
        keys = cells.keys(vectors, cloud.threads)
    return CellIndex(cloud.comm, cells, vectors, keys, cloud.threads, limit)
