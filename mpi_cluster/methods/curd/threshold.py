"""The automatic threshold that makes references of candidates. Everything here is collective."""

import math

import numpy as np

from mpi_cluster.base.arrays import Ints
from mpi_cluster.domain.neighbourhoods import LEAST_CLUMP, SPECK_SHARE, Neighbourhoods
from mpi_cluster.methods.curd.scan import Candidates
from mpi_cluster.methods.curd.touching import Touching
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.order import Ranking

SHARE_OF_TYPICAL = 0.5  # the highest automatic threshold
MARGIN = 2.0  # by which the threshold clears the noise, and the level at which clusters join
MAJOR_SHARE = 0.1  # of the typical cluster's size
LEAST_NOISE_CANDIDATES = 20  # fewer tell nothing of the noise
NOISE_QUANTILE = 0.1  # of the candidates under the highest threshold
STEP = 1.3


def natural_threshold(candidates: Candidates, touching: Touching, around: Neighbourhoods) -> float:
    """Half the typical count, or less as far as that neither takes in noise nor joins clusters.

    Half suits clusters with sharp borders. Those that fade out would lose their fringes to it, and
    small ones would be lost whole.
    """
    comm, counts, copies = candidates.places.comm, candidates.counts, around.copies
    highest = SHARE_OF_TYPICAL * _typical(comm, counts)
    clump = around.clumps.size * copies if around.clumps else 0
    least_dense = min(highest, SHARE_OF_TYPICAL * clump or math.inf)
    noise = _noise(Ranking(comm, touching.lone_counts(least_dense)))
    threshold = max(1.0, MARGIN * (noise + math.sqrt(noise * copies)))
    if threshold >= highest:
        return highest

    def specks(sizes: Ints, threshold: float) -> int:
        """The number of clusters such as chance makes: of one bare reference, or a few points."""
        least = max(2 * threshold, LEAST_CLUMP * copies, SPECK_SHARE * clump)
        return comm.total(int(np.count_nonzero((sizes > 0) & (sizes < least))))

    strict = touching.sizes(highest, counts)
    majors, best, fewest = strict >= MAJOR_SHARE * _typical(comm, strict), highest, math.inf
    while threshold < highest:
        found = specks(touching.sizes(threshold, counts), threshold)
        if found < fewest and found <= specks(strict, threshold):
            joined = touching.sizes(threshold / MARGIN, majors) > 1
            if not comm.total(int(joined.sum())):
                best, fewest = threshold, found
                if not found or not clump:  # beside clumps, a speck is a torn fringe: look on
                    break
        threshold *= STEP
    return best


def _noise(low: Ranking) -> float:
    """A low count among the candidates that touch no dense one, as a cluster's fringe does."""
    if low.total < LEAST_NOISE_CANDIDATES:
        return 0.0
    share, place = math.modf((low.total - 1) * NOISE_QUANTILE)
    return float(np.quantile([low.at(int(place)), low.at(int(place) + 1)], share))


def _typical(comm: Comm, sizes: Ints) -> float:
    """The median size, counting each by its size."""
    ranking = Ranking(comm, sizes, sizes)
    return ranking.at((ranking.total - 1) // 2)
