"""Columns in unlike units: noticing them, and putting them on one footing."""

from typing import TypeAlias

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.base.parameters import POSITIVE, list_of, one_of
from mpi_cluster.base.wording import listing
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extent import bulk_of
from mpi_cluster.points.space import NORMS, Space

Scale: TypeAlias = Floats | str | None  # factors, "standard" or none
SCALE = one_of("standard") | list_of(POSITIVE, "a list of positive numbers")
PIECE_VALUES = 1 << 16  # in cache
SAMPLE_VALUES, LEAST_SAMPLE = 1 << 14, 256  # a spread need only be right to a tenth
SWAMPED = 14  # a column this many times narrower adds half a percent to a squared distance


def standard_factors(cloud: Cloud) -> Floats:
    """1 over each column's standard deviation, or 1 if it is constant. Collective.

    Sums are in fixed point, so they do not depend on the ranks or the order of the rows.
    """
    if not cloud.total:
        return np.ones(cloud.dims)
    lower, upper = cloud.bounds
    half = upper / 2 - lower / 2
    middle, half = lower + half, np.where(half > 0, half, 1)
    quantum, step = 2.0 ** (cloud.total.bit_length() - 60), PIECE_VALUES // cloud.dims

    def mean_power(offset: Floats | float, power: int) -> Floats:
        sums = np.zeros(cloud.dims, np.int64)
        for start in range(0, len(cloud.points), step):
            terms = ((cloud.points[start : start + step] - middle) / half - offset) ** power
            sums += np.rint(terms / quantum).astype(np.int64).sum(axis=0)
        return np.asarray(cloud.comm.sum(sums) * quantum / cloud.total)

    deviations = np.sqrt(mean_power(mean_power(0, 1), 2)) * half
    return np.asarray(1 / np.where(deviations > np.finfo(float).tiny, deviations, 1))


def warn_if_swamped(cloud: Cloud, space: Space, eps: float = np.inf) -> None:
    """If half the columns are too narrow to count, beside the widest and any given eps."""
    if cloud.scale is not None or space.metric not in NORMS or cloud.total < LEAST_SAMPLE // 8:
        return
    lower, upper = cloud.bounds
    halves = upper / 2 - lower / 2
    if halves.min() > min(halves.max() / SWAMPED * 4, eps):  # a quick way out, with room for tails
        return
    sample = cloud.sample(max(SAMPLE_VALUES // cloud.dims, LEAST_SAMPLE)).astype(np.float64)
    with np.errstate(over="ignore"):  # spreads leave out gaps, so distant clusters widen none
        spreads = np.array([bulk_of(np.unique(column)) for column in sample.T])
    swamped = (spreads > 0) & (spreads < min(spreads.max() / SWAMPED, 2 * eps))
    if swamped.any() and 2 * swamped.sum() >= np.count_nonzero(spreads):
        names = np.array(cloud.names or [f"column {axis}" for axis in range(cloud.dims)])
        wide = listing(names[spreads > spreads.max() / 2].tolist())
        cloud.log.warn(
            f"Distances are nearly all from {wide}, with over {SWAMPED} times the spread of "
            f"{listing(names[swamped].tolist())}. If the columns have different units, set "
            "scale: standard."
        )
