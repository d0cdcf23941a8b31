"""Sums, means, spreads, extremes and modes of any column over each cluster. All is collective.

All that ranks and threads add up is integers, so a result is the same to the last bit on any of
them. A term keeps twice the bits that one integer would leave it.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from mpi_cluster.base.arrays import (
    EXACT_INTEGERS,
    NOISE,
    Array,
    Bools,
    Floats,
    Ints,
    below_one,
    point_type,
)
from mpi_cluster.clusters.pair_counts import modes
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.clusters.table import ClusterTable, box_starts, boxes_of, move_into_box
from mpi_cluster.kernels.clusters.moments import sum_moments
from mpi_cluster.parallel.comm import Comm

EXTREMES = ("min", "max")
MOST_BITS = 50  # of a term: `sum_moments` rounds within a float's 52
LOW_BITS = 32  # of a long integer, whose two halves floats hold exactly


@dataclass(frozen=True)
class PeriodicAxes:
    """Which of a column's values are coordinates that wrap round."""

    axes: dict[int, int]  # from the place in the column to the axis
    periods: Floats  # by axis
    table: ClusterTable


def statistics_of(
    sums: ClusterSums,
    values: Array,
    absent: Bools,
    wanted: list[str],
    weights: Floats | None = None,
    circles: PeriodicAxes | None = None,
) -> dict[str, Array]:
    """This rank's slice of each wanted statistic of (rows, width) values, less `absent` rows.

    Weights, of which none is negative, bear on the mean and the standard deviation.
    """
    if sums.cloud.comm.total(bool(absent.any())):
        sums = sums.without(absent)
    plain, found = cache(lambda: _Moments(sums, values)), {}  # made only if one needs it
    if {"mean", "std"} & set(wanted):
        if weights is not None or circles:
            averaged = _Moments(sums, _unwrapped(sums, values, circles), weights)
        else:
            averaged = plain()
        found["mean"], found["std"] = averaged.mean_and_std()
        if circles:
            _wrap(sums, found["mean"], circles)
    if "sum" in wanted:
        found["sum"] = plain().total()
    for name in filter(wanted.__contains__, EXTREMES):  # in one order on every rank
        exact = values.dtype.kind != "f"
        found[name] = _whole_extreme(sums, values, name) if exact else plain().extreme(name)
    found = {name: sums.sliced(each) for name, each in found.items()}
    if "mode" in wanted:
        labels = np.append(sums.clusters, NOISE)[sums.slots]
        columns = [modes(sums.cloud, labels, sums.count, column) for column in values.T]
        table, filled = (np.column_stack(each) for each in zip(*columns, strict=True))
        found["mode"] = with_gaps(sums.cloud.comm, table, filled)
    return {name: found[name] for name in wanted}


def _whole_extreme(sums: ClusterSums, values: Array, name: str) -> Array:
    """Of dates or whole numbers, dealt. It is one too, unless some cluster has no number."""
    dates, least = values.dtype.kind == "M", name == "min"
    whole = np.iinfo(np.uint64 if values.dtype == np.uint64 else np.int64)
    how = np.minimum if least else np.maximum
    by_slot = np.full(
        (values.shape[1], sums.slot_count + 1), whole.max if least else whole.min, whole.dtype
    )
    for row, column in zip(by_slot, (values.view(np.int64) if dates else values).T, strict=True):
        how.at(row, sums.slots, column.astype(whole.dtype, copy=False))  # the last is for noise
    # Ranks combine floats: the high halves decide, and among equals the low ones.
    high, low = (
        np.array(it, np.float64, order="C") for it in np.divmod(by_slot.T[:-1], 1 << LOW_BITS)
    )
    best = sums.combine(high, how)
    low[high != sums.share(best)] = np.inf if least else -np.inf
    filled = sums.dealt(sums.sizes())[:, None] > 0
    high, low = np.where(filled, [best, sums.combine(low, how)], 0).astype(whole.dtype)
    exact = high << LOW_BITS | low
    return with_gaps(sums.cloud.comm, exact.view(values.dtype) if dates else exact, filled)


