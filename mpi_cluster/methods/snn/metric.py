"""The metric for points that came with none."""

import numpy as np

from mpi_cluster.kernels.points.embedding import row_lengths
from mpi_cluster.neighbours.probes import lowest_hashes
from mpi_cluster.points.cloud import Cloud

EMBEDDING_COLUMNS = 100  # principal components and measurements are seldom so many
SAMPLE = 100  # rows, whose 5,000 pairs show a share of 1%
OPPOSED, MOST_OPPOSED = -0.25, 0.01  # a cosine, and the share of the pairs that may be under it


def metric_for(cloud: Cloud) -> str:
    """Cosine for embeddings, whose short vectors would otherwise be in every list. Collective."""
    return "cosine" if may_be_embeddings(cloud, EMBEDDING_COLUMNS) else "euclidean"


def may_be_embeddings(cloud: Cloud, columns: int) -> bool:
    """If it has so many columns, and its rows have directions that tell. Collective.

    A zero has no direction. And cosine would tear apart a cloud that stretches through the
    origin, as no embedding does.
    """
    if cloud.dims < columns:
        return False
    lengths = row_lengths(cloud.points, cloud.threads)
    least, most = cloud.comm.extremes(lengths.min(initial=np.inf), lengths.max(initial=0))
    if not 0 < least <= most < np.inf:
        return False
    hashes = cloud.vectors.keys(cloud.threads)
    rows = lowest_hashes(hashes, SAMPLE / cloud.total)
    rows = rows[np.unique(hashes[rows], return_index=True)[1]]
    sample = np.unique(cloud.comm.concatenate(cloud.points[rows] / lengths[rows, None]), axis=0)
    bar = min(OPPOSED, -3 / cloud.dims**0.5)  # three deviations of a cosine at random
    opposed = np.count_nonzero(np.einsum("ik,jk", sample, sample) < bar)
    return bool(opposed <= MOST_OPPOSED * len(sample) ** 2)
