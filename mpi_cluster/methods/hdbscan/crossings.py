"""The part of a Borůvka round that crosses ranks. A component is known everywhere by its *name*."""

from functools import partial

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints, Points
from mpi_cluster.domain.merge import joined_across, least_of_each, wins_each
from mpi_cluster.domain.queries import ask
from mpi_cluster.kernels.clusters.boxes import enclose_labels
from mpi_cluster.kernels.hdbscan.edges import EdgeSearch, under_radius
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.points.cloud import Cloud

MANY_ASKERS = 1 / 8  # of a rank's points: it then pays to ask once for each run of them first
RUN = 32  # points
# An edge that a component of this rank could add. `ends` are global basins.
OFFER = np.dtype([("weight", "f8"), ("component", "i8"), ("ends", "i8", 2), ("name", "i8")])


class Crossings:
    """Every method is collective. Arrays of points are by position in the local index."""

    def __init__(
        self,
        cloud: Cloud,
        index: TreeIndex,
        search: EdgeSearch | None,
        cores: Floats,
        basins: Array,
        first: int,
    ) -> None:
        self._cloud, self._index, self._search = cloud, index, search
        self._cores, self._basins, self._first = cores, basins, first
        if cloud.comm.size > 1:  # no edge from a point to another rank is lighter than its floor
            self._floors = index.clearances()
            np.maximum(self._floors, cores, out=self._floors)
        # By component: whether it may lie on other ranks too, or be joined to theirs.
        self._outer = np.zeros(int(basins.max(initial=0)) + 1, np.bool_)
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
        weights[offers["component"]], self._outer[offers["component"]] = offers["weight"], True
        won = weights < np.inf
        rivals = np.flatnonzero(won & self._outer)
        won[rivals] = wins_each(comm, names[rivals], weights[rivals])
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
        latest, outer = self.latest, self._outer
        outer[roots[outer]] = True
        pairs = np.column_stack([names[outer], names[roots[outer]]])
        crossing = np.column_stack([names[latest["component"]], latest["name"]])
        renamed = names.copy()
        renamed[outer] = joined_across(comm, names[outer], np.concatenate([pairs, crossing]))
        names, merged = np.unique(renamed[roots], return_inverse=True)
        self._outer = np.bincount(merged, outer) > 0
        return names, merged.astype(np.int32)

    def edges(self) -> tuple[Ints, Floats]:
        """The ends and weights of the crossing edges that this rank has added."""
        added = np.concatenate(self._added)
        return added["ends"].copy(), added["weight"].copy()

    def _least(self, names: Ints, values: Floats) -> Floats:
        """Each component's least value on any rank."""
        outer, values = self._outer, values.copy()
        bits = values[outer].view(np.int64)  # none is negative, so they are in the same order
        values[outer] = least_of_each(self._cloud.comm, names[outer], bits).view(np.float64)
        return values

    def _offers(self, names: Ints, radii: Floats) -> Array:
        """For each component that has one, its lightest edge to another rank under its radius."""
        cloud, index = self._cloud, self._index
        labels = np.empty(0, np.int32) if self._search is None else self._search.labels
        near = np.flatnonzero(under_radius(self._floors, labels, radii))
        near = self._screened(near, names, labels, radii)
        points, asking = index.points.take(index.local.rows[near], axis=0), labels[near]
        columns = self._cores[near], names[asking], radii[asking]
        pairs = index.map.reached(cloud, points, index.space.reach(columns[2]), True)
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

    def _screened(self, near: Array, names: Ints, labels: Array, radii: Floats) -> Array:
        """Those of the points that are still worth asking for.

        In the last rounds a radius can span whole blocks of its own component. So the middle of
        each run of points asks first, with a radius that takes in those of all the run.
        """
        cloud, index, space = self._cloud, self._index, self._index.space
        crowded = np.bincount(labels[near], minlength=len(names)) >= RUN
        runs, others = near[crowded[labels[near]]], near[~crowded[labels[near]]]
        if not cloud.comm.total(len(runs) > MANY_ASKERS * len(labels)):
            return near
        runs = runs[np.argsort(labels[runs], kind="stable")]
        starts = np.diff(labels[runs], prepend=-1) != 0
        starts[::RUN] = True
        run_of, asking = np.cumsum(starts, dtype=np.int32) - 1, labels[runs[starts]]
        points = index.points.take(index.local.rows[runs], axis=0)
        _, lower, upper = enclose_labels(points, run_of, len(asking), cloud.threads)
        middles, wider = _covering(lower, upper, radii[asking], space.norm)
        pairs = index.map.reached(cloud, middles, space.reach(wider), True)
        useful, answer = np.zeros(len(asking), np.bool_), partial(self._finds_any, names)
        for rows, (found,) in ask(cloud, pairs, answer, middles, names[asking], wider):
            useful[rows[found]] = True
        return np.concatenate([others, runs[useful[run_of]]])

    def _finds_any(self, names: Ints, points: Points, asking: Ints, radii: Floats) -> list[Array]:
        found = np.zeros(len(points), np.bool_)
        if self._search is not None and len(points):
            tree = self._index.local.tree_of(points)
            radii = radii[tree.rows]
            self._search.lightest_of_each(tree, _labels_of(names, asking)[tree.rows], radii)
            found[tree.rows] = radii < np.inf
        return [found]

    def _answer(
        self, names: Ints, points: Points, cores: Floats, asking: Ints, radii: Floats
    ) -> list[Array]:
        """Of the queries of each name, the one with the lightest edge to this rank gets it."""
        answers = np.zeros(len(points), OFFER)
        answers["weight"] = np.inf
        if self._search is not None and len(points):
            labels = _labels_of(names, asking)
            lightest = np.zeros(labels.max() + 1)
            lightest[labels] = radii
            tree = self._index.local.tree_of(points)
            sources, targets = self._search.lightest_from(
                tree, cores[tree.rows], labels[tree.rows], lightest
            )
            found = np.flatnonzero(sources >= 0)
            rows, targets = tree.rows[sources[found]], targets[found]
            answers["weight"][rows] = lightest[found]
            answers["ends"][rows, 1] = self._basins[targets].astype(np.int64) + self._first
            answers["name"][rows] = names[self._search.labels[targets]]
            self._outer[self._search.labels[targets]] = True
        return [answers]


def _labels_of(names: Ints, asking: Ints) -> Array:
    """Each asking name's place among this rank's, or a number after those."""
    labels = np.minimum(np.searchsorted(names, asking), len(names) - 1).astype(np.int32)
    strangers = names[labels] != asking
    labels[strangers] = len(names) + np.unique(asking[strangers], return_inverse=True)[1]
    return labels


def _covering(lower: Floats, upper: Floats, radii: Floats, norm: int) -> tuple[Floats, Floats]:
    """The middles of boxes, and reduced radii that take in what `radii` do from anywhere inside."""
    middles, power = lower / 2 + upper / 2, 2 if norm == 0 else 1
    with np.errstate(over="ignore"):
        halves = np.maximum(upper - middles, middles - lower)
        lengths = np.linalg.norm(halves, (2, 1, np.inf)[norm], axis=1) + radii ** (1 / power)
        return middles, ((lengths + 1e-150) * (1 + 1e-9)) ** power
