"""Each cluster's radius, peak, convex hull and smallest rectangle. Everything here is collective.

A cluster is taken whole, at its images within the table's box. Every value is the same to the last
bit on any ranks and threads. One with no member, as after `predict`, is a point at its centroid.
"""

import math
from functools import cached_property, reduce

import numpy as np

from mpi_cluster.base.arrays import (
    NOISE,
    Array,
    Floats,
    Ints,
    Points,
    even_starts,
    places_in,
    starts_of,
)
from mpi_cluster.clusters.densest import densest_rows
from mpi_cluster.clusters.polar import on_polar_map, polar_outline, ringed_poles
from mpi_cluster.clusters.runs import ClusterRuns
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.clusters.table import ClusterTable
from mpi_cluster.kernels.base.columns import group_rows, take_rows
from mpi_cluster.kernels.clusters.hulls import hulls
from mpi_cluster.kernels.clusters.runs import distances, flattened, unwrapped
from mpi_cluster.kernels.points.embedding import on_sphere, unit_rows
from mpi_cluster.parallel.route import Route, fetch
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import NORMS, PLANAR, SPHERES, Space

MEASURES = ("area", "length", "width", "heading")


class ClusterShapes:
    """Of a cloud and its space in input units. Each result is this rank's slice."""

    def __init__(
        self,
        cloud: Cloud,
        labels: Array,
        table: ClusterTable,
        space: Space,
        scale: Floats | None = None,
    ) -> None:
        self._cloud, self._labels, self._table = cloud, labels, table
        self._space, self._scale, self._threads = space, scale, cloud.threads
        self._count = cloud.comm.total(len(table.size))

    def columns(self) -> dict[str, Array]:
        """`peak_row` counts the cloud's rows."""
        cloud, planar = self._cloud, self._cloud.dims in PLANAR
        radii, measures = self._radii(), self._measures() if planar else None
        found = {"radius": radii, "peak_row": self.peak_rows}
        self._release()
        if measures is not None:
            peaks = self.at_peak(cloud.points).astype(np.float64)
            found["peak"] = np.where(self._table.size[:, None] > 0, peaks, self._table.centroid)
            found |= zip(MEASURES, measures.T, strict=True)
        return found

    @cached_property
    def peak_rows(self) -> Ints:
        """The densest member's row in the cloud or, where that has heights, the highest one's."""
        cloud = self._cloud
        if not self._count:
            return np.empty(0, np.int64)
        if cloud.heights is not None:
            sums, rows = ClusterSums(cloud, self._labels, self._count), self._labels != NOISE
            rows = np.flatnonzero(rows)
            rows = rows[sums.least(sums.slots[rows], -cloud.heights[rows], cloud.first_row + rows)]
            return sums.tabled(sums.slots[rows], cloud.first_row + rows, -1)
        weights = None if cloud.weights is None else self._runs.take(cloud.weights)
        runs, embedded = self._runs, self._embedded
        self._release()
        return densest_rows(runs, embedded, self._space.scaled(self._scale), weights)

    def at_peak(self, column: Array) -> Array:
        """Of a column with a value for each row of the cloud."""
        return fetch(self._cloud.comm, self._cloud.starts, self.peak_rows, column)

    def outlines(self, north_first: bool) -> tuple[Ints, Floats]:
        """Each hull's number of corners, and all those as east and north, anticlockwise."""
        axes = [1, 0] if north_first else [0, 1]
        if self._space.metric not in SPHERES:
            return self._hulls(
                self._whole().take(axes, axis=1) if north_first else self._whole(), axes
            )
        runs, half_turn = self._runs, SPHERES[self._space.metric][0]
        points, poles = self._whole().take(axes, axis=1), ringed_poles(self._table, half_turn)
        polar = np.flatnonzero(runs.spread(runs.sums.by_slot(poles) != 0))
        points[polar] = on_polar_map(runs.cloud.points[polar], half_turn)
        counts, corners = self._hulls(points, axes)
        parts, starts, done = [], starts_of(counts), 0
        for row in np.flatnonzero(poles):
            outline = polar_outline(corners[starts[row] : starts[row + 1]], poles[row], half_turn)
            parts += [corners[done : starts[row]], outline]
            counts[row], done = len(outline), starts[row + 1]
        return counts, np.concatenate([*parts, corners[done:]])

    def _hulls(self, points: Points, axes: list[int]) -> tuple[Ints, Floats]:
        """Of points in the runs' order. An empty cluster's is those `axes` of its centroid."""
        starts = self._runs.starts
        corners, counts, _ = hulls(points, starts, (1, 1), self._threads)
        if not self._runs_are_clusters:
            points, starts = self._brought_together(points, corners, counts)
            corners, counts, _ = hulls(points, starts, (1, 1), self._threads)
        self._release()
        found, empty = self._corners(points, corners, starts, counts), np.flatnonzero(counts == 0)
        found = np.insert(found, starts_of(counts)[empty], self._table.centroid[empty][:, axes], 0)
        return counts.astype(np.int64).clip(1), found

    @property
    def _runs_are_clusters(self) -> bool:
        return self._cloud.comm.size == 1 and bool(self._table.size.all())

    def _release(self) -> None:
        """The copies of the points, which a later step of the job should not pay for."""
        for name in ("_runs", "_embedded", "_centres", "_unwrapped"):
            vars(self).pop(name, None)

    @cached_property
    def _runs(self) -> ClusterRuns:
        return ClusterRuns(self._cloud, self._labels, self._count, self._table.size)

    @cached_property
    def _embedded(self) -> Cloud:
        cloud = self._runs.cloud
        return self._space.scaled(self._scale).embed(cloud.with_points(self._scaled(cloud.points)))

    @cached_property
    def _centres(self) -> Floats:
        """By run, the centroid as `_embedded` would have it."""
        metric, centres = self._space.metric, self._runs.sums.by_slot(self._table.centroid)
        if metric in SPHERES:
            return on_sphere(centres, math.pi / SPHERES[metric][0], self._threads)
        centres = self._scaled(centres)
        return centres if metric in NORMS else unit_rows(centres, self._threads)[0]

    @cached_property
    def _unwrapped(self) -> Floats:
        runs, table = self._runs, self._table
        middles = runs.sums.by_slot(table.lower / 2 + table.upper / 2)
        periods = self._space.circles(self._cloud.dims)
        return unwrapped(runs.cloud.points, runs.starts, middles, periods, self._threads)

    def _whole(self) -> Points:
        wraps = np.isfinite(self._space.circles(self._cloud.dims)).any()
        return self._unwrapped if wraps else self._runs.cloud.points

    def _scaled(self, points: Array) -> Array:
        return points if self._scale is None else points * self._scale

    def _radii(self) -> Floats:
        runs, space, table = self._runs, self._space, self._table
        points = self._embedded.points if space.periods is None else self._scaled(self._whole())
        open_axes = np.full(points.shape[1], np.inf)
        squares = distances(
            points, runs.starts, self._centres, space.norm, open_axes, self._threads
        )
        if space.metric != "euclidean":
            squares = space.distance(squares) ** 2
        if space.metric in NORMS:
            sides = self._scaled(table.upper - table.lower)
            longest = runs.sums.by_slot(reduce(np.add, sides.T))
        else:
            longest = space.distance(
                np.full(len(runs.sizes), 4.0)
            )  # opposite unit vectors, squared
        return np.sqrt(runs.sliced(runs.means(squares, longest**2)))

    def _measures(self) -> Floats:
        runs, metric = self._runs, self._space.metric
        if metric in SPHERES:
            vectors = self._embedded.points
            points: Points = flattened(vectors, runs.starts, self._centres, self._threads)
            scale = [SPHERES[metric][1]] * 2
        else:
            points, scale = self._whole(), self._scaled(np.ones(self._cloud.dims))[:2].tolist()
        corners, counts, measures = hulls(points, runs.starts, scale, self._threads)
        if self._runs_are_clusters:
            return measures
        split = runs.sums.held < runs.sizes
        measures[split] = 0
        points, starts = self._brought_together(points, corners, counts * split)
        return np.asarray(runs.sliced(measures) + hulls(points, starts, scale, self._threads)[2])

    def _brought_together(
        self, points: Points, corners: Array, counts: Array
    ) -> tuple[Floats, Ints]:
        """The corners of all parts of each cluster in this rank's slice, as runs."""
        comm, sums = self._cloud.comm, self._runs.sums
        clusters = sums.clusters.repeat(counts)
        route = Route.to_holders(comm, even_starts(self._count, comm.size), clusters)
        arrived = route.forward(self._corners(points, corners, self._runs.starts, counts))
        own = (route.forward(clusters) - sums.first).astype(np.int32)
        order, counts = group_rows(own, len(self._table.size))
        return take_rows(arrived, order, None, self._threads), starts_of(counts)

    def _corners(self, points: Points, corners: Array, starts: Ints, counts: Array) -> Floats:
        taken = take_rows(points, corners[places_in(starts, counts)], None, self._threads)
        return np.asarray(taken[:, :2] + np.float64(0))  # no zero is negative
