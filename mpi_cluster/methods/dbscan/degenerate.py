"""A warning for given parameters that leave nearly everything noise, or in one cluster."""

import math

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.methods.dbscan.driver import dbscan
from mpi_cluster.neighbours.probes import Probes, index_for_probes, mean_weight
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

LEAST_POINTS = 32  # fewer can be judged by eye
NEARLY_ALL = 0.95  # of the points: the rest may be only outliers
LABELS_SEEN, WORTH_COUNTING = 1024, 0.9  # so many show NEARLY_ALL as over that, by 7 deviations
# The shares of the points that a suggested eps makes core: most, unless they would then be one
# cluster. A quarter is too few to reach all the others, and too many to pass for all noise.
MOST, SOME = 0.9, 0.25
# The suggestion must cost little beside the fit, so it comes from a sample: a share of the points,
# within these bounds.
SAMPLED, LEAST_SAMPLE, MOST_SAMPLE, MOST_VALUES = 1 / 64, 1 << 11, 1 << 14, 1 << 22
# Sampled points whose neighbours are found. A guess beyond their nearest magnifies their scatter.
PROBES, GUESSING_PROBES = 32, 128
FEW, MANY = 3, 12  # neighbours in the sample: the fewest whose distance is steady, and plenty


def warn_if_degenerate(cloud: Cloud, space: Space, levels: list[Clustering]) -> bool:
    """Whether it did: if even the greatest eps leaves noise, or the least one cluster. Collective.

    Each level names its eps and min_samples.
    """
    if cloud.total < LEAST_POINTS:
        return False
    rising = sorted(levels, key=lambda level: level.chosen["eps"])
    level = rising[0]
    label, share = _usual_label(cloud, level.labels)
    if label == NOISE and len(rising) > 1:
        level = rising[-1]
        last, share = _usual_label(cloud, level.labels)
        share *= last == NOISE
    if share < NEARLY_ALL:
        return False
    eps, min_samples = level.chosen["eps"], level.chosen["min_samples"]
    fitting, cores = math.nan, MOST  # a sample says nothing of groups and time windows
    if cloud.groups is None and cloud.times is None:
        fitting, cores = _fitting_eps(cloud, space, min_samples)
    if label == NOISE:
        state = "are noise"
        helps = eps < fitting <= min(space.periods or [np.inf]) / 2 and min_samples < cloud.total
    else:
        state, helps = "are in one cluster", 0 < fitting < eps
    cure = "Set both to auto."
    if helps:
        portion = "most" if cores == MOST else "about a quarter"
        cure = f"Try eps {fitting:.3g}, at which {portion} of them should be core, or auto."
    given = f"With eps {eps:g} and min_samples {min_samples:,}"
    cloud.log.warn(f"{given}, {share:.1%} of the points {state}. {cure}")
    return True


def _usual_label(cloud: Cloud, labels: Array) -> tuple[int, float]:
    """The label of any majority, and its share of the points; or 0, if far from NEARLY_ALL."""
    sample = cloud.comm.concatenate(labels[cloud.sample_rows(LABELS_SEEN)])
    label = int(np.sort(sample)[len(sample) // 2])
    if np.count_nonzero(sample == label) < WORTH_COUNTING * len(sample):
        return label, 0
    return label, cloud.comm.total(int(np.count_nonzero(labels == label))) / cloud.total


def _fitting_eps(cloud: Cloud, space: Space, min_samples: float) -> tuple[float, float]:
    """An estimate of an eps that would serve, and the share of the points that it makes core."""
    others = min(max(min_samples / (mean_weight(cloud) or 1) - 1, 1), cloud.total - 1)
    size = min(max(cloud.total * SAMPLED, LEAST_SAMPLE), MOST_SAMPLE, MOST_VALUES // cloud.dims)
    size = max(math.ceil(min(size, cloud.total * MANY / others)), LEAST_POINTS)
    sample = cloud.bare_part(cloud.sample_rows(size)).plain()
    others = min(others * sample.total / cloud.total, sample.total - 1)
    guessing = others < FEW and sample.total < cloud.total
    measured, probes = (MANY, GUESSING_PROBES) if guessing else (round(others), PROBES)
    reduced = _distances(sample, space, probes, measured)
    cores = MOST if _falls_apart(sample, space, reduced[:, measured], measured) else SOME
    limit = _quantile(reduced[:, measured], cores)
    if guessing and reduced[:, FEW].all():  # carry on as the distances fall to FEW
        fall = np.median(reduced[:, FEW] / reduced[:, MANY])
        # The volumes' ratio has the distribution Beta(FEW, MANY - FEW), whose median this is.
        limit *= fall ** math.log(others / MANY, (FEW - 1 / 3) / (MANY - 2 / 3))
        # Tight clumps fall faster than the median does. A neighbour well past `others` is a bound.
        limit = min(limit, _quantile(reduced[:, math.ceil(others * MANY / FEW)], cores) or limit)
    return float(space.distance(np.array(limit))), cores


def _falls_apart(sample: Cloud, space: Space, radii: Floats, others: int) -> bool:
    """Whether the sample is several clusters when MOST of it is core. Then so is the whole."""
    found = dbscan(sample, space, _quantile(radii, MOST), others + 1)
    sizes = sample.comm.sum(np.bincount(found.labels + 1, minlength=found.count + 1)[1:])
    return bool(sizes.max(initial=0) < MOST * sizes.sum())


def _distances(sample: Cloud, space: Space, count: int, others: int) -> Floats:
    """From some of the points to themselves and their nearest others, reduced. Collective."""
    step = sample.total // count or 1
    probes = Probes(sample.part(np.arange(-sample.first_row % step, len(sample.points), step)))
    return probes.nearest(index_for_probes(sample, space), others + 1).clip(max=1e300)


def _quantile(values: Floats, share: float) -> float:
    return float(np.sort(values)[int(share * len(values))])
