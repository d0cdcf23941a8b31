"""Exact neighbour searches over all ranks, for queries that every rank holds."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Floats, Ints, Points, even_starts
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.search import DomainIndex
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

MOST_NEIGHBOURS = 1024  # a search that needs more runs on a thinned cloud
THINNED = 256  # neighbours that stand for them there
CURVE_POINTS = (50, 500)  # least and most
CURVE_VALUES = 8000  # points times columns: with many columns, each query reads every point
WEIGHT_SAMPLE = 4096


def sample_weights(cloud: Cloud, size: int) -> Floats:
    """The weights that go with `cloud.sample(size)`."""
    if cloud.weights is None:
        return np.ones(min(size, cloud.total))
    return cloud.comm.concatenate(cloud.weights[cloud.sample_rows(size)])


class Neighbours:
    """Every method is collective."""

    def __init__(self, cloud: Cloud, space: Space, domain: Domain | None = None) -> None:
        self.cloud, self.space, self._domain = cloud, space, domain

    @cached_property
    def _index(self) -> DomainIndex:
        unlogged = replace(self.cloud, log=RunLog(), breakpoints=None)
        return DomainIndex(self._domain or Domain(unlogged, self.space))

    @cached_property
    def mean_weight(self) -> float:
        """Of a sample, with negative weights as 0."""
        if self.cloud.weights is None:
            return 1
        weights = np.maximum(sample_weights(self.cloud, WEIGHT_SAMPLE), 0)
        return math.fsum(weights / len(weights))

    def counts(self, queries: Points, limit: float) -> Ints:
        return self.cloud.comm.concatenate(self._index.counts(self._share(queries), limit))

    def kth(self, queries: Points, k: float) -> Floats:
        """As `DomainIndex.kth` up to MOST_NEIGHBOURS points of mean weight; an estimate beyond."""
        total, index = self.cloud.total, self
        needed = min(k / self.mean_weight, total) if self.mean_weight else 1
        if needed > MOST_NEIGHBOURS:
            size = math.ceil(total * THINNED / needed)
            index = Neighbours(self.cloud.part(self.cloud.sample_rows(size)), self.space)
            k *= size / total
        return self.cloud.comm.concatenate(index._index.kth(self._share(queries), k))

    def curve(self, k: int) -> Floats:
        """A sample's ascending k-distances, in the unit of eps. A point is its own first."""
        queries = self.cloud.sample(int(np.clip(CURVE_VALUES // self.cloud.dims, *CURVE_POINTS)))
        return self.space.distance(np.sort(self.kth(queries, k)))

    def _share(self, queries: Points) -> Cloud:
        comm = self.cloud.comm
        start, stop = even_starts(len(queries), comm.size)[comm.rank : comm.rank + 2]
        return Cloud.of(np.ascontiguousarray(queries[start:stop]), comm, self.cloud.threads)


def k_distance_curve(cloud: Cloud, space: Space, k: int) -> Floats:
    return Neighbours(cloud, space).curve(k)
