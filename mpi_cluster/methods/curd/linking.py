"""From candidates to clusters of references, and the automatic threshold between the two."""

import math

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array
from mpi_cluster.methods.curd.scan import Candidates
from mpi_cluster.methods.dbscan.driver import dbscan
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import EUCLIDEAN

# Two balls that share a point must touch, however the distances round.
TOUCHING = 4 * (1 + 1e-9)
SHARE_OF_TYPICAL = 0.5  # the highest automatic threshold
MARGIN = 2.0  # by which the threshold clears the noise, and the level at which clusters join
MAJOR_SHARE = 0.1  # of the typical cluster's size
LEAST_NOISE_CANDIDATES = 20  # fewer tell nothing of the noise
NOISE_QUANTILE = 0.1  # of the candidates under the highest threshold
STEP = 1.3


def connect(candidates: Candidates, threshold: float, threads: int) -> Array:
    """Each candidate's cluster among the touching references, or NOISE if it is not one."""
    dense = candidates.counts >= threshold
    clusters = np.full(len(dense), NOISE, np.int32)
    if dense.any():
        references = Cloud.of(candidates.places[dense], threads=threads)
        limit = TOUCHING * candidates.radius * candidates.radius
        clusters[dense] = dbscan(references, EUCLIDEAN, limit, 1).labels
    return clusters


def natural_threshold(candidates: Candidates, threads: int) -> float:
    """Half the typical count, or less as far as that neither takes in noise nor joins clusters.

    Half suits clusters with sharp borders. Those that fade out would lose their fringes to it.
    """
    counts = candidates.counts
    highest = SHARE_OF_TYPICAL * _typical(counts)
    low = counts[counts < highest]
    noise = float(np.quantile(low, NOISE_QUANTILE)) if len(low) >= LEAST_NOISE_CANDIDATES else 0.0
    threshold = max(1.0, MARGIN * (noise + math.sqrt(noise)))
    if threshold >= highest:
        return highest
    strict = connect(candidates, highest, threads)
    majors = _one_of_each_major(strict, counts)
    while threshold < highest:
        if _loners(connect(candidates, threshold, threads)) <= _loners(strict):
            beyond = connect(candidates, threshold / MARGIN, threads)
            if len(np.unique(beyond[majors])) == len(majors):
                return threshold
        threshold *= STEP
    return highest


def _loners(clusters: Array) -> int:
    """The number of clusters that have a single reference: what chance makes of noise."""
    return int(np.count_nonzero(np.bincount(clusters[clusters != NOISE]) == 1))


def _one_of_each_major(clusters: Array, counts: Array) -> Array:
    references = np.flatnonzero(clusters != NOISE)
    sizes = np.bincount(clusters[references], counts[references])
    firsts = references[np.unique(clusters[references], return_index=True)[1]]
    return np.asarray(firsts[sizes >= MAJOR_SHARE * _typical(sizes)])


def _typical(sizes: Array) -> float:
    """The median size, counting each by its size."""
    return float(np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf"))
