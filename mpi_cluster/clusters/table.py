"""What is known of each cluster, found where the points are. Everything here is collective.

A cluster that lies across a periodic edge or the date line is taken whole: its circle is cut at
its widest empty gap. Its centroid is inside the data's periodic box, and a bound may be outside.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats, Ints, Points
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.kernels.clusters.arcs import occupied_arcs, widest_gaps
from mpi_cluster.kernels.clusters.boxes import enclose_labels, means_of, sum_offsets
from mpi_cluster.kernels.points.embedding import on_sphere
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import SPHERES, Space
from mpi_cluster.points.weights import in_units, summable

# On a sphere the centroid can lie poleward of every point. Over this share of a turn of
# longitude the box grows to hold it; under it, the box moves it by 1% of the width at most.
BULGING_TURN = 1 / 80
MOST_TABLED_AXES = 16  # with more, a table that has columns for each would be unreadable


@dataclass(frozen=True)
class ClusterTable:
    """This rank's slice of the table: a row for each cluster from `first` on."""

    first: int
    size: Ints
    centroid: Floats
    lower: Floats
    upper: Floats


def drop_small(
    cloud: Cloud, clustering: Clustering, least: int, weighted: bool = False
) -> Clustering:
    """Make noise of clusters under `least` rows, or that weight, and renumber the rest in order."""
    if least <= 1 or clustering.count == 0:
        return clustering
    sums = ClusterSums(cloud, clustering.labels, clustering.count)
    masses, shift = summable(cloud) if weighted else (None, 0)
    numbers, count = sums.numbering(sums.sizes(masses) >= in_units(least, shift))
    if count == clustering.count:
        return clustering
    labels = sums.relabelled(numbers)
    core = None if clustering.core is None else clustering.core & (labels != NOISE)
    found = dict(clustering.found)
    for name in clustering.labelled:
        renumbered = ClusterSums(cloud, found[name].ravel(), clustering.count).relabelled(numbers)
        found[name] = renumbered.reshape(found[name].shape).astype(found[name].dtype)
    by_row = dict(clustering.by_row)
    if "probabilities" in by_row:
        by_row["probabilities"] = by_row["probabilities"] * (labels != NOISE)
    return replace(clustering, labels=labels, count=count, core=core, by_row=by_row, found=found)


def cluster_table(cloud: Cloud, labels: Array, count: int, space: Space) -> ClusterTable:
    """The same, to the last bit, on any ranks and threads. Centroids ignore weights."""
    sums, periods = ClusterSums(cloud, labels, count).compacted(), space.circles(cloud.dims)
    size, lower, upper = enclose(sums, periods)
    if space.metric in SPHERES:
        centroid = _centroids_on_sphere(sums, size, lower, upper, periods[1])
    else:
        centroid = _means(sums, sums.cloud.points, size, lower, upper, periods)
    if count and np.isfinite(periods).any():
        move_into_box([centroid, lower, upper], box_starts(cloud, periods), periods)
    return ClusterTable(sums.first, *map(sums.sliced, (size, centroid, lower, upper)))


def enclose(sums: ClusterSums, periods: Floats) -> tuple[Ints, Floats, Floats]:
    """Each cluster's size, lower corner and upper corner, dealt. Periodic clusters are whole."""
    size, lower, upper = boxes_of(sums, sums.cloud.points)
    if np.isinf(periods).all():
        return size, lower, upper
    # A cluster within half the box has its widest gap outside it already.
    wide = upper - lower > periods / 2
    rows = np.flatnonzero(wide @ np.ones(len(periods), bool))
    suspects = sums.subset(rows)
    if suspects is not None:
        seams = _seams(suspects, periods)
        seams[: len(rows)] = np.where(wide[rows], seams[: len(rows)], lower[rows] - periods / 4)
        _, low, high = boxes_of(suspects, sums.cloud.points, periods, suspects.share(seams))
        lower[rows], upper[rows] = low[: len(rows)], high[: len(rows)]
    return size, lower, upper


def boxes_of(
    sums: ClusterSums, points: Points, periods: Floats | None = None, seams: Floats | None = None
) -> tuple[Ints, Floats, Floats]:
    """Each cluster's size and its least and greatest values, dealt."""
    size, lower, upper = enclose_labels(
        points, sums.slots, sums.slot_count, sums.cloud.threads, periods, seams
    )
    sums.held = size
    return (
        sums.combine(size, np.add),
        sums.combine(lower, np.minimum),
        sums.combine(upper, np.maximum),
    )


def _seams(sums: ClusterSums, periods: Floats) -> Floats:
    """A coordinate in each cluster's widest gap along each periodic axis, dealt."""
    cloud, starts = sums.cloud, box_starts(sums.cloud, periods)
    partial = occupied_arcs(
        cloud.points, sums.slots, sums.slot_count, starts, periods, cloud.threads
    )
    masks = sums.combine(partial, np.bitwise_or)
    shares = widest_gaps(masks.reshape(-1, masks.shape[2])).reshape(masks.shape[:2])
    return starts + shares * np.where(np.isinf(periods), 0, periods)


def box_starts(cloud: Cloud, periods: Floats) -> Floats:
    """Where the data's periodic box starts: at 0 or minus half its length, if the data allow."""
    lower, upper = cloud.bounds
    usual = np.where((lower < 0) & (lower / 2 + upper / 2 < periods / 4), -periods / 2, 0)
    return np.clip(usual, np.minimum(lower, upper - periods), np.maximum(lower, upper - periods))


def _means(
    sums: ClusterSums,
    points: Points,
    size: Ints,
    lower: Floats,
    upper: Floats,
    periods: Floats | None,
) -> Floats:
    frames = sums.share(size), sums.share(lower), sums.share(upper)
    offsets = sum_offsets(points, sums.slots, *frames, periods, sums.cloud.threads)
    return means_of(sums.combine(offsets, np.add), size, lower, upper)


@np.errstate(invalid="ignore")  # after `predict`, a cluster may be empty
def _centroids_on_sphere(
    sums: ClusterSums, size: Ints, lower: Floats, upper: Floats, turn: float
) -> Floats:
    """The direction of each cluster's mean unit vector. May widen the box: see BULGING_TURN."""
    cloud, radians, ones = sums.cloud, math.tau / turn, np.ones((len(size), 3))
    vectors = on_sphere(cloud.points, radians, cloud.threads)
    x, y, z = _means(sums, vectors, size, -ones, ones, None).T
    centroid = np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]) / radians
    centroid[:, 1] += turn * np.round(((lower[:, 1] + upper[:, 1]) / 2 - centroid[:, 1]) / turn)
    wide = upper[:, 1] - lower[:, 1] > BULGING_TURN * turn
    lower[wide] = np.minimum(lower[wide], centroid[wide])
    upper[wide] = np.maximum(upper[wide], centroid[wide])
    return np.asarray(np.clip(centroid, lower, upper))


def move_into_box(tables: list[Floats], starts: Floats, periods: Floats) -> None:
    """Shift the rows of all alike, by whole periods, until those of the first are in the box."""
    for axis in np.flatnonzero(np.isfinite(periods)):
        start, period, column = starts[axis], periods[axis], tables[0][:, axis]
        rows = np.flatnonzero((column < start) | (column > start + period))
        shifts = period * np.floor((column[rows] - start) / period)
        for table in tables:
            table[rows, axis] -= shifts
