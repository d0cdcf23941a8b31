"""CURD's scan, with the same outcome on any number of ranks.

The paper visits the points in file order. Here the order is a fixed shuffle of the global rows:
a sample first and then the rest, each by hash. Few points are still out of reach when their turn
comes, and only those are gathered.
"""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Bools, Floats, Ints, Points
from mpi_cluster.kernels.base.columns import put_rows
from mpi_cluster.kernels.curd import balls
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.sampling import splitmix64

LEADING_ROWS = 1 << 16  # the sample that goes first; it leaves few points uncovered
FIRST_BATCH = 1 << 13
QUANTA_PER_RADIUS = 1 << 20  # leaves room in 64 bits to add up 2^42 points


class TooManyCandidates(Exception):
    """Raised on every rank alike."""


@dataclass(frozen=True)
class Candidates:
    """The same on every rank."""

    radius: float
    places: Floats
    counts: Ints  # of the points within the radius
    means: Floats  # of those points


class Scanner:
    """Its methods are collective."""

    def __init__(self, cloud: Cloud, index: Index, origin: Floats, radius: float, most: int):
        self._cloud, self._tree, self._most = cloud, index.tree, most
        self._radius = radius
        self._rows = np.empty(0, np.int32) if index.tree is None else index.tree.rows
        self._limit, self._quantum = radius * radius, radius / QUANTA_PER_RADIUS
        self._sums = None if index.tree is None else balls.Sums(index.tree, origin, self._quantum)

    def first_places(self) -> Floats:
        """The candidates that the leading sample makes."""
        return self._cover(self._cloud.sample_rows(LEADING_ROWS), self._most)

    def scan(self, places: Floats) -> Candidates:
        """Make a candidate of each point that has none in reach, and add up each one's points."""
        covered = np.zeros(len(self._cloud.points), bool)
        totals = self._tally(places, covered)
        uncovered = self._rows[np.flatnonzero(~covered)]
        added = self._cover(uncovered, self._most - len(places))
        totals = self._cloud.comm.sum(np.concatenate([totals, self._tally(added, covered)]))
        used = totals[:, -1] > 0
        places, totals = np.concatenate([places, added])[used], totals[used]
        means = places + totals[:, :-1] / totals[:, -1:] * self._quantum
        return Candidates(self._radius, places, totals[:, -1], means)

    def label(self, references: Floats, clusters: Array) -> Array:
        """Each local row's cluster: that of any reference in reach."""
        centres = self._index(references).tree
        if self._tree is None or centres is None:
            return np.full(len(self._cloud.points), NOISE, np.int32)
        painted = balls.paint(self._tree, centres, clusters.astype(np.int32), self._limit)
        labels = np.empty_like(painted)
        put_rows(labels, self._rows, painted, self._cloud.threads)
        return labels

    def _tally(self, places: Floats, covered: Bools) -> Ints:
        centres = self._index(places).tree
        if self._sums is None or centres is None:
            return np.zeros((len(places), self._cloud.dims + 1), np.int64)
        return balls.tally(self._sums, centres, places, self._limit, covered)

    def _cover(self, rows: Array, room: int) -> Floats:
        """Visit these local rows in hash order, keeping each with no kept one in reach.

        The batches grow fourfold, and what earlier ones cover is not gathered.
        """
        cloud = self._cloud
        hashes = splitmix64(rows.astype(np.int64) + cloud.first_row)
        batches = 1 + (cloud.comm.total(len(rows)) // FIRST_BATCH).bit_length() // 2
        starts = np.array([1 << 64 - 2 * i for i in range(batches - 1, 0, -1)], np.uint64)
        batch_of = np.searchsorted(starts, hashes, side="right")
        kept = np.empty((0, cloud.dims))
        for batch in range(batches):
            mine = np.flatnonzero(batch_of == batch)
            points = cloud.points.take(rows[mine], axis=0).astype(np.float64)
            free = self._index(kept).count_within(points, self._limit) == 0
            order = np.argsort(cloud.comm.concatenate(hashes[mine[free]]))  # no two are equal
            gathered = cloud.comm.concatenate(points[free])[order]
            if (tree := self._index(gathered).tree) is not None:
                spaced = balls.spaced_rows(tree, gathered, self._limit)
                kept = np.concatenate([kept, gathered[spaced]])
            if len(kept) > room:
                raise TooManyCandidates
        return kept

    def _index(self, points: Points) -> Index:
        return Index(points, threads=self._cloud.threads)
