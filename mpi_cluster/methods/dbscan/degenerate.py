"""A warning for given parameters that leave nearly everything noise, or in one cluster."""

import math

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array
from mpi_cluster.domain.neighbours import Neighbours
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.space import Space

LEAST_POINTS = 32  # fewer can be judged by eye
LABELS_SEEN = 4096
NEARLY_ALL = 0.95
SUGGESTED_CORES = 0.9
# The suggestion must cost little beside the fit, so it comes from a thinned cloud.
MOST_POINTS, MOST_VALUES = 1 << 15, 1 << 20
PROBES = 32
FEW, MANY = 3, 12  # neighbours there


def warn_if_degenerate(
    cloud: Cloud, space: Space, eps: float, min_samples: int, labels: Array
) -> None:
    """Collective."""
    if cloud.total < LEAST_POINTS:
        return
    sample = cloud.comm.concatenate(labels[cloud.sample_rows(LABELS_SEEN)])
    label = np.partition(sample, len(sample) // 2)[len(sample) // 2]  # any majority's
    if np.count_nonzero(sample == label) < NEARLY_ALL * len(sample):
        return
    share = cloud.comm.total(int(np.count_nonzero(labels == label))) / cloud.total
    fitting = _fitting_eps(cloud, space, min_samples)
    if label == NOISE:
        state, cure = "are noise", "Try a lower min_samples"
        helps = eps < fitting <= min(space.periods or [np.inf]) / 2 and min_samples < cloud.total
    else:
        state, cure = "are in one cluster", f"Try min_samples {4 * min_samples:,}"
        helps = 0 < fitting < eps * SUGGESTED_CORES
    if helps:
        cure = f"Try eps {fitting:.3g}, at which most of the points should just be core"
    cloud.log.warn(
        f"With eps {eps:g} and min_samples {min_samples:,}, {share:.1%} of the points {state}. "
        f"{cure}, or set both to auto."
    )


def _fitting_eps(cloud: Cloud, space: Space, min_samples: int) -> float:
    """An estimate of the eps at which SUGGESTED_CORES of the points are core."""
    weight = 1 if cloud.weights is None else Neighbours(cloud, space).mean_weight or 1
    others = min(max(min_samples / weight - 1, 1), cloud.total - 1)
    most = min(MOST_POINTS, MOST_VALUES // cloud.dims, cloud.total * MANY / others)
    points = cloud.sample(max(math.ceil(most), LEAST_POINTS))
    others = min(others * len(points) / cloud.total, len(points) - 1)
    measured = round(others) if others >= FEW or len(points) == cloud.total else MANY
    probes = points[:: len(points) // PROBES or 1]
    reduced = Index(points, space).nearest(probes, measured + 1)[0].clip(max=1e300)
    limit = np.sort(reduced[:, -1])[int(SUGGESTED_CORES * len(probes))]
    if measured > others + 1 and reduced[:, FEW].all():  # carry on as the distances fall to FEW
        fall = np.median(reduced[:, FEW] / reduced[:, MANY])
        # The k-th distance typically holds the volume of k - 1/2 points.
        limit *= fall ** math.log((MANY - 0.5) / others, (MANY - 0.5) / (FEW - 0.5))
    return float(space.distance(limit))
