"""The automatic radius, and how many candidates a radius makes."""

import math

from mpi_cluster.neighbours.index import NeighbourIndex
from mpi_cluster.neighbours.neighbourhoods import LEAST_CLUMP, Clumps, Neighbourhoods
from mpi_cluster.neighbours.probes import Probes
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extent import extent_of
from mpi_cluster.points.rounding import lattice_steps

RADII_PER_SIDE = 75  # the paper advises 50 to 100
LEAST_IN_BALL = 18  # with fewer points, chance breaks up an even cluster
BALL_SHARE = math.pi / RADII_PER_SIDE**2  # of the points: what the paper's ball holds of a plane
# Past this dimension most points lie out on a cluster's fringe, and each would be a candidate.
MANY_DIMENSIONS = 5
WIDENING = 1.15  # there, this holds several times the points, and hardly narrows a gap
RADII_PER_SPACING = 8  # references link across 2, and each clump's fringe takes up to 3
LEAST_RADII_PER_SPACING = 2.3  # points a radius off centres 2 apart are about sqrt(5) apart
CLUMP_SHARE = 1 / 4  # a ball that holds no more of a clump lies well within it
# In many dimensions, only a ball round a whole clump keeps its candidates from growing with it.
WHOLE_CLUMP = 2  # times that ball's radius: from any of its points, that reaches the far side
WHOLE_RADII_PER_SPACING = 2.5  # references then lie at the centres, and link across 2
COUNT_PROBES = 500  # enough for an estimate that has HEADROOM
# Later scans add to the candidates, and `fewest_candidates` counts low.
HEADROOM = 8


def natural_radius(cloud: Cloud, around: Neighbourhoods) -> float:
    """The paper's share of the extent: more for sparse points, less for gaps that it would span."""
    extent = extent_of(cloud, around.probes)  # which the order of the rows did not pick
    sides = [math.log(side) for side in extent.lengths if side > 0]
    if not sides:
        return 1.0
    points, clumps = around.distinct, around.clumps
    few = min(math.ceil(0.8 * math.sqrt(points)), points // 2)  # for small inputs
    size = max(min(LEAST_IN_BALL, few), BALL_SHARE * points)
    share = math.exp(math.fsum(sides) / len(sides)) / RADII_PER_SIDE
    plain = around.typical_radius(size)
    radius = max(share, WIDENING * plain if _many_dimensions(around) else plain)
    if clumps is not None:
        radius = _between_clumps(around, clumps, radius, plain)
    # A ball narrower than the steps of rounded values would see them as stripes.
    return max(radius, math.hypot(*lattice_steps(around.probes)))


def _between_clumps(around: Neighbourhoods, clumps: Clumps, radius: float, plain: float) -> float:
    """`radius`, fitted to the gaps. `plain` is what it would be with no widening."""
    within = around.typical_radius(max(CLUMP_SHARE * clumps.size, min(clumps.size, LEAST_IN_BALL)))
    whole = min(clumps.spacing / WHOLE_RADII_PER_SPACING, WHOLE_CLUMP * within)
    if _many_dimensions(around) and whole > within:
        return whole
    within = min(within, max(plain, clumps.spacing / LEAST_RADII_PER_SPACING))
    return min(radius, max(clumps.spacing / RADII_PER_SPACING, within))


def _many_dimensions(around: Neighbourhoods) -> bool:
    """Whether a small ball need hardly widen to hold twice as many points."""
    half, whole = around.typical_radius(LEAST_CLUMP / 2), around.typical_radius(LEAST_CLUMP)
    return bool(whole < 2 ** (1 / MANY_DIMENSIONS) * half)


def fewest_candidates(cloud: Cloud, index: NeighbourIndex, radius: float) -> float:
    """A low estimate: a point is sure to be one if its turn comes first of all in its reach."""
    counts = Probes.by_row(cloud, COUNT_PROBES).counts(index, radius * radius)
    return cloud.total * math.fsum(1 / counts) / len(counts)


def widened(cloud: Cloud, index: NeighbourIndex, radius: float, most: int) -> float:
    """The radius, enlarged until it is sure enough to make at most `most` candidates."""
    while cloud.total > most and fewest_candidates(cloud, index, radius) > most / HEADROOM:
        radius *= 1.5
    return radius
