"""Where the points are, leaving out far outliers and fill values but not small, distant clusters.

Each axis is judged alone, on the distinct values of a sample, so that a fill value counts once
however often it occurs. The axis's *bulk* is the length that those values cover without their
widest gaps. Values belong to the data where they lie densely by that measure, or near such a place.
"""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points
from mpi_cluster.errors import UserError
from mpi_cluster.points.cloud import Cloud

SAMPLE_ROWS = 16_384
SAMPLE_VALUES = 1 << 22  # fewer rows where there are very many columns
SLICES = 64  # equal shares of the values, of which the widest sixteenth is not bulk
LEAST_DENSITY = 0.01  # share of the values within one bulk's length
LEAST_PILE = 0.05  # share of the rows at which one repeated value is data, wherever it is
MARGIN = 0.5  # in bulks
LONGEST = 1e140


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


def extent_of(cloud: Cloud) -> Extent:
    """The same for any number of ranks. Collective; the cloud must have a point."""
    spans = _spans(cloud.sample(min(SAMPLE_ROWS, SAMPLE_VALUES // cloud.dims)))
    lower, upper = _tighten(cloud.points, spans, *cloud.bounds)
    gaps = [span.reshape(-1)[1:-1].reshape(-1, 2) for span in spans]
    return Extent(cloud.comm.min(lower), cloud.comm.max(upper), gaps)


def extent_of_points(points: Points) -> Extent:
    """`extent_of` for finite (rows, columns) that this process holds whole, such as a sample."""
    return extent_of(Cloud.of(np.ascontiguousarray(points)))


def _spans(sample: Points) -> list[Floats]:
    """For each axis, the ascending (start, stop) of the stretches that hold data."""
    axes = [np.unique(column.astype(np.float64), return_counts=True) for column in sample.T]
    with np.errstate(over="ignore"):
        bulks = [bulk_of(values) for values, _ in axes]
        widest = max(bulks)  # the only yardstick for an axis with one or two values
        return [_axis_spans(*axis, bulk or widest) for axis, bulk in zip(axes, bulks, strict=True)]


def bulk_of(values: Floats) -> float:
    """Of ascending, distinct values."""
    slices = min(SLICES, len(values) - 1)
    widths = np.diff(values[np.linspace(0, len(values) - 1, slices + 1).astype(int)])
    dropped = min(max(2, slices // 16), (slices + 1) // 2)
    return float(np.sort(widths)[: slices - dropped].sum())


def _axis_spans(values: Floats, counts: Array, bulk: float) -> Floats:
    run = max(2, min(5, len(values) // 8), len(values) // 1000)
    reach = bulk * min(1, run / len(values) / LEAST_DENSITY)
    dense = values[run - 1 :] - values[: len(values) - run + 1] <= reach
    belongs = counts >= LEAST_PILE * counts.sum()
    for offset in range(run):
        belongs[offset : offset + len(dense)] |= dense
    kept = values[belongs] if belongs.any() else values
    starts, stops = kept - MARGIN * bulk, kept + MARGIN * bulk
    apart = (starts[1:] > stops[:-1]) & (bulk > 0)
    return np.column_stack([starts[np.r_[True, apart]], stops[np.r_[apart, True]]])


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
