"""Groups and times as further axes of an embedded cloud, so that trees and cuts know of them too.

A group's axis is an ordinary one, with its values farther apart than any two points. Within a
group it adds exactly 0 to a distance. The distance routine compares a time's axis with the window
alone. Every scale is a power of two, so nothing is rounded.
"""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import EXACT_INTEGERS, Array, Ints, Points
from mpi_cluster.base.durations import NANOSECONDS, nanoseconds
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.points.extra_axes import common_step, widened
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

LONGEST = 1e100  # products of three lengths within this stay in range
FLOAT32_INTEGERS, FLOAT32_LONGEST = 2**24, 1e30
NEAREST = math.sqrt(2)  # the power of two under this many times a value is the nearest to it
DAY = NANOSECONDS["d"]
INT64 = np.iinfo(np.int64)


def with_groups(
    cloud: Cloud, space: Space, groups: Ints | None, slack: float = 1
) -> tuple[Cloud, Space]:
    """Distances between groups are infinite, even when multiplied or divided by `slack`."""
    if groups is None or (count := _range_of(cloud, groups)[1] + 1) == 1:
        return cloud, space
    span = _span(cloud, space)
    if span * slack > LONGEST:
        raise UserError(
            f"The points span {span:.3g}, and with groups up to {LONGEST:g} is possible. "
            "Remove fill values, or change the unit."
        )
    apart = 2 * slack * max(span, 1 / LONGEST) if span else 1.0
    spacing = _power_of_two_under(4 * slack * apart)
    narrow = count <= FLOAT32_INTEGERS and 1 / FLOAT32_LONGEST < spacing < FLOAT32_LONGEST / count
    dtype = cloud.points.dtype if narrow else np.float64
    points = widened(cloud.points, dtype, np.ascontiguousarray(groups), spacing, cloud.threads)
    space = replace(space, apart=apart * apart if space.norm == 0 else apart)
    return _extended(cloud, space, points)


def with_time(
    cloud: Cloud, space: Space, time_eps: float | str | None, reach: float
) -> tuple[Cloud, Space]:
    """The time comes last, in a unit that makes the window about as long as `reach`."""
    if cloud.times is None or time_eps is None:
        return cloud, space
    times, window = _in_own_unit(cloud, time_eps)
    first, last = _range_of(cloud, times)
    reach = min(max(reach, 1 / LONGEST), LONGEST)
    if times.dtype.kind == "f":
        if not max(-first, last, 1 / LONGEST) / LONGEST < window < LONGEST:
            raise UserError(f"time_eps {window:g} is out of all proportion to the times.")
        scale = _power_of_two_under(NEAREST * reach / window)
        points = widened(cloud.points, np.float64, times, scale, cloud.threads)
        return _extended(cloud, replace(space, window=(window * scale,)), points)

    # Counted in their own steps, most times fit float64. Other times need an axis for the rest.
    steps = np.array([common_step(times, first, cloud.threads)], np.uint64)
    step = math.gcd(*cloud.comm.concatenate(steps).tolist()) or 1
    span = (last - first) // step
    grain = 1 << (2 * span // EXACT_INTEGERS).bit_length()
    grains, rest = divmod(min(window // step, span), grain)
    scale = _power_of_two_under(NEAREST * reach / (grains * grain + rest + grain))
    low_bits = grain.bit_length() - 1
    points = widened(cloud.points, np.float64, times, scale, cloud.threads, first, step, low_bits)
    # Half a step more takes in no other point, and spares the float32 filter the ties.
    parts = (grains * grain, rest + 0.5) if low_bits else (grains + 0.5,)
    space = replace(space, window=tuple(each * scale for each in parts), grain=(grain - 1) * scale)
    return _extended(cloud, space, points)


def time_slices(cloud: Cloud, time_eps: float | str | None) -> Ints | None:
    """As groups: slices of time that are as long as a point's window, both ways."""
    if cloud.times is None or time_eps is None:
        return None
    times, window = _in_own_unit(cloud, time_eps)
    halves = times / 2 - _range_of(cloud, times)[0] / 2
    with np.errstate(over="ignore"):
        return np.asarray(np.minimum(halves / (window or 0.5), EXACT_INTEGERS).astype(np.int64))


def measured_layout(layout: dict[str, Array], measured: int) -> dict[str, Array]:
    """A domain's layout along only the first axes, which are the ones that users know."""
    if not layout:
        return layout
    cuts = layout["breakpoints"]
    boxes = {name: layout[name][:, :measured] for name in ("block_lower", "block_upper")}
    return layout | boxes | {"breakpoints": cuts[cuts[:, 0] < measured]}


def duration_in_own_unit(times: Array, duration: float | str, key: str) -> float | Fraction:
    """For dates, in nanoseconds."""
    if times.dtype.kind == "M":
        return nanoseconds(duration)
    if isinstance(duration, str):
        raise UserError(
            f"{key} is {duration}, but the times are plain numbers, whose unit is not known. "
            f"Give {key} as a number in their unit."
        )
    return duration


def _in_own_unit(cloud: Cloud, time_eps: float | str) -> tuple[Array, float]:
    """Times as numbers, and the window in their unit: a whole number if they are. Collective."""
    assert cloud.times is not None
    times = np.ascontiguousarray(cloud.times)
    window = duration_in_own_unit(times, time_eps, "time_eps")
    if times.dtype.kind == "f":
        return times, float(window)
    if times.dtype.kind == "M" and window < DAY:
        _require_clocks(cloud, times.view(np.int64), time_eps)
    return times.view(np.int64), math.floor(window)


def _require_clocks(cloud: Cloud, times: Ints, time_eps: float | str) -> None:
    """Among bare days, a short window would take in the whole of each."""
    if not cloud.comm.total(bool((times[:1] % DAY).any() or (times % DAY).any())):
        raise UserError(
            f"The times are days with no time of day, which is too coarse for time_eps {time_eps}. "
            "Add the column that has it, as in time: [day, clock]. To keep days apart, make them "
            "the groups instead."
        )


def _span(cloud: Cloud, space: Space) -> float:
    """At least the greatest distance between two points, in any norm."""
    if space.metric == "cosine":
        return 2.0
    lower, upper = cloud.bounds
    with np.errstate(over="ignore"):
        return float((upper - lower)[: space.measured(cloud.dims)].sum())


def _range_of(cloud: Cloud, values: Array) -> tuple[Any, Any]:
    top = np.inf if values.dtype.kind == "f" else INT64.max
    least, most = np.array([values.min(initial=top)]), np.array([values.max(initial=-top)])
    return cloud.comm.min(least).item(), cloud.comm.max(most).item()


def _extended(cloud: Cloud, space: Space, points: Points) -> tuple[Cloud, Space]:
    added = points.shape[1] - cloud.dims
    periods = space.periods and (*space.periods, *[math.inf] * added)
    return replace(cloud, points=points), replace(space, periods=periods, extra=space.extra + added)


def _power_of_two_under(value: float) -> float:
    return math.ldexp(0.5, math.frexp(value)[1])
