"""`min_duration`: each row weighs the time until its group's next row. All is collective."""

from dataclasses import replace

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.order import in_ranges
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extra_axes import duration_in_own_unit

ENOUGH = 16  # the weight of min_duration: a power of two, and about the rows that it takes


def weighted_by_time(cloud: Cloud, min_duration: float | str, time_eps: float | str) -> Cloud:
    """Of equal times, the later row is the next. A group's last row weighs nothing."""
    assert cloud.times is not None
    least = float(duration_in_own_unit(cloud.times, min_duration, "min_duration"))
    longest = float(duration_in_own_unit(cloud.times, time_eps, "time_eps"))
    times = cloud.times.view(np.int64) if cloud.times.dtype.kind == "M" else cloud.times
    groups = np.zeros(len(times), np.int64) if cloud.groups is None else cloud.groups
    if cloud.comm.size == 1:
        waits = _waits(cloud.comm, groups, times)
    else:
        route = in_ranges(cloud.comm, _coarse_keys(cloud.comm, groups, times))
        waits = route.back(_waits(cloud.comm, route.forward(groups), route.forward(times)))
    # Rounded up, so that three thirds of min_duration are enough.
    shares = np.minimum(waits, min(longest, least)) / least * ENOUGH
    return replace(cloud, weights=np.nextafter(shares, 2 * shares))


def _coarse_keys(comm: Comm, groups: Ints, times: Array) -> Ints:
    """They never fall as the group, and then the time, rises."""
    halves, bits = times / 2, 61 - comm.most(groups.max(initial=0)).bit_length()
    first, last = comm.extremes(halves.min(initial=np.inf), halves.max(initial=-np.inf))
    within = np.ldexp((halves - first) / (last - first or 1), bits).astype(np.int64)
    return np.asarray(groups << bits + 1 | within)


def _waits(comm: Comm, groups: Ints, times: Array) -> Floats:
    """Each rank's rows come before the next rank's."""
    steps, waits = np.diff(groups), np.empty(len(groups))
    ordered = (steps >= 0).all() and ((times[1:] >= times[:-1]) | (steps > 0)).all()
    order = slice(None) if ordered else np.lexsort((times, groups))
    groups, times = groups[order], times[order]
    after = comm.before(len(groups[:1])) + 1  # among the first rows of the ranks that have any
    next_groups = np.append(groups[1:], np.append(comm.concatenate(groups[:1]), [-1, -1])[after])
    next_times = np.append(times[1:], np.pad(comm.concatenate(times[:1]), (0, 2))[after])
    if times.dtype.kind != "f":  # a wait may pass 63 bits
        times, next_times = times.view(np.uint64), next_times.view(np.uint64)
    waits[order] = np.where(next_groups == groups, next_times - times, 0)
    return waits
