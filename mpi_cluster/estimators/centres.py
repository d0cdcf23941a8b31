"""scikit-learn's `store_centers`: each cluster's centre, weighted by membership strength."""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, starts_of
from mpi_cluster.clusters.statistics import PeriodicAxes, statistics_of
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.clusters.table import cluster_table
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.space import Space

PAIRS_AT_ONCE = 1 << 22  # about 100 MB of distances and rows


def centroids(cloud: Cloud, labels: Array, count: int, weights: Floats, space: Space) -> Floats:
    """A cluster across a periodic edge or the date line is taken whole. `space` is not scaled."""
    periods, circles = space.circles(cloud.dims), None
    if count and (axes := np.flatnonzero(np.isfinite(periods)).tolist()):
        table = cluster_table(cloud, labels, count, space)
        circles = PeriodicAxes(dict(zip(axes, axes, strict=True)), periods, table)
    sums, absent = ClusterSums(cloud, labels, count), np.zeros(len(labels), bool)
    return statistics_of(sums, cloud.points, absent, ["mean"], weights, circles)["mean"]


def medoids(
    cloud: Cloud, labels: Array, count: int, weights: Floats, space: Space, scale: Floats | None
) -> Floats:
    """It measures all pairs within each cluster."""
    points = space.embed(cloud if scale is None else cloud.with_points(cloud.points * scale)).points
    starts = starts_of(np.bincount(labels + 1, minlength=count + 1))
    chosen = []
    for rows in np.split(np.argsort(labels, kind="stable"), starts[1:-1])[1:]:
        index, costs = Index(points[rows], space, cloud.threads), []
        for piece in np.array_split(rows, len(rows) ** 2 // PAIRS_AT_ONCE + 1):
            reduced, members = index.nearest(points[piece], len(rows))
            costs.append((space.distance(reduced) * weights[rows][members]).sum(axis=1))
        chosen.append(rows[np.concatenate(costs).argmin()])
    return np.asarray(cloud.points[chosen], np.float64)
