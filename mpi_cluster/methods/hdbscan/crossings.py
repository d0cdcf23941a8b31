"""The part of a Borůvka round that crosses ranks. A component is known everywhere by its *name*."""

from functools import partial

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints, Points
from mpi_cluster.domain.merge import joined
from mpi_cluster.domain.queries import NO_TAG, BlockMap, ask
from mpi_cluster.domain.search import DomainIndex
from mpi_cluster.kernels.clusters.cluster_stats import enclose_labels
from mpi_cluster.kernels.hdbscan.edges import EdgeSearch, under_radius
from mpi_cluster.points.cloud import Cloud

MANY_ASKERS = 1 / 8  # of all points: it then pays to box each of a rank's few components
MOST_BOXES = 16
# An edge that a component of this rank could add. `ends` are global basins.
OFFER = np.dtype([("weight", "f8"), ("component", "i8"), ("ends", "i8", 2), ("name", "i8")])


class Crossings:
    """Every method is collective. Arrays of points are by position in the local index."""

    def __init__(
        self,
        cloud: Cloud,
        index: DomainIndex,
        search: EdgeSearch | None,
        cores: Floats,
        clearances: Floats | None,
        basins: Array,
        first: int,
    ) -> None:
        """`clearances` is overwritten; it is None on one rank."""
        self._cloud, self._index, self._search = cloud, index, search
        self._cores, self._basins, self._first = cores, basins, first
        if clearances is not None:  # no edge from a point to another rank is lighter than its floor
            self._floors = np.maximum(clearances, cores, out=clearances)
        self._shared = np.empty(0, np.int64)  # ascending: the names that lie on several ranks
        self.latest = np.empty(0, OFFER)  # the crossing edges that this rank adds in this round
        self._added = [self.latest]

    def compete(self, names: Ints, radii: Floats, found: Bools) -> Bools:
        """Of the components that `found` an edge of weight `radii` here, those that keep it.

        Each component adds exactly one edge. Two equal ones could hide a lighter edge between the
        components that they lead to.
        """
        comm = self._cloud.comm
        if comm.size == 1:
            return found
        weights = np.where(found, radii, np.inf)
        offers = self._offers(names, self._least(names, radii))
        weights[offers["component"]] = offers["weight"]
        lightest = (weights == self._least(names, weights)) & (weights < np.inf)
        won = self._least(names, np.where(lightest, comm.rank, np.inf)) == comm.rank
        self.latest = offers[won[offers["component"]]]
        self._added.append(self.latest)
        won[offers["component"]] = False
        return np.asarray(won)

    def merge(self, names: Ints, roots: Array) -> tuple[Ints, Array]:
        """From each component's root by local edges: the new names, and each one's place there."""
        comm = self._cloud.comm
        if comm.size == 1:
            is_root = roots == np.arange(len(roots))
            return names[is_root], (np.cumsum(is_root, dtype=np.int32) - 1)[roots]
        latest, lowest = self.latest, names[roots]
        crossing = comm.concatenate(np.column_stack([names[latest["component"]], latest["name"]]))
        involved = np.union1d(self._shared, crossing)
        mine = _places(names, involved)
        mine = mine[mine >= 0]
        local = comm.concatenate(np.column_stack([names[mine], lowest[mine]]))
        renamed = joined(np.concatenate([lowest, involved]), np.concatenate([crossing, local]))
        self._shared = np.unique(renamed[len(names) :])
        names, merged = np.unique(renamed[: len(names)], return_inverse=True)
        return names, merged.astype(np.int32)

    def edges(self) -> tuple[Ints, Floats]:
        """The ends and weights of all ranks' crossing edges."""
        added = self._cloud.comm.concatenate(np.concatenate(self._added))
        return added["ends"], added["weight"]

    def _least(self, names: Ints, values: Floats) -> Floats:
        """Each component's least value on any rank."""
        places = _places(names, self._shared)
        here, values = places >= 0, values.copy()
        shared = np.where(here, values[places], np.inf)
        values[places[here]] = self._cloud.comm.min(shared)[here]
        return values

    def _offers(self, names: Ints, radii: Floats) -> Array:
        """For each component that has one, its lightest edge to another rank under its radius."""
        cloud, index = self._cloud, self._index
        labels = np.empty(0, np.int32) if self._search is None else self._search.labels
        near = np.flatnonzero(under_radius(self._floors, labels, radii))
        where = index.map
        if cloud.comm.total(len(near)) > MANY_ASKERS * cloud.total:
            where = self._boxed(names, labels)
        points, asking = index.points.take(index.local.rows[near], axis=0), labels[near]
        columns = self._cores[near], names[asking], radii[asking]
        pairs = where.reached(cloud, points, where.space.reach(columns[2]), True, columns[1])
        found = [np.empty(0, OFFER)]
        for rows, (answers,) in ask(cloud, pairs, partial(self._answer, names), points, *columns):
            useful = answers["weight"] < np.inf
            answers, rows = answers[useful], rows[useful]
            answers["component"] = asking[rows]
            answers["ends"][:, 0] = self._basins[near[rows]].astype(np.int64) + self._first
            found.append(answers)
        offers = np.concatenate(found)
        offers = offers[np.argsort(offers["weight"])]
        return np.asarray(offers[np.unique(offers["component"], return_index=True)[1]])

    def _boxed(self, names: Ints, labels: Array) -> BlockMap:
        """A map on which no query goes to a rank for the sake of its own component."""
        cloud, index = self._cloud, self._index
        if len(names) > MOST_BOXES:
            names, labels = np.array([NO_TAG]), np.zeros_like(labels)
        by_row = index.local.by_row(labels)
        _, lower, upper = enclose_labels(index.points, by_row, MOST_BOXES, cloud.threads)
        boxes = np.stack([lower, upper], axis=1)
        return index.map.with_boxes(cloud, boxes, np.resize(names, MOST_BOXES))

    def _answer(
        self, names: Ints, points: Points, cores: Floats, asking: Ints, radii: Floats
    ) -> list[Array]:
        """Of the queries of each name, the one with the lightest edge to this rank gets it."""
        answers = np.zeros(len(points), OFFER)
        answers["weight"] = np.inf
        if self._search is not None and len(points):
            labels = _places(names, asking)
            strangers = labels < 0
            labels[strangers] = len(names) + np.unique(asking[strangers], return_inverse=True)[1]
            lightest = np.zeros(labels.max() + 1)
            lightest[labels] = radii
            tree = self._index.local.tree_of(points)
            sources, targets = self._search.lightest_from(
                tree, cores[tree.rows], labels.astype(np.int32)[tree.rows], lightest
            )
            found = np.flatnonzero(sources >= 0)
            rows, targets = tree.rows[sources[found]], targets[found]
            answers["weight"][rows] = lightest[found]
            answers["ends"][rows, 1] = self._basins[targets].astype(np.int64) + self._first
            answers["name"][rows] = names[self._search.labels[targets]]
        return [answers]


def _places(ascending: Ints, wanted: Ints) -> Ints:
    """Where each wanted name is, or -1."""
    places = np.minimum(np.searchsorted(ascending, wanted), len(ascending) - 1)
    return np.where(ascending[places] == wanted, places, -1)
