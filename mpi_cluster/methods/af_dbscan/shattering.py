"""A warning for when the paper's parameters have broken the data into pieces."""

import numpy as np

from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.points.cloud import Cloud

# min_samples is the mean neighbourhood, so chance alone makes about half of a cluster's points
# core. Those gather in pieces of a few neighbourhoods, with noise between them.
PIECE = 5  # neighbourhoods
LEAST_PIECES = 5  # fewer can be judged by eye
LEAST_NOISE = 0.05  # with less, small clusters stand clear of one another, as copies do


def warn_if_shattered(cloud: Cloud, clustering: Clustering, min_samples: int) -> None:
    """Collective."""
    if clustering.count < LEAST_PIECES:
        return
    sizes = ClusterSums(cloud, clustering.labels, clustering.count).sizes()
    most = PIECE * min_samples
    pieces = cloud.comm.total(int(np.count_nonzero(sizes < most)))
    noise = 1 - cloud.comm.total(int(sizes.sum())) / cloud.total
    if pieces >= max(LEAST_PIECES, clustering.count / 2) and noise >= LEAST_NOISE:
        cloud.log.warn(
            f"The paper's rule for eps has probably shattered the data: {pieces:,} of the "
            f"{clustering.count:,} clusters have under {most:,} points, and {noise:.0%} of the "
            "points are noise. Use method dbscan or hdbscan, with automatic parameters."
        )
