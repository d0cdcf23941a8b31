"""A warning for given parameters that leave nearly everything noise, or in one cluster."""

import numpy as np

from mpi_cluster.arrays import NOISE, Array, Floats
from mpi_cluster.cloud import Cloud
from mpi_cluster.space import Space
from mpi_cluster.tuning.neighbours import Neighbours

LEAST_POINTS = 32  # fewer can be judged by eye
SAMPLE = 4096
NEARLY_ALL = 0.95
SUGGESTED_CORES = 0.9


def warn_if_degenerate(
    cloud: Cloud, space: Space, eps: float, min_samples: int, labels: Array, curve: Floats | None
) -> Floats | None:
    """Collective. Gives back the k-distance curve, which is made here if a warning needs it."""
    if cloud.total < LEAST_POINTS:
        return curve
    sample = cloud.comm.concatenate(labels[cloud.sample_rows(SAMPLE)])
    label = np.partition(sample, len(sample) // 2)[len(sample) // 2]  # any majority's
    if np.count_nonzero(sample == label) < NEARLY_ALL * len(sample):
        return curve
    share = cloud.comm.total(int(np.count_nonzero(labels == label))) / cloud.total
    if curve is None:
        curve = Neighbours(cloud, space).curve(min_samples)
    fitting = float(np.quantile(curve, SUGGESTED_CORES, method="lower"))
    if label == NOISE:
        state, cure = "are noise", "Try a lower min_samples"
        helps = eps < fitting <= min(space.periods or [np.inf]) / 2 and min_samples < cloud.total
    else:
        state, cure = "are in one cluster", f"Try min_samples {4 * min_samples:,}"
        helps = 0 < fitting < eps * SUGGESTED_CORES
    if helps:
        cure = f"Try eps {fitting:.3g}, at which about {SUGGESTED_CORES:.0%} of the points are core"
    cloud.journal.warn(
        f"With eps {eps:g} and min_samples {min_samples:,}, {share:.1%} of the points {state}. "
        f"{cure}, or set both to auto."
    )
    return curve
