"""Exact neighbour searches over all ranks."""

from abc import ABC, abstractmethod

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.queries import ask
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index, Order
from mpi_cluster.points.weights import in_units


class DomainIndex(ABC):
    """Every method is collective. Each rank brings its own queries, as the cloud `asker`."""

    local: Order

    def __init__(self, domain: Domain) -> None:
        cloud, self.space = domain.cloud, domain.space
        self.weights, self._shift = domain.masses  # in `units`
        self._weighted, self.total = cloud.weights is not None, cloud.total
        if self.weights is not None:
            self.total = cloud.comm.total(int(self.weights.sum()))

    def units(self, weight: float) -> int:
        return in_units(weight, self._shift)

    def weight_of(self, units: Array) -> Array:
        return np.ldexp(units.astype(np.float64), -self._shift) if self._weighted else units

    @abstractmethod
    def counts(self, asker: Cloud, limit: float) -> Ints:
        """The `units` within a reduced distance of each query."""

    @abstractmethod
    def kth(self, asker: Cloud, k: float) -> Floats:
        """The reduced distance at which each query has `k` points in reach, or that much weight.

        If all the points are too few, it is where it has them all.
        """

    @abstractmethod
    def nearest(self, asker: Cloud, limits: Floats, rows: Ints, *columns: Array) -> list[Array]:
        """The reduced distance to each query's nearest point, and that point's values.

        Of equals, it is the one with the lowest of the global `rows`. Past `limits`, the distance
        is infinity, and the values are any.
        """

    def _need(self, k: float) -> int:
        return min(self.units(k), max(self.total, 1))


class TreeIndex(DomainIndex):
    """A tree for each block. A query goes only to the blocks that it reaches."""

    local: Index

    def __init__(self, domain: Domain) -> None:
        super().__init__(domain)
        self.map, self.points = domain.map, domain.points
        self.local = Index(self.points, self.space, domain.cloud.threads, self.weights)

    def counts(self, asker: Cloud, limit: float) -> Ints:
        return self.map.reduce(
            asker.plain(),
            self.space.reach(limit),
            lambda queries: self.local.count_within(queries, limit),
            np.add,
            np.zeros(len(asker.points), np.int64),
        )

    def kth(self, asker: Cloud, k: float) -> Floats:
        need, queries = self._need(k), asker.vectors.plain()
        if asker.comm.size == 1:
            return self.local.kth(queries, need)
        radii = np.empty(len(queries))
        pairs = self.map.homes(asker, queries)
        for rows, (found,) in ask(asker, pairs, lambda it: [self.local.kth(it, need)], queries):
            radii[rows] = found
        return self._refined(asker, queries, radii, need)

    def own_kth(self, asker: Cloud, k: float, clearances: Floats | None) -> Floats:
        """`kth` of the own points, by position in the local index, as their `clearances` are."""
        need, local = self._need(k), self.local
        radii = local.own_kth(need)
        if clearances is not None:
            near = np.flatnonzero(clearances < radii)
            radii[near] = self._refined(asker, self.points[local.rows[near]], radii[near], need)
        return radii

    def nearest(self, asker: Cloud, limits: Floats, rows: Ints, *columns: Array) -> list[Array]:
        def answer(queries: Points, within: Floats) -> list[Array]:
            if not len(self.points):  # then no query comes
                return [np.empty(0), rows, *columns]
            reduced, found = self.local.nearest(queries, 1, within)
            return [reduced[:, 0], *(each[found[:, 0]] for each in (rows, *columns))]

        asker, count = asker.plain(), len(asker.points)
        best = [np.full(count, np.inf), np.full(count, np.iinfo(np.int64).max)]
        best += [np.zeros(count, column.dtype) for column in columns]
        pairs = self.map.reached(asker, asker.points, self.space.reach(limits))
        for asked, found in ask(asker, pairs, answer, asker.points, limits):
            before = best[0][asked]
            np.minimum.at(best[0], asked, found[0])
            best[1][asked[best[0][asked] < before]] = np.iinfo(np.int64).max
            tied = found[0] == best[0][asked]
            np.minimum.at(best[1], asked[tied], found[1][tied])
            won = found[1] == best[1][asked]
            for column, values in zip(best[2:], found[2:], strict=True):
                column[asked[won]] = values[won]
        return [best[0], *best[2:]]

    def _refined(self, asker: Cloud, queries: Points, radii: Floats, need: int) -> Floats:
        """The true k-distances, from bounds on them: a halo with a radius for each query.

        A rank first narrows a radius to its own k-th point and sends only those nearer. So it sends
        under k points for a query, however dense it is and however many lie at just that distance.
        """
        comm, space = asker.comm, self.space
        marks, wanted = np.zeros(len(self.points), np.bool_), [np.empty(0, np.int64)]

        def answer(arrived: Points, bounds: Floats, sources: Array) -> list[Array]:
            bounds = self.local.kth(arrived, need, bounds)
            for source in np.unique(sources).tolist():
                self.local.mark_within(arrived[sources == source], bounds[sources == source], marks)
                positions = np.flatnonzero(marks)
                marks[positions] = False
                wanted.append(positions * comm.size + source)
            return [bounds]

        pairs = self.map.reached(asker, queries, space.reach(radii))
        sources = np.full(len(queries), comm.rank, np.int32)
        for rows, (found,) in ask(asker, pairs, answer, queries, radii, sources):
            np.minimum.at(radii, rows, found)
        positions, ranks = np.divmod(np.unique(np.concatenate(wanted)), comm.size)
        route = Route(comm, ranks, self.local.rows[positions], asker.threads)
        weights = None if self.weights is None else route.forward(self.weights)
        halo = Index(route.forward(self.points), space, asker.threads, weights)
        return halo.kth(queries, need, radii)
