"""From candidates to clusters of references, and the automatic threshold between the two."""

import math

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array
from mpi_cluster.methods.curd.scan import Candidates
from mpi_cluster.methods.dbscan.driver import dbscan
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.neighbourhoods import LEAST_CLUMP, SPECK_SHARE, Neighbourhoods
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


def natural_threshold(candidates: Candidates, around: Neighbourhoods, threads: int) -> float:
    """Half the typical count, or less as far as that neither takes in noise nor joins clusters.

    Half suits clusters with sharp borders. Those that fade out would lose their fringes to it, and
    small ones would be lost whole.
    """
    counts, copies = candidates.counts, around.copies
    highest = SHARE_OF_TYPICAL * _typical(counts)
    clump = around.clumps.size * copies if around.clumps else 0
    noise = _noise(candidates, min(highest, SHARE_OF_TYPICAL * clump or math.inf), threads)
    threshold = max(1.0, MARGIN * (noise + math.sqrt(noise * copies)))
    if threshold >= highest:
        return highest

    def specks(clusters: Array, threshold: float) -> int:
        """The number of clusters such as chance makes: of one bare reference, or a few points."""
        least = max(2 * threshold, LEAST_CLUMP * copies, SPECK_SHARE * clump)
        return int(np.count_nonzero(np.bincount(clusters + 1, counts)[1:] < least))

    strict = connect(candidates, highest, threads)
    majors, best, fewest = _one_of_each_major(strict, counts), highest, math.inf
    while threshold < highest:
        found = specks(connect(candidates, threshold, threads), threshold)
        if found < fewest and found <= specks(strict, threshold):
            beyond = connect(candidates, threshold / MARGIN, threads)
            if len(np.unique(beyond[majors])) == len(majors):
                best, fewest = threshold, found
                if not found or not clump:  # beside clumps, a speck is a torn fringe: look on
                    break
        threshold *= STEP
    return best


def _noise(candidates: Candidates, least_dense: float, threads: int) -> float:
    """A low count among the candidates that touch no dense one, as a cluster's fringe does."""
    dense, limit = (
        candidates.counts >= least_dense,
        TOUCHING * candidates.radius * candidates.radius,
    )
    index = Index(candidates.places[dense], threads=threads)
    low = candidates.counts[~dense][index.count_within(candidates.places[~dense], limit) == 0]
    return float(np.quantile(low, NOISE_QUANTILE)) if len(low) >= LEAST_NOISE_CANDIDATES else 0.0


def _one_of_each_major(clusters: Array, counts: Array) -> Array:
    references = np.flatnonzero(clusters != NOISE)
    sizes = np.bincount(clusters[references], counts[references])
    firsts = references[np.unique(clusters[references], return_index=True)[1]]
    return np.asarray(firsts[sizes >= MAJOR_SHARE * _typical(sizes)])


def _typical(sizes: Array) -> float:
    """The median size, counting each by its size."""
    return float(np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf"))