def with_gaps(comm: Comm, table: Array, filled: Bools) -> Array:
    """With NaN or NaT where it is not `filled`. Whole numbers stay whole if there is no gap."""
    if table.dtype.kind == "M":
        return np.where(filled, table, np.array("NaT", table.dtype))
    return np.where(filled, table, np.nan) if comm.total(not filled.all()) else table


class _Moments:
    """Its tables are dealt."""

    def __init__(self, sums: ClusterSums, values: Array, weights: Floats | None = None) -> None:
        self._sums, self._whole, self._weights = sums, values.dtype.kind != "f", weights
        self._values = np.ascontiguousarray(values, point_type(values.dtype))
        self._size, self._lower, self._upper = boxes_of(sums, self._values)
        self._filled = self._size[:, None] > 0
        # The box's nearest point to 0: no sum of one sign then cancels, and no offset costs bits.
        self._origin = np.where(self._filled, np.clip(0, self._lower, self._upper), 0)
        reach = np.maximum(self._upper - self._origin, self._origin - self._lower)
        self._scale = below_one(np.where(self._filled, reach, 0))

    def total(self) -> Array:
        """Whole numbers stay whole while they are exact."""
        total = self._moments[0] / self._scale + self._origin * self._size[:, None]
        bound = np.abs(np.where(self._filled, [self._lower, self._upper], 0)) * self._size[:, None]
        exact = self._whole and bound.max(initial=0) < EXACT_INTEGERS
        return np.asarray(total, np.float64 if self._sums.cloud.comm.total(not exact) else np.int64)

    def mean_and_std(self) -> tuple[Floats, Floats]:
        first, second, weight = self._moments
        with np.errstate(invalid="ignore"):  # NaN for a cluster with no value, or no weight
            weight = self._size[:, None] if self._weights is None else weight
            mean, square = first / weight, second / weight
        spread = np.sqrt(np.maximum(square - mean * mean, 0))
        mean = np.clip(self._origin + mean / self._scale, self._lower, self._upper)
        return mean, spread / self._scale

    def extreme(self, name: str) -> Floats:
        return np.where(self._filled, self._lower if name == "min" else self._upper, np.nan)

    @cached_property
    def _moments(self) -> Floats:
        """The sums of w u, w u^2 and w, for offsets u in units of 1 / scale."""
        sums, weights = self._sums, self._weights
        if weights is not None:
            heaviest = boxes_of(sums, weights[:, None])[2]
            weights = weights * _by_row(sums, below_one(heaviest.clip(0)))[:, 0]
        bits = min(62 - sums.cloud.total.bit_length(), MOST_BITS)  # so that no int64 overflows
        origin, scale = sums.share(self._origin), sums.share(self._scale)
        parts = sum_moments(
            self._values, sums.slots, origin, scale, weights, bits, sums.cloud.threads
        )
        totals: Ints = np.moveaxis(sums.combine(parts, np.add), 2, 0)
        return np.asarray(np.ldexp(totals[[0, 1, 4]] + np.ldexp(totals[[2, 3, 5]], -bits), -bits))


def _by_row(sums: ClusterSums, dealt: Array) -> Floats:
    """Each row's cluster's row of a table; zeros for noise."""
    by_slot = np.vstack([sums.share(dealt), np.zeros(dealt.shape[1])])
    return by_slot.take(sums.slots, axis=0)


def _unwrapped(sums: ClusterSums, values: Array, circles: PeriodicAxes | None) -> Array:
    """Each coordinate at its image within its cluster's box."""
    if not circles:
        return values
    values, table = values.astype(np.float64), circles.table
    middles = sums.dealt(table.lower / 2 + table.upper / 2)
    for place, axis in circles.axes.items():
        period, column = circles.periods[axis], values[:, place]
        with np.errstate(invalid="ignore"):  # rows of no cluster may hold anything
            column -= period * np.round((column - _by_row(sums, middles[:, [axis]])[:, 0]) / period)
    return values


def _wrap(sums: ClusterSums, means: Floats, circles: PeriodicAxes) -> None:
    places, axes = list(circles.axes), list(circles.axes.values())
    starts, wrapped = box_starts(sums.cloud, circles.periods)[axes], means[:, places]
    move_into_box([wrapped], starts, circles.periods[axes])
    means[:, places] = wrapped
