"""The automatic radius, and how many candidates a radius makes."""

import math

from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extent import Extent
from mpi_cluster.points.index import Index
from mpi_cluster.points.neighbourhoods import LEAST_CLUMP, Neighbourhoods

RADII_PER_SIDE = 75  # the paper advises 50 to 100
LEAST_IN_BALL = 18  # with fewer points, chance breaks up an even cluster
BALL_SHARE = math.pi / RADII_PER_SIDE**2  # of the points: what the paper's ball holds of a plane
# Past this dimension most points lie out on a cluster's fringe, and each would be a candidate.
MANY_DIMENSIONS = 5
WIDEST_BALL_SHARE = 1 / 64  # of the points: the candidates then stay in the hundreds
RADII_PER_SPACING = 8  # references link across 2, and each clump's fringe takes up to 3
CLUMP_SHARE = 1 / 4  # a ball that holds no more of a clump lies well within it
# In many dimensions, only a ball round a whole clump keeps its candidates from growing with it.
WHOLE_CLUMP = 2  # times that ball's radius: from any of its points, that reaches the far side
WHOLE_RADII_PER_SPACING = 2.5  # references then lie at the centres, and link across 2
COUNT_PROBES = 500
# Later scans add to the candidates, and `fewest_candidates` counts low.
HEADROOM = 8


def natural_radius(extent: Extent, around: Neighbourhoods) -> float:
    """The paper's share of the extent: more for sparse points, less for gaps that it would span."""
    sides = [math.log(side) for side in extent.lengths if side > 0]
    if not sides:
        return 1.0
    points, clumps = around.distinct, around.clumps
    few = min(math.ceil(0.8 * math.sqrt(points)), points // 2)  # for small inputs
    size = max(min(LEAST_IN_BALL, few), BALL_SHARE * points)
    while size < WIDEST_BALL_SHARE * points and _many_dimensions(around, size):
        size = min(2 * size, WIDEST_BALL_SHARE * points)
    share = math.exp(math.fsum(sides) / len(sides)) / RADII_PER_SIDE
    radius = max(share, around.typical_radius(size))
    if clumps is None:
        return radius
    within = around.typical_radius(max(CLUMP_SHARE * clumps.size, min(clumps.size, LEAST_IN_BALL)))
    radius = min(radius, max(clumps.spacing / RADII_PER_SPACING, within))
    if _many_dimensions(around, LEAST_CLUMP / 2):
        return max(radius, min(clumps.spacing / WHOLE_RADII_PER_SPACING, WHOLE_CLUMP * within))
    return radius


def _many_dimensions(around: Neighbourhoods, size: float) -> bool:
    """Whether a ball of `size` points need hardly widen to hold twice as many."""
    widening = 2 ** (1 / MANY_DIMENSIONS)
    return bool(around.typical_radius(2 * size) < widening * around.typical_radius(size))


def fewest_candidates(cloud: Cloud, index: Index, radius: float) -> float:
    """A low estimate: a point is sure to be one if its turn comes first of all in its reach."""
    counts = cloud.comm.sum(index.count_within(cloud.sample(COUNT_PROBES), radius * radius))
    return cloud.total * math.fsum(1 / counts) / len(counts)


def widened(cloud: Cloud, index: Index, radius: float, most: int) -> float:
    """The radius, enlarged until it is sure enough to make at most `most` candidates."""
    while cloud.total > most and fewest_candidates(cloud, index, radius) > most / HEADROOM:
        radius *= 1.5
    return radius
