"""DBSCAN's border rule for new points, against the cores of a fit."""

from collections.abc import Callable

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Points, narrowed
from mpi_cluster.kernels.dbscan import attaching
from mpi_cluster.kernels.dbscan.cell_passes import Attach
from mpi_cluster.neighbours.choice import domain_for, index_for
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.neighbours.wide.index import CellIndex
from mpi_cluster.neighbours.wide.ring import ring_exchanges
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


class BorderRule:
    """Collective. It keeps no communicator, so it serves any later call on the same ranks."""

    def __init__(self, cores: Cloud, labels: Array, space: Space, limit: float) -> None:
        """At least one core in all, in scaled units, each with its label."""
        cores = space.embed(cores, lazily=True)
        domain = domain_for(cores, space)
        index, self._bounds, self._space = index_for(domain, limit), cores.bounds, space
        labels = index.local.by_position(domain.to_owners(labels))
        self._search = SEARCHES[type(index)](index, labels, limit)

    def labels_of(self, cloud: Cloud) -> Array:
        """For each row of a scaled cloud, the lowest label in reach on any rank, or NOISE."""
        return self._search.lowest(self._space.embed_beside(cloud, self._bounds))


class TreeSearch:
    def __init__(self, index: TreeIndex, labels: Array, limit: float) -> None:
        numbers, self._restore = narrowed(labels, int(labels.max(initial=0)) + 1)
        self._index, self._limit = index, limit
        if index.local.tree is not None:
            self._known = attaching.Labelling(index.local.tree, numbers)

    def lowest(self, asker: Cloud) -> Array:
        asker = asker.plain()
        if asker.comm.size == 1:
            return self._lowest_here(asker.points)
        return self._index.map.reduce(  # unsigned, which puts NOISE above every label
            asker,
            self._index.space.reach(self._limit),
            lambda queries: self._lowest_here(queries).astype(np.uint64),
            np.minimum,
            np.full(len(asker.points), NOISE).view(np.uint64),
        ).view(np.int64)

    def _lowest_here(self, queries: Points) -> Array:
        if not len(queries):
            return np.empty(0, np.int32)
        asking = self._index.local.tree_of(queries)
        return self._restore(attaching.lowest_within(self._known, asking, self._limit))


class CellSearch:
    def __init__(self, index: CellIndex, labels: Array, limit: float) -> None:
        self._index, self._labels, self._limit = index, labels, limit

    def lowest(self, asker: Cloud) -> Array:
        index, queries = self._index, self._index.place(asker.vectors)
        job = Attach(index.cells.gauge, index.tiles, index.room, index.threads, self._limit)
        job.core[: job.size], job.labels[: job.size] = True, self._labels
        lowest, reach = np.full(len(queries), NOISE), np.full(len(queries), job.reach[0])
        for exchange, meet in ring_exchanges(asker.comm, job, queries, reach, mutual=False):
            found = exchange.host(lowest, job.labels, job.size)
            meet()
            lowest[exchange.away] = exchange.back(found)
        return queries.by_row(lowest)


SEARCHES: dict[type, Callable[..., TreeSearch | CellSearch]] = {
    TreeIndex: TreeSearch,
    CellIndex: CellSearch,
}
