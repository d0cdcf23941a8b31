"""Where the points are, leaving out far outliers and fill values but not small, distant clusters.

Each axis is judged alone, on the distinct values of a sample, so that a fill value counts once
however often it occurs. The axis's *bulk* is the length that those values cover without their
widest gaps. Values belong to the data where they lie densely by that measure, or near such a place.
A cluster too small for the sample to show is found among the values that this leaves out.
"""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Points
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.points.strays import rows_within
from mpi_cluster.points.cloud import Cloud

SAMPLE_ROWS = 16_384  # a cluster of a thousandth of the points then has LEAST_STRAYS in it
SAMPLE_VALUES = 1 << 22  # fewer rows where there are very many columns
SLICES = 64  # equal shares of the values, of which the widest sixteenth is not bulk
LEAST_DENSITY = 0.01  # share of the values within one bulk's length
LEAST_REPEATED = 0.05  # share of the rows at which one repeated value is data, wherever it is
MARGIN = 0.5  # in bulks
LEAST_STRAYS = 16  # distinct values: fewer are outliers, however they lie
STRETCH = 4  # left-out values that need more times the room of the rest are scattered outliers
LONGEST = 1e140  # squares of such lengths, and their sums, stay well within float64


@dataclass(frozen=True)
class Extent:
    """A box whose faces touch points. Without far outliers, it is the bounding box."""

    lower: Floats
    upper: Floats
    gaps: list[Floats]  # per axis, (start, stop) of each long stretch with at most strays in it

    @property
    def lengths(self) -> Floats:
        """The box's sides, less the gaps."""
        with np.errstate(over="ignore", invalid="ignore"):
            skipped = np.array([np.diff(gaps).sum() for gaps in self.gaps])
            return np.asarray(np.maximum(self.upper - self.lower - skipped, 0))

    def check_scale(self) -> None:
        """Refuse data whose squared distances would overflow or vanish."""
        longest = self.lengths.max()
        if longest and not 1 / LONGEST < longest < LONGEST:
            raise UserError(
                f"The points span {longest:.3g}, and from {1 / LONGEST:g} to {LONGEST:g} is "
                "possible. Change their unit, for example with input.scale."
            )


def extent_of(cloud: Cloud, sample: Points | None = None) -> Extent:
    """The same for any number of ranks. Collective; the cloud must have a point."""
    spans = _spans(_sample(cloud) if sample is None else sample)
    if (strays := _strays(cloud, spans)) is not None:
        with np.errstate(over="ignore", invalid="ignore"):
            spans = [_with_small_clusters(*each) for each in zip(spans, strays.T, strict=True)]
    lower, upper = _tighten(cloud.points, spans, *cloud.bounds)
    gaps = [span.reshape(-1)[1:-1].reshape(-1, 2) for span in spans]
    return Extent(*cloud.comm.extremes(lower, upper), gaps)


def extent_of_points(points: Points) -> Extent:
    """`extent_of` for finite (rows, columns) that this process holds whole, such as a sample."""
    return extent_of(Cloud.of(np.ascontiguousarray(points)))


def _sample(cloud: Cloud) -> Points:
    return cloud.sample(min(SAMPLE_ROWS, SAMPLE_VALUES // cloud.dims))


def _spans(sample: Points) -> list[Floats]:
    """For each axis, the ascending (start, stop) of the stretches that hold data."""
    axes = [np.unique(column.astype(np.float64), return_counts=True) for column in sample.T]
    with np.errstate(over="ignore"):
        bulks = [bulk_of(values) for values, _ in axes]
        widest = max(bulks)  # the only yardstick for an axis with one or two values
        return [
            _axis_spans(values, counts >= LEAST_REPEATED * len(sample), bulk or widest)
            for (values, counts), bulk in zip(axes, bulks, strict=True)
        ]


def bulk_of(values: Floats) -> float:
    """Of ascending, distinct values."""
    slices = min(SLICES, len(values) - 1)
    widths = np.diff(values[np.linspace(0, len(values) - 1, slices + 1).astype(int)])
    dropped = min(max(2, slices // 16), (slices + 1) // 2)
    return float(np.sort(widths)[: slices - dropped].sum())


def _axis_spans(values: Floats, repeated: Bools, bulk: float) -> Floats:
    run = max(2, min(5, len(values) // 8), len(values) // 1000)
    reach = bulk * min(1, run / len(values) / LEAST_DENSITY)
    dense = values[run - 1 :] - values[: len(values) - run + 1] <= reach
    belongs = repeated.copy()
    for offset in range(run):
        belongs[offset : offset + len(dense)] |= dense
    kept = values[belongs] if belongs.any() else values
    if not bulk:
        return np.array([[kept[0], kept[-1]]])
    return _united(kept - MARGIN * bulk, kept + MARGIN * bulk)


def _united(starts: Floats, stops: Floats) -> Floats:
    """Stretches joined where they overlap. Starts and stops are each in ascending order."""
    apart = starts[1:] > stops[:-1]
    return np.column_stack([starts[np.r_[True, apart]], stops[np.r_[apart, True]]])


def _strays(cloud: Cloud, spans: list[Floats]) -> Points | None:
    """A sample of the points outside the spans; None if there is no room for any. Collective."""
    stretches = np.concatenate([np.r_[-np.inf, span.ravel(), np.inf] for span in spans])
    stretches = stretches.reshape(-1, 2)
    axes = np.repeat(np.arange(cloud.dims), [len(span) + 1 for span in spans])
    lower, upper = cloud.bounds
    reached = (stretches[:, 1] > lower[axes]) & (stretches[:, 0] < upper[axes])
    if not reached.any():
        return None
    rows = rows_within(cloud.points, axes[reached], stretches[reached], cloud.threads)
    return _sample(cloud.part(rows))


def _with_small_clusters(spans: Floats, strays: Array) -> Floats:
    """`spans`, and those of the values outside them, if these lie close together."""
    values = np.unique(strays.astype(np.float64))
    values = values[np.searchsorted(spans.ravel(), values) % 2 == 0]
    if len(values) < LEAST_STRAYS:
        return spans
    theirs = _axis_spans(values, np.zeros(len(values), bool), bulk_of(values))
    close = np.diff(theirs).sum() <= STRETCH * np.diff(spans).sum()
    return _united(*np.sort(np.vstack([spans, theirs]), axis=0).T) if close else spans


def _tighten(
    points: Points, spans: list[Floats], lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """The bounds of the values between each axis's first and last span."""
    lower, upper = lower.copy(), upper.copy()
    for axis, span in enumerate(spans):
        column, start, stop = points[:, axis], span[0, 0], span[-1, 1]
        if lower[axis] < start:
            lower[axis] = column.min(where=column >= start, initial=np.inf)
        if upper[axis] > stop:
            upper[axis] = column.max(where=column <= stop, initial=-np.inf)
    return lower, upper
