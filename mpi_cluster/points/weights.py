"""Sample weights as integers, so that their sums do not depend on the order of the terms."""

import math

import numpy as np

from mpi_cluster.base.arrays import Floats, Ints
from mpi_cluster.points.cloud import Cloud


def fixed_point(cloud: Cloud, weights: Floats, min_samples: int) -> tuple[Ints, int]:
    """The weights, rounded up so that ten times 0.1 makes 1, and the sum that makes a core."""
    extremes = np.array([-weights.min(initial=0), weights.max(initial=0)])
    negative, positive = cloud.comm.max(extremes).tolist()
    if negative:  # sums run to the end, so all the weights together must fit
        decisive = min(negative, positive) * cloud.total + min_samples  # outweighs all the others
        largest = max(min(max(negative, positive), decisive), min_samples)
        weights = weights.clip(-largest, largest)
        shift = 62 - math.frexp(largest)[1] - cloud.total.bit_length()
    else:  # sums stop at min_samples, 16 terms at a time
        weights = np.minimum(weights, min_samples)
        shift = 56 - min_samples.bit_length()
    return np.ceil(np.ldexp(weights, shift)).astype(np.int64), math.ceil(
        math.ldexp(min_samples, shift)
    )
