"""DBSCAN's border rule for new points, against the cores of a fit."""

from collections.abc import Callable

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Bools, Points, narrowed
from mpi_cluster.base.parameters import listed
from mpi_cluster.clusters.prediction import Fit
from mpi_cluster.kernels.dbscan import attaching
from mpi_cluster.kernels.dbscan.cell_passes import Attach
from mpi_cluster.neighbours.choice import domain_for, index_for
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.neighbours.wide.index import CellIndex
from mpi_cluster.neighbours.wide.ring import ring_exchanges
from mpi_cluster.points.cloud import Cloud


class BorderRule:
    """A point takes the lowest label among the cores that are within eps of it."""

    def __init__(self, fit: Fit, cores: Bools, eps: float) -> None:
        """At least one core in all."""
        rows, space = np.flatnonzero(cores), fit.space
        limit = space.within_group(space.reduced(eps))
        domain = domain_for(fit.cloud.bare_part(rows), space)
        index = index_for(domain, limit)
        labels = index.local.by_position(domain.to_owners(fit.labels[rows]))
        self._search = SEARCHES[type(index)](index, labels, limit)

    @classmethod
    def of_cores(cls, fit: Fit) -> "BorderRule":
        assert fit.core is not None
        return cls(fit, fit.core, listed(fit.values["eps"])[0])

    def labels_of(self, cloud: Cloud) -> Array:
        return self._search.lowest(cloud)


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
            self._index.space.halo_reach(self._limit),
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
        job = Attach(index.cells.space32, index.tiles, index.room, index.threads, self._limit)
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
