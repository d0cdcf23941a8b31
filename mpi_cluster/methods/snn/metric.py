"""The metric for points that came with none."""

import numpy as np

from mpi_cluster.kernels.points.embedding import row_lengths
from mpi_cluster.points.cloud import Cloud

EMBEDDING_COLUMNS = 100  # principal components and measurements are seldom so many
ONE_LENGTH = 1.01  # vectors that were normalised, even in float16, differ by less
SAMPLE = 100
OPPOSED, MOST_OPPOSED = -0.25, 0.01  # a cosine, and the share of the pairs that may be under it


def metric_for(cloud: Cloud) -> str:
    """Cosine for embeddings, whose short vectors would otherwise be in every list. Collective.

    Vectors of one length have the same neighbours either way, and a zero has no direction.
    Cosine would tear apart a cloud that stretches through the origin, as no embedding does.
    """
    if cloud.dims < EMBEDDING_COLUMNS:
        return "euclidean"
    lengths = row_lengths(cloud.points, cloud.threads)
    least, negated = cloud.comm.min(np.array([lengths, -lengths]).min(axis=1, initial=np.inf))
    if not 0 < least < -negated / ONE_LENGTH:
        return "euclidean"
    hashes = cloud.vectors.keys(cloud.threads)
    rows = np.flatnonzero(hashes < SAMPLE / cloud.total * 2.0**64)
    rows = rows[np.unique(hashes[rows], return_index=True)[1]]
    sample = np.unique(cloud.comm.concatenate(cloud.points[rows] / lengths[rows, None]), axis=0)
    opposed = np.count_nonzero(np.einsum("ik,jk", sample, sample) < OPPOSED)
    return "cosine" if opposed <= MOST_OPPOSED * len(sample) ** 2 else "euclidean"
