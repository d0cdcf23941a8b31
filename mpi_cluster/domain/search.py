"""Exact neighbour searches over all ranks. A query goes only to the blocks that it reaches."""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.cells import CellMap, index_of
from mpi_cluster.domain.queries import ask
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.weights import in_units


class DomainIndex:
    """Every method is collective. Each rank brings its own queries, as the cloud `asker`."""

    def __init__(self, domain: Domain) -> None:
        cloud = domain.cloud
        self.weights, self._shift = domain.masses  # in `units`
        self._weighted, self.total = cloud.weights is not None, cloud.total
        if self.weights is not None:
            self.total = cloud.comm.total(int(self.weights.sum()))
        self.map, self.points = domain.map, domain.points
        self.cells = index_of(domain) if isinstance(self.map, CellMap) else None
        order = None if self.cells is None else self.cells.tiles.rows
        self.local = Index(self.points, domain.space, cloud.threads, self.weights, order)

    def units(self, weight: float) -> int:
        return in_units(weight, self._shift)

    def weight_of(self, units: Array) -> Array:
        return np.ldexp(units.astype(np.float64), -self._shift) if self._weighted else units

    def counts(self, asker: Cloud, limit: float) -> Ints:
        """The `units` within a reduced distance of each query."""
        if self.cells is not None:
            tiles = self.cells.place(asker.points)
            return tiles.by_row(self.cells.counts(asker.comm, tiles, limit, self.local.weights))
        return self.map.reduce(
            asker,
            self.map.space.reach(limit),
            lambda queries: self.local.count_within(queries, limit),
            np.add,
            np.zeros(len(asker.points), np.int64),
        )

    def kth(self, asker: Cloud, k: float) -> Floats:
        """The reduced distance at which each query has `k` points in reach, or that much weight.

        If all the points are too few, it is where it has them all.
        """
        need, queries = min(self.units(k), max(self.total, 1)), asker.points
        if self.cells is not None:
            tiles = self.cells.place(queries)
            return tiles.by_row(self.cells.kth(asker.comm, tiles, need, self.local.weights))
        if asker.comm.size == 1:
            return self.local.kth(queries, need)
        radii = np.empty(len(queries))
        pairs = self.map.homes(asker, queries)
        for rows, (found,) in ask(asker, pairs, lambda it: [self.local.kth(it, need)], queries):
            radii[rows] = found
        return self._refined(asker, queries, radii, need)

    def own_kth(self, asker: Cloud, k: float, clearances: Floats | None) -> Floats:
        """`kth` of the own points, by position in the local index, as their `clearances` are."""
        need, local = min(self.units(k), max(self.total, 1)), self.local
        if self.cells is not None:
            return self.cells.kth(asker.comm, self.cells.tiles, need, local.weights)
        radii = local.own_kth(need)
        if clearances is not None:
            near = np.flatnonzero(clearances < radii)
            radii[near] = self._refined(asker, self.points[local.rows[near]], radii[near], need)
        return radii

    def nearest(self, asker: Cloud, limits: Floats, rows: Ints, *columns: Array) -> list[Array]:
        """The reduced distance to each query's nearest point, and that point's values.

        Of equals, it is the one with the lowest of the global `rows`. Past `limits`, the distance
        is infinity, and the values are any.
        """
        if self.cells is not None:
            tiles, local = self.cells.place(asker.points), self.local
            ranking = local.by_position(rows)
            reduced, names = self.cells.nearest(asker.comm, tiles, limits[tiles.rows], ranking)
            fetched = (self.cells.fetch(asker.comm, names, local.by_position(it)) for it in columns)
            return [tiles.by_row(each) for each in (reduced, *fetched)]

        def answer(queries: Points, within: Floats) -> list[Array]:
            if not len(self.points):  # then no query comes
                return [np.empty(0), rows, *columns]
            reduced, found = self.local.nearest(queries, 1, within)
            return [reduced[:, 0], *(each[found[:, 0]] for each in (rows, *columns))]

        count = len(asker.points)
        best = [np.full(count, np.inf), np.full(count, np.iinfo(np.int64).max)]
        best += [np.zeros(count, column.dtype) for column in columns]
        pairs = self.map.reached(asker, asker.points, self.map.space.reach(limits))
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
        comm, space = asker.comm, self.map.space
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
