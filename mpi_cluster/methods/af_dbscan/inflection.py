"""AF-DBSCAN's rule: eps at an inflection of a quartic fitted to the 4th-neighbour curve."""

import math

import numpy as np

from mpi_cluster.base.arrays import Floats, Points
from mpi_cluster.neighbours.index import NeighbourIndex
from mpi_cluster.neighbours.probes import Probes
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.sampling import first_copies
from mpi_cluster.points.space import EUCLIDEAN

K = 5  # the 4th neighbour, where a point is its own first
MOST_QUERIES = 1 << 14  # points of the curve, which has only five coefficients
MOST_VALUES = 1 << 18  # fewer queries where there are many columns, down to:
LEAST_QUERIES = 512
FAR = 10  # times the 99th percentile: one such distance would bend the whole fit
ONE_PLACE_EPS = 1e-3  # where all the points coincide, any eps will do


def paper_parameters(cloud: Cloud, index: NeighbourIndex) -> tuple[float, int]:
    """eps, and min_samples as the mean size of a neighbourhood."""
    size = min(max(MOST_VALUES // cloud.dims, LEAST_QUERIES), MOST_QUERIES)
    probes = Probes.by_row(cloud, size)
    curve = np.sort(probes.radii(index, K))
    eps = _eps_of(curve[np.isfinite(curve)]) or _within_copies(cloud.sample(size))
    counts = probes.counts(index, EUCLIDEAN.reduced(eps))
    return eps, max(round(int(counts.sum()) / len(counts)), 1)


def _within_copies(sample: Points) -> float:
    """An eps that joins only copies of one point: half the least distance between two others."""
    distinct = sample[np.unique(first_copies(sample))]
    gaps = Index(distinct).own_kth(2)
    gaps = gaps[(gaps > 0) & (gaps < math.inf)]
    return math.sqrt(gaps.min() / 4) if len(gaps) else ONE_PLACE_EPS


def _eps_of(curve: Floats) -> float:
    """0 where the curve is."""
    if not curve.any():
        return 0
    bulk = curve[len(curve) * 99 // 100]
    curve = curve[curve <= FAR * bulk] if bulk else curve
    positive = curve[curve > 0]
    value = last_inflection(curve / curve[-1]) * curve[-1]
    return float(value if positive[0] <= value <= positive[-1] else np.median(positive))


def last_inflection(values: Floats) -> float:
    """The least-squares quartic's value at its later inflection; NaN if that is not in range.

    The fit is in Gram's orthogonal polynomials with exact sums, so it is the same on any processor.
    """
    n = len(values)
    if n < 5:
        return math.nan
    places = np.arange(n, dtype=np.float64) - (n - 1) / 2
    square = (3 * n * n - 13) / 14

    def basis(t: Floats) -> list[Floats]:
        t2 = t * t
        cubic = t * (t2 - (3 * n * n - 7) / 20)
        quartic = t2 * (t2 - square) + 3 * (n * n - 1) * (n * n - 9) / 560
        return [np.ones_like(t), t, t2 - (n * n - 1) / 12, cubic, quartic]

    fit = [math.fsum(term * values) / math.fsum(term * term) for term in basis(places)]
    a, b, c = 12 * fit[4], 6 * fit[3], 2 * (fit[2] - square * fit[4])
    if a == 0 or b * b < 4 * a * c:
        return math.nan
    root = (math.copysign(math.sqrt(b * b - 4 * a * c), a) - b) / (2 * a)
    if abs(root) > places[-1]:
        return math.nan
    return math.fsum(np.concatenate(basis(np.array([root]))) * fit)
