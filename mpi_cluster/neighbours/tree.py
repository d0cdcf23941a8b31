"""The index for few columns: a tree for each block. A query goes only to the blocks it reaches."""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.queries import ask
from mpi_cluster.neighbours.index import NOBODY, UNSURE, NeighbourIndex
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index


class TreeIndex(NeighbourIndex):
    local: Index

    def __init__(self, domain: Domain) -> None:
        super().__init__(domain)
        self.map, self.points, self._threads = domain.map, domain.points, domain.cloud.threads
        self.local = Index(self.points, self.space, self._threads, self.weights)

    def clearances(self) -> Floats:
        """By position, a distance within which no other rank has a point."""
        return self.local.by_position(self.map.clearances(self.points, self._threads))

    def counts(self, asker: Cloud, limit: float) -> Ints:
        return self.map.reduce(
            asker.plain(),
            self.space.reach(limit),
            lambda queries: self.local.count_within(queries, limit),
            np.add,
            np.zeros(len(asker.points), np.int64),
        )

    def sole_labels(self, asker: Cloud, limit: float, labels: Array) -> Array:
        if asker.comm.most(labels.max(initial=0)) >= 2**31:
            return super().sole_labels(asker, limit, labels)
        own, queries = self.local.by_position(labels.astype(np.int32, copy=False)), asker.points
        if asker.comm.size == 1:
            return self.local.sole_labels(queries, limit, own)
        lowest = np.full(len(queries), 2**31 - 1, np.int32)
        highest = np.full(len(queries), NOBODY, np.int32)
        pairs = self.map.reached(asker, queries, self.space.reach(limit))
        for rows, (met,) in ask(
            asker, pairs, lambda it: [self.local.sole_labels(it, limit, own)], queries
        ):
            np.minimum.at(lowest, rows[met != NOBODY], met[met != NOBODY])
            np.maximum.at(highest, rows, met)
        return np.where(lowest < highest, UNSURE, highest)

    def sums_within(self, asker: Cloud, inner: Floats, outer: Floats) -> Ints:
        """`counts` with an `inner` limit for each query. Points up to `outer` may count too."""
        sums, local = np.zeros(len(inner), np.int64), self.local
        pairs = self.map.reached(asker, asker.points, self.space.reach(inner))
        columns = asker.points, inner, outer
        for rows, (found,) in ask(asker, pairs, lambda *it: [local.sums_within(*it)], *columns):
            np.add.at(sums, rows, found)
        return sums

    def kth(self, asker: Cloud, k: float) -> Floats:
        need, queries = self._need(k), asker.vectors.plain()
        if asker.comm.size == 1:
            return self.local.kth(queries, need)
        radii = np.empty(len(queries))
        pairs = self.map.homes(asker, queries)
        for rows, (found,) in ask(asker, pairs, lambda it: [self.local.kth(it, need)], queries):
            radii[rows] = found
        return self._halo(asker, self.local, queries, radii, need)[0].kth(queries, need, radii)

    def own_kth(self, cloud: Cloud, k: float) -> Floats:
        need, local = self._need(k), self.local
        radii = local.own_kth(need)
        if cloud.comm.size > 1:
            near = np.flatnonzero(self.clearances() < radii)
            queries, bounds = self.points[local.rows[near]], radii[near]
            halo, _ = self._halo(cloud, local, queries, bounds, need)
            radii[near] = halo.kth(queries, need, bounds)
        return radii

    def nearest(
        self, asker: Cloud, k: int, limits: Floats | float = np.inf, rows: Ints | None = None
    ) -> tuple[Floats, Ints]:
        def answer(queries: Points, within: Floats) -> list[Array]:
            reduced, own = self.local.nearest(queries, k, within)
            if rows is None or not len(rows):
                return [reduced, own.astype(np.int64)]
            return [reduced, np.where(own == NOBODY, NOBODY, rows[own])]

        queries, bounds = asker.vectors.plain(), np.full(len(asker.points), limits)
        if asker.comm.size == 1:
            reduced, found = answer(queries, bounds)
            return reduced, found
        reduced, found = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        pairs = _, homes = self.map.homes(asker, queries)
        for asked, answers in ask(asker, pairs, answer, queries, bounds):
            reduced[asked], found[asked] = answers
        np.minimum(bounds, reduced[:, -1], out=bounds)
        reach = np.maximum(self.space.reach(bounds), self.space.halo_reach(0))
        asking, ranks = self.map.reached(asker, queries, reach)
        abroad = ranks != homes[asking]
        for asked, answers in ask(asker, (asking[abroad], ranks[abroad]), answer, queries, bounds):
            _merge(reduced, found, asked, *answers)
        return reduced, found

    def lists(self, cloud: Cloud, k: int, keys: Ints) -> tuple[Floats, Ints]:
        local = self.local.unweighted()
        radii = np.minimum(local.own_kth(k + 1), self.space.within_group(np.inf))
        ids = self.first + np.arange(len(keys))
        reduced, found = local.lists(local.tree, k, radii, keys, keys, ids)
        if cloud.comm.size > 1:
            near = np.flatnonzero(self.clearances() <= radii)
            queries, bounds = self.points[local.rows[near]], radii[near]
            halo, route = self._halo(cloud, local, queries, bounds, k + 1, with_ties=True)
            theirs = [halo.by_position(route.forward(local.by_row(each))) for each in (keys, ids)]
            if len(near):
                asking = halo.tree_of(queries)
                near, bounds = near[asking.rows], bounds[asking.rows]
                reduced[near], found[near] = halo.lists(asking, k, bounds, keys[near], *theirs)
        return reduced, found

    def _halo(
        self,
        asker: Cloud,
        local: Index,
        queries: Points,
        radii: Floats,
        need: int,
        with_ties: bool = False,
    ) -> tuple[Index, Route]:
        """The points of all ranks that may be among the `need` nearest to a query, and their route.

        A rank first narrows the query's radius, in place, to its own k-th point. It then sends only
        those that are nearer, which are under k however many lie at just that distance.
        """
        comm, space = asker.comm, self.space
        marks, wanted = np.zeros(len(self.points), np.bool_), [np.empty(0, np.int64)]

        def answer(arrived: Points, bounds: Floats, sources: Array) -> list[Array]:
            bounds = local.kth(arrived, need, bounds)
            under = np.nextafter(bounds, np.inf) if with_ties else bounds
            for source in np.unique(sources).tolist():
                local.mark_within(arrived[sources == source], under[sources == source], marks)
                positions = np.flatnonzero(marks)
                marks[positions] = False
                wanted.append(positions * comm.size + source)
            return [bounds]

        pairs = self.map.reached(asker, queries, space.reach(radii))
        sources = np.full(len(queries), comm.rank, np.int32)
        for rows, (found,) in ask(asker, pairs, answer, queries, radii, sources):
            np.minimum.at(radii, rows, found)
        positions, ranks = np.divmod(np.unique(np.concatenate(wanted)), comm.size)
        route = Route(comm, ranks, local.rows[positions], asker.threads)
        weights = None if local.weights is None else route.forward(np.asarray(self.weights))
        return Index(route.forward(self.points), space, asker.threads, weights), route


def _merge(reduced: Floats, rows: Ints, asked: Array, more: Floats, more_rows: Ints) -> None:
    """Take further lists into those of the `asked` queries, some of which may repeat."""
    k = reduced.shape[1]
    answers, places = np.nonzero((more <= reduced[asked, -1:]) & (more_rows != NOBODY))
    bettered = np.unique(asked[answers])
    owners = np.append(bettered.repeat(k), asked[answers])
    distances = np.append(reduced[bettered], more[answers, places])
    found = np.append(rows[bettered], more_rows[answers, places])
    order = np.lexsort((found.view(np.uint64), distances, owners))  # unsigned: NOBODY comes last
    best = order[np.searchsorted(owners[order], bettered)[:, None] + np.arange(k)]
    reduced[bettered], rows[bettered] = distances[best], found[best]
