"""Sample weights as integers, so that their sums do not depend on the order of the terms."""

import math
from fractions import Fraction

import numpy as np

from mpi_cluster.base.arrays import Floats, Ints
from mpi_cluster.points.cloud import Cloud

MORE_THAN_ALL = 2**62  # of the `summable` weights together


def fixed_point(cloud: Cloud, weights: Floats, min_samples: float) -> tuple[Ints, int]:
    """The weights, rounded up so that ten times 0.1 makes 1, and the sum that makes a core."""
    least_weight, most_weight = cloud.comm.extremes(weights.min(initial=0), weights.max(initial=0))
    negative, positive = -float(least_weight), float(most_weight)
    if negative:  # any of them may be needed, so all the weights together must fit
        decisive = min(negative, positive) * cloud.total + min_samples  # outweighs all the others
        largest = max(min(max(negative, positive), decisive), min_samples)
        weights = weights.clip(-largest, largest)
        shift = 62 - math.frexp(largest)[1] - cloud.total.bit_length()
    else:  # sums stop at min_samples, 16 terms at a time
        weights = np.minimum(weights, min_samples)
        shift = 56 - math.frexp(min_samples)[1]
    least = math.ceil(math.ldexp(min_samples, shift))
    return np.ceil(np.ldexp(weights, shift)).astype(np.int64), least


def summable(cloud: Cloud) -> tuple[Ints | None, int]:
    """The weights, negative ones as 0, in units of 2^-shift that let all be added; and the shift.

    They are rounded up, as in `fixed_point`. Without weights, every row is one unit. Collective.
    """
    if cloud.weights is None:
        return None, 0
    largest = float(cloud.comm.max(np.array([cloud.weights.max(initial=0)]))[0])
    shift = 61 - math.frexp(largest)[1] - cloud.total.bit_length()
    return np.ceil(np.ldexp(cloud.weights.clip(0), shift)).astype(np.int64), shift


def in_units(weight: float, shift: int) -> int:
    """A sum of weights in the units of `summable`: at least 1, and within 64 bits."""
    return min(max(math.ceil(Fraction(weight) * Fraction(2) ** shift), 1), MORE_THAN_ALL)


def refuse_negative_weights(cloud: Cloud) -> None:
    if cloud.weights is not None:
        cloud.refuse_rows(
            cloud.weights < 0,
            "has a negative weight, so clusters would not shrink as the density rises. Use dbscan, "
            "or other weights.",
        )
