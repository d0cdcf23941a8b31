"""Exact neighbour searches over all ranks, for queries that every rank holds."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points, even_starts
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.space import Space

MOST_NEIGHBOURS = 1024  # a search that needs more runs on a thinned cloud
THINNED = 256  # neighbours that stand for them there
CURVE_POINTS = (50, 500)  # least and most
CURVE_VALUES = 8000  # points times columns: with many columns, each query reads every point
WEIGHT_SAMPLE = 4096
WEIGHT_SLACK = 1 - 1e-12  # ten times 0.1 makes 1


def part_of(cloud: Cloud, rows: Array) -> Cloud:
    """The cloud of some of each rank's rows. Collective."""
    return replace(
        cloud,
        points=cloud.points.take(rows, axis=0),
        starts=cloud.comm.starts(len(rows)),
        weights=None if cloud.weights is None else cloud.weights[rows],
    )


def sample_weights(cloud: Cloud, size: int) -> Floats:
    """The weights that go with `cloud.sample(size)`."""
    if cloud.weights is None:
        return np.ones(min(size, cloud.total))
    return cloud.comm.concatenate(cloud.weights[cloud.sample_rows(size)])


class Neighbours:
    """Each rank searches its own rows, and the answers are merged. Every method is collective."""

    def __init__(self, cloud: Cloud, space: Space) -> None:
        self.cloud, self.space = cloud, space

    @cached_property
    def _index(self) -> Index:
        return Index(self.cloud.points, self.space, self.cloud.threads)

    @cached_property
    def mean_weight(self) -> float:
        """Of a sample, with negative weights as 0."""
        if self.cloud.weights is None:
            return 1
        weights = np.maximum(sample_weights(self.cloud, WEIGHT_SAMPLE), 0)
        return math.fsum(weights / len(weights))

    def counts(self, queries: Points, limit: float) -> Ints:
        return self.cloud.comm.sum(self._index.count_within(queries, limit))

    def kth(self, queries: Points, k: float) -> Floats:
        """The reduced distance at which each query has `k` points, or that much weight, in reach.

        It is exact up to MOST_NEIGHBOURS points of mean weight, and an estimate beyond. A query
        that all the points, or four times that many, do not satisfy gets the last one's distance.
        """
        total = self.cloud.total
        needed = min(k / self.mean_weight, total) if self.mean_weight else 1
        if needed > MOST_NEIGHBOURS:
            size = math.ceil(total * THINNED / needed)
            thinned = part_of(self.cloud, self.cloud.sample_rows(size))
            return Neighbours(thinned, self.space)._search(queries, k * size / total, THINNED)
        return self._search(queries, k, math.ceil(needed))

    def curve(self, k: int) -> Floats:
        """A sample's ascending k-distances, in the unit of eps. A point is its own first."""
        queries = self.cloud.sample(int(np.clip(CURVE_VALUES // self.cloud.dims, *CURVE_POINTS)))
        return self.space.distance(np.sort(self.kth(queries, k)))

    def _search(self, queries: Points, k: float, width: int) -> Floats:
        """Search `width` neighbours, and twice as many for the queries that they do not satisfy."""
        comm, most = self.cloud.comm, min(4 * MOST_NEIGHBOURS, self.cloud.total)
        reduced, weights = self._nearest(queries, min(width, most))
        if weights is None:
            found: Floats = comm.concatenate(reduced[:, -1].copy())
            return found
        enough = np.cumsum(weights, axis=1) >= k * WEIGHT_SLACK
        short = ~enough.any(axis=1)
        found = reduced[np.arange(len(reduced)), np.where(short, -1, enough.argmax(axis=1))]
        found, short = comm.concatenate(found), comm.concatenate(np.asarray(short))
        if short.any() and width < most:
            found[short] = self._search(queries[short], k, 2 * width)
        return found

    def _nearest(self, queries: Points, width: int) -> tuple[Floats, Floats | None]:
        """The distances and weights of the nearest points, for this rank's share of the queries."""
        comm, weights = self.cloud.comm, self.cloud.weights
        reduced, rows = self._index.nearest(queries, width)
        if weights is not None:
            weights = weights[rows] * (rows >= 0) if len(weights) else np.zeros(rows.shape)
        if comm.size == 1:
            return reduced, weights
        route = Route.to_holders(comm, even_starts(len(queries), comm.size), np.arange(len(rows)))

        def side_by_side(column: Floats) -> Floats:
            return np.hstack(np.split(route.forward(column), comm.size))

        # Ranks arrive in order, so a stable sort sends ties to the lower global row.
        reduced = side_by_side(reduced)
        order = np.argsort(reduced, axis=1, kind="stable")[:, :width]
        if weights is not None:
            weights = np.take_along_axis(side_by_side(weights), order, axis=1)
        return np.take_along_axis(reduced, order, axis=1), weights
