"""Every point's nearest others, over all ranks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.neighbours.choice import list_domain_for, list_index_for
from mpi_cluster.neighbours.index import ListIndex, NeighbourIndex
from mpi_cluster.parallel.route import fetch
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


@dataclass(frozen=True)
class NeighbourGraph:
    """The copies of a point are one vertex. A rank has its own vertices, by position in the index.

    Which vertices a list holds, and in what order, does not depend on the ranks, the threads or the
    order of the rows. Their ids do. Every method is collective.
    """

    domain: Domain
    index: ListIndex
    keys: Ints  # a hash of the coordinates: the lower wins a tie
    reduced: Floats  # for each vertex, ascending: the distances to the k nearest others,
    ids: Ints  # and their ids. Where its group has no more, they are infinity and NOBODY.
    exact: bool  # or else the lists may miss a few of the nearest

    @classmethod
    def of(cls, cloud: Cloud, space: Space, k: int, exact: bool = True) -> "NeighbourGraph":
        """Of an embedded cloud. Unless `exact`, the lists may miss a few of the nearest."""
        domain = list_domain_for(cloud, space, k, exact)
        with cloud.log.stage("index"):
            domain = domain.distinct()
            index = list_index_for(domain)
            keys = index.local.by_position(domain.tie_keys)
        exact = isinstance(index, NeighbourIndex)
        with cloud.log.stage("neighbours"):
            return cls(domain, index, keys, *index.lists(cloud, k, keys), exact)

    @property
    def starts(self) -> Ints:
        """Each rank's first id, and then the number of vertices."""
        return self.index.starts

    @property
    def first(self) -> int:
        return self.index.first

    @property
    def weights(self) -> Ints | None:
        """Of each vertex's rows together, in the index's `units`; None if every vertex is 1."""
        return self.index.local.weights

    @cached_property
    def rows(self) -> Ints:
        """The first global row of each vertex."""
        return self.index.local.by_position(self.domain.rows())

    def fetch(self, ids: Ints, column: Array) -> Array:
        """The values of any ranks' vertices. For NOBODY, it is any value."""
        return fetch(self.domain.cloud.comm, self.starts, ids, column)

    def from_rows(self, column: Array, how: np.ufunc | None = None) -> Array:
        """From a value for each row, one for each vertex: its first row's, or `how` over all."""
        return self.index.local.by_position(self.domain.to_owners(column, how))

    def to_rows(self, column: Array) -> Array:
        return self.domain.to_rows(self.index.local.by_row(column))
