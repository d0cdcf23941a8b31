"""A warning for given parameters that leave nearly everything noise, or in one cluster."""

import math

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats
from mpi_cluster.methods.dbscan.driver import dbscan
from mpi_cluster.neighbours.probes import Probes, index_for_probes, mean_weight
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

LEAST_POINTS = 32  # fewer can be judged by eye
LABELS_SEEN = 4096
NEARLY_ALL = 0.95
# The shares of the points that a suggested eps makes core: most, unless they would then be one
# cluster. A quarter is too few to reach all the others, and too many to pass for all noise.
MOST, SOME = 0.9, 0.25
# The suggestion must cost little beside the fit, so it comes from a thinned cloud.
MOST_POINTS, MOST_VALUES = 1 << 15, 1 << 24
MOST_SHARE, UNTHINNED = 1 / 8, 1 << 12
TRIAL_POINTS = 512
PROBES = 32
FEW, MANY = 3, 12  # neighbours there


def warn_if_degenerate(
    cloud: Cloud, space: Space, eps: float, min_samples: int, labels: Array
) -> bool:
    """Whether it did. Collective."""
    if cloud.total < LEAST_POINTS:
        return False
    sample = cloud.comm.concatenate(labels[cloud.sample_rows(LABELS_SEEN)])
    label = np.partition(sample, len(sample) // 2)[len(sample) // 2]  # any majority's
    if np.count_nonzero(sample == label) < NEARLY_ALL * len(sample):
        return False
    share = cloud.comm.total(int(np.count_nonzero(labels == label))) / cloud.total
    others = min(max(min_samples / (mean_weight(cloud) or 1) - 1, 1), cloud.total - 1)
    cores, fitting = MOST, math.nan  # a thinned cloud says nothing of groups and time windows
    if cloud.groups is None and cloud.times is None:
        cores = MOST if _falls_apart(cloud, space, others) else SOME
        fitting = _fitting_eps(cloud, space, others, cores)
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


def _falls_apart(cloud: Cloud, space: Space, others: float) -> bool:
    """Whether a small sample is several clusters when MOST of it is core. Then so is the whole."""
    trial = Cloud.of(cloud.sample(TRIAL_POINTS))
    k = max(round(others * trial.total / cloud.total), min(round(others), MANY))
    limit = _quantile(_distances(trial, space, k)[:, -1], MOST)
    labels = dbscan(trial, space, limit, k + 1).labels
    sizes = np.bincount(labels + 1)[1:]
    return bool(sizes.max(initial=0) < MOST * sizes.sum())


def _fitting_eps(cloud: Cloud, space: Space, others: float, cores: float) -> float:
    """An estimate of the eps at which the share `cores` of the points have `others` in reach."""
    most = min(MOST_POINTS, MOST_VALUES // cloud.dims, cloud.total * MANY / others)
    most = min(most, max(cloud.total * MOST_SHARE, UNTHINNED))
    sample = cloud.part(cloud.sample_rows(max(math.ceil(most), LEAST_POINTS)))
    others = min(others * sample.total / cloud.total, sample.total - 1)
    measured = round(others) if others >= FEW or sample.total == cloud.total else MANY
    reduced = _distances(sample, space, measured)
    limit = _quantile(reduced[:, -1], cores)
    if measured > others + 1 and reduced[:, FEW].all():  # carry on as the distances fall to FEW
        fall = np.median(reduced[:, FEW] / reduced[:, MANY])
        # The k-th distance typically holds the volume of k - 1/2 points.
        limit *= fall ** math.log((MANY - 0.5) / others, (MANY - 0.5) / (FEW - 0.5))
        # Tight clumps fall faster than the median does, and no neighbour beyond `others` is nearer.
        limit = min(limit, _quantile(reduced[:, math.ceil(others)], cores) or limit)
    return float(space.distance(np.array(limit)))


def _distances(sample: Cloud, space: Space, others: int) -> Floats:
    """From a few of the points to themselves and their nearest others, reduced. Collective."""
    step = sample.total // PROBES or 1
    probes = Probes(sample.part(np.arange(-sample.first_row % step, len(sample.points), step)))
    return probes.nearest(index_for_probes(sample, space), others + 1).clip(max=1e300)


def _quantile(values: Floats, share: float) -> float:
    return float(np.sort(values)[int(share * len(values))])
