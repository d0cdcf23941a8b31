"""DBSCAN's border rule for new points, against the cores of a fit."""

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Points, narrowed
from mpi_cluster.domain.cells import cell_index, domain_for
from mpi_cluster.kernels.dbscan import attaching
from mpi_cluster.methods.dbscan import wide
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.space import Space


class BorderRule:
    """Collective. It keeps no communicator, so it serves any later call on the same ranks."""

    def __init__(self, cores: Cloud, labels: Array, space: Space, limit: float) -> None:
        """At least one core in all, in scaled units, each with its label."""
        cores = space.embed(cores, lazily=True)
        domain = domain_for(cores, space)
        self._map, self._bounds, self._space, self._limit = domain.map, cores.bounds, space, limit
        labels = domain.to_owners(labels)
        self._cells = None if domain.cells is None else cell_index(domain, limit)
        if self._cells is not None:
            self._labels = labels[self._cells.tiles.rows]
            return
        numbers, self._restore = narrowed(labels, int(labels.max(initial=0)) + 1)
        self._index = index = Index(domain.points, space, cores.threads)
        if index.tree is not None:
            self._known = attaching.Labelling(index.tree, index.by_position(numbers))

    def labels_of(self, cloud: Cloud) -> Array:
        """For each row of a scaled cloud, the lowest label in reach on any rank, or NOISE."""
        space, asker = self._space, self._space.embed_beside(cloud, self._bounds)
        if self._cells is not None:
            tiles = self._cells.place(asker.vectors)
            return tiles.by_row(
                wide.lowest_within(cloud.comm, self._cells, self._labels, tiles, self._limit)
            )
        asker = asker.plain()
        if cloud.comm.size == 1:
            return self._search(asker.points)
        return self._map.reduce(  # unsigned, which puts NOISE above every label
            asker,
            space.reach(self._limit),
            lambda queries: self._search(queries).astype(np.uint64),
            np.minimum,
            np.full(len(asker.points), NOISE).view(np.uint64),
        ).view(np.int64)

    def _search(self, queries: Points) -> Array:
        if not len(queries):
            return np.empty(0, np.int32)
        found = attaching.lowest_within(self._known, self._index.tree_of(queries), self._limit)
        return self._restore(found)
