"""The automatic threshold, and the size of the specks that it leaves. All of it is collective."""

import math
from bisect import bisect_left

import numpy as np

from mpi_cluster.methods.curd.scan import Candidates
from mpi_cluster.methods.curd.touching import Touching
from mpi_cluster.neighbours.neighbourhoods import SPECK_SHARE, Neighbourhoods
from mpi_cluster.parallel.order import Ranking, typical_size
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extent import Extent
from mpi_cluster.points.index import Index

SHARE_OF_TYPICAL = 0.5  # the highest automatic threshold
MARGIN = 2.0  # by which the threshold clears the noise, and the level at which clusters join
MAJOR_SHARE = 0.1  # of the typical cluster's size
LEAST_NOISE_CANDIDATES = 20  # fewer tell nothing of the noise
NOISE_QUANTILE = 0.1  # of the candidates under the highest threshold
STEP = 1.3  # from one trial threshold to the next
PATCH = 5  # thresholds: the points of a few references that chance put side by side
CHAIN = 3  # times the log of the points: the longest chain of lone ones that chance makes
PLACES = 256  # at random in the extent: they give the empty share of it to 3%


def natural_limits(
    candidates: Candidates, touching: Touching, around: Neighbourhoods, extent: Extent, rows: int
) -> tuple[float, int]:
    """The threshold, and the fewest points of a cluster that is no patch of noise or torn fringe.

    Half the typical count suits clusters with sharp borders. Those that fade out would lose their
    fringes to it, and small ones would be lost whole. So it is lowered as far as that neither takes
    in noise nor joins clusters.
    """
    comm, counts, copies = candidates.places.comm, candidates.counts, around.copies
    highest, lowest = SHARE_OF_TYPICAL * typical_size(comm, counts), 1.0
    if has_background(candidates.places, candidates.radius, extent):
        clump = around.clumps.size * copies if around.clumps else math.inf
        lone = touching.lone_counts(min(highest, SHARE_OF_TYPICAL * clump))
        noise = _noise(Ranking(comm, lone))
        lowest = max(lowest, MARGIN * (noise + math.sqrt(noise * copies)))
    sizes = touching.sizes(highest, counts)
    size = typical_size(comm, sizes)
    majors = sizes >= MAJOR_SHARE * size

    def apart(threshold: float) -> bool:
        return not comm.total(int((touching.sizes(threshold / MARGIN, majors) > 1).sum()))

    ladder = (lowest * STEP ** np.arange(math.log(highest / lowest, STEP))).tolist()
    step = bisect_left(ladder, True, 1, key=apart) if ladder and not apart(lowest) else 0
    threshold = [*ladder, highest][step]
    points = size * rows / comm.total(int(counts.sum()))  # a point counts for several candidates
    by_chance = max(PATCH * threshold, CHAIN * math.log(rows / copies) * copies)
    least = min(by_chance, SPECK_SHARE * points)
    return threshold, max(int(least), 1)


def has_background(candidates: Cloud, radius: float, extent: Extent) -> bool:
    """Whether most places have a candidate within a link's length. Less noise makes no chains."""
    link = 2 * radius
    shares = np.random.default_rng(0).random((PLACES, candidates.dims))
    places = extent.lower * (1 - shares) + extent.upper * shares
    counts = candidates.comm.sum(
        Index(candidates.points, threads=candidates.threads).count_within(places, link * link)
    )
    return bool(2 * np.count_nonzero(counts) > PLACES)


def _noise(low: Ranking) -> float:
    """A low count among the candidates that touch no dense one, as a cluster's fringe does."""
    if low.total < LEAST_NOISE_CANDIDATES:
        return 0.0
    share, place = math.modf((low.total - 1) * NOISE_QUANTILE)
    return float(np.quantile([low.at(int(place)), low.at(int(place) + 1)], share))
