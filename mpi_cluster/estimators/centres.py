"""scikit-learn's `store_centers`: each cluster's centre, weighted by membership strength."""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, starts_of
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.space import Space

PAIRS_AT_ONCE = 1 << 22


def centroids(cloud: Cloud, labels: Array, count: int, strengths: Floats) -> Floats:
    weights = strengths if cloud.weights is None else strengths * cloud.weights
    sums = [np.bincount(labels + 1, weights * column, count + 1)[1:] for column in cloud.points.T]
    return np.column_stack(sums) / np.bincount(labels + 1, weights, count + 1)[1:, None]


def medoids(
    cloud: Cloud, labels: Array, count: int, strengths: Floats, space: Space, scale: Floats | None
) -> Floats:
    """It measures all pairs within each cluster."""
    weights = strengths if cloud.weights is None else strengths * cloud.weights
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
