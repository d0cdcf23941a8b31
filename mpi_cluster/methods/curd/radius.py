"""The automatic radius, and how many candidates a radius makes."""

import math

import numpy as np

from mpi_cluster.base.arrays import Floats, Points
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extent import SAMPLE_VALUES, Extent
from mpi_cluster.points.index import Index
from mpi_cluster.points.sampling import first_copies

RADII_PER_SIDE = 75  # the paper advises 50 to 100
SAMPLE_ROWS = 32_768
NEIGHBOUR_PROBES = 2_000
COUNT_PROBES = 500
MOST_NEIGHBOURS = 18
# Later scans add to the candidates, and `fewest_candidates` counts low.
HEADROOM = 8


def natural_radius(cloud: Cloud, extent: Extent) -> float:
    """The paper's share of the extent, or more where such a ball would hold too few points."""
    sides = [math.log(side) for side in extent.lengths if side > 0]
    if not sides:
        return 1.0
    share = math.exp(math.fsum(sides) / len(sides)) / RADII_PER_SIDE
    sample = _distinct(cloud.sample(min(SAMPLE_ROWS, SAMPLE_VALUES // cloud.dims)))
    probes = sample[:: -(-len(sample) // NEIGHBOUR_PROBES)]
    few = min(math.ceil(0.8 * math.sqrt(len(sample))), len(sample) // 2)  # for small inputs
    neighbours = max(1, min(MOST_NEIGHBOURS, few))
    reduced, _ = Index(sample, threads=cloud.threads).nearest(probes, neighbours)
    return max(share, math.sqrt(np.median(reduced[:, -1])))


def fewest_candidates(cloud: Cloud, index: Index, radius: float) -> float:
    """A low estimate: a point is sure to be one if its turn comes first of all in its reach."""
    counts = cloud.comm.sum(index.count_within(cloud.sample(COUNT_PROBES), radius * radius))
    return cloud.total * math.fsum(1 / counts) / len(counts)


def widened(cloud: Cloud, index: Index, radius: float, most: int) -> float:
    """The radius, enlarged until it is sure enough to make at most `most` candidates."""
    while cloud.total > most and fewest_candidates(cloud, index, radius) > most / HEADROOM:
        radius *= 1.5
    return radius


def _distinct(points: Points) -> Floats:
    """Each point once, so that rounded coordinates get a radius that spans their steps."""
    return np.asarray(points[first_copies(points) == np.arange(len(points))], np.float64)
