"""Where to cut space into blocks, one or more for each rank.

As in the parallel DBSCAN paper, the points are projected on the axes and cut at breakpoints. Here a
group of ranks is halved again and again, each time at the bin edge of a projection that leaves the
busier half the least work, halo included. That edge lies in a valley of the histogram where one is
near. Labels never depend on the cuts.

Each group holds a sample of its own region, the same amount on each rank, and sums its histograms.
It then hands each half its points. So a rank's work follows only the depth of the tree.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from math import prod

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.domain.routing import CUT, cut_box, histogram_costs, owners
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud

BINS = 256  # of equal count, so that outliers and duplicates cannot starve them
MOST_AXES = 6  # tried for each cut: those of widest spread
MAX_BLOCKS = 65_536
SAMPLE_PER_RANK = 2048  # by chance, a block's work is then 2% from the mean
FEW_RANKS = 8  # so many share their sample and go on alone, which saves their calls
LEAST_SAMPLE = 1 << 15
MOST_VALUES = 1 << 21  # in a rank's part of the sample, whatever its width
NARROWNESS = 1 / 64  # the most work added for cutting a narrow axis: slabs have long boundaries
COST_UNITS = 256  # in a cost of 1: whole numbers sum alike on every rank
# An edge lies so far across the gap between two values of the sample. Half way would often be
# another value of a column of whole numbers, and put all of its points on the boundary.
ACROSS_GAP = 0.4472

SPLIT = np.dtype([("axis", "i4"), ("sides", "i4", 2), ("value", "f8")])  # a CUT's first fields


@dataclass(frozen=True)
class Partition:
    cuts: Array  # a binary tree of routing.CUT, root first; empty for one block
    lower: Floats  # (blocks, columns)
    upper: Floats
    ranks: Array  # of each block

    @classmethod
    def of(cls, splits: Array, blocks: int, bounds: tuple[Floats, Floats]) -> "Partition":
        """With a rank for each block."""
        cuts = np.zeros(len(splits), CUT)
        cuts[["axis", "sides", "value"]] = splits
        return cls(cuts, *cut_box(cuts, blocks, *bounds), np.arange(blocks, dtype=np.int32))

    def interior(self, rank: int, reach: float, periods: Floats) -> tuple[Array, Floats]:
        """The cut axes, and open bounds within which `reach` stays in a block of `rank`."""
        axes, block = np.flatnonzero(np.bincount(self.cuts["axis"])), (self.ranks == rank).argmax()
        with np.errstate(over="ignore", invalid="ignore"):
            reach, periods = reach * (1 + 1e-9), periods * (1 - 1e-9)
            low = np.maximum(self.lower[block] + reach, self.upper[-1] - (periods - reach))
            high = np.minimum(self.upper[block] - reach, self.lower[0] + (periods - reach))
        return axes, np.array([low, high])

    def layout(self) -> dict[str, Array]:
        breakpoints = np.column_stack([self.cuts["axis"], self.cuts["value"]])
        # As complex numbers, pairs sort many times faster than as rows.
        pairs = np.sort(breakpoints.view(np.complex128).ravel())
        distinct = np.delete(pairs, np.flatnonzero(pairs[1:] == pairs[:-1]))
        return {
            "breakpoints": distinct.view(np.float64).reshape(-1, 2),
            "block_lower": self.lower,
            "block_upper": self.upper,
            "block_rank": self.ranks,
        }


def choose_partition(
    cloud: Cloud, reach: float, costs_of: Callable[[Points], Floats] | None
) -> Partition:
    """The user's breakpoints, or else those that balance the costs of a sample. Collective.

    `costs_of` gets this rank's part of the sample.
    """
    comm = cloud.comm
    size = min(max(SAMPLE_PER_RANK, LEAST_SAMPLE // comm.size), MOST_VALUES // cloud.dims)
    points = cloud.points.take(cloud.sample_rows(size * comm.size), axis=0)
    costs = np.rint(COST_UNITS * (np.ones(len(points)) if costs_of is None else costs_of(points)))
    if cloud.breakpoints:
        return given_partition(cloud, points, costs)
    return automatic_partition(cloud, np.column_stack([points, costs.astype(points.dtype)]), reach)


def automatic_partition(cloud: Cloud, sample: Points, reach: float) -> Partition:
    """One block for each rank. The sample's last column is its cost.

    A cut has the number of the first rank above it. The root is also number 0.
    """
    comm, mine = cloud.comm, np.zeros((), SPLIT)
    if comm.size > FEW_RANKS:  # each rank's part is to be like the whole, however the rows lie
        turns = comm.before(len(sample)) + np.arange(len(sample))
        sample = Route(comm, turns % comm.size).forward(sample)
    group, first, last = comm, 0, comm.size
    with ExitStack() as groups:
        while last - first > 1:
            if 1 < group.size <= FEW_RANKS:
                sample, group = group.concatenate(sample), Comm()
            middle = (first + last) // 2
            axis, value = _best_cut(group, sample, reach, (middle - first) / (last - first))
            if comm.rank == middle or (comm.rank == 0 and last == comm.size):
                mine[()] = axis, (_node(first, middle), _node(middle, last)), value
            upper = comm.rank >= middle
            first, last = (middle, last) if upper else (first, middle)
            sample = _own_side(group, sample, (sample[:, axis] >= np.float64(value)) == upper)
            group = groups.enter_context(group.split(int(upper)))
    return Partition.of(comm.stack(mine), comm.size, cloud.bounds)


def _node(first: int, last: int) -> int:
    return (first + last) // 2 if last - first > 1 else ~first


def _own_side(group: Comm, sample: Points, staying: Array) -> Points:
    """Spread the other points evenly over the other half of the ranks, from and to only a few."""
    if group.size == 1:
        return sample.compress(staying, axis=0)
    halves = range(group.size // 2), range(group.size // 2, group.size)
    own, other = halves if group.rank in halves[0] else halves[::-1]
    places = own.index(group.rank) * len(sample) + np.arange(len(sample))
    ranks = other.start + places * len(other) // max(len(own) * len(sample), 1)
    return Route(group, np.where(staying, group.rank, ranks)).forward(sample)


def _best_cut(group: Comm, sample: Points, reach: float, share: float) -> tuple[int, float]:
    """The axis and value that best leave `share` of the group's work below the cut."""
    points = sample[:, :-1]
    table = np.zeros((min(points.shape[1], MOST_AXES), BINS + 2))  # each axis, then its edges
    if group.rank == 0 and len(points):
        table[:, 0] = axes = widest_axes(points, MOST_AXES)
        table[:, 1:] = [_edges(points[:, axis]) for axis in axes]
    group.fill(table)
    axes, edges = table[:, 0].astype(int).tolist(), table[:, 1:].copy()
    work = group.sum(histogram_costs(sample, axes, edges))
    owned = work.cumsum(axis=1)  # below each edge; the last edge stands for all
    whole = owned[0, -1]
    with np.errstate(over="ignore"):
        reached = [
            np.interp([at - reach, at + reach], at, below, 0, whole)
            for at, below in zip(edges, owned, strict=True)
        ]
    short, far = np.nan_to_num(np.swapaxes(reached, 0, 1), nan=whole / 2)
    # Half weight for halo points, which are indexed and linked but not counted.
    below, above = np.maximum(far, owned) + owned, 2 * whole - owned - np.minimum(short, owned)
    busier = np.maximum(below / share, above / (1 - share))[:, :-1]
    widths = edges[:, -BINS // 10] / 2 - edges[:, BINS // 10] / 2
    busier *= 1 + NARROWNESS * (1 - widths[:, None] / (widths.max() or 1))
    place, edge = divmod(int(busier.argmin()), BINS)
    return axes[place], float(edges[place, edge])


def _edges(values: Array) -> Floats:
    """Ascending: one in the gap below each bin's first value, and then the greatest value."""
    values = np.sort(values).astype(np.float64)
    firsts = values[np.arange(BINS) * len(values) // BINS]
    before = values[np.maximum(np.searchsorted(values, firsts) - 1, 0)]
    edges = np.clip(before * (1 - ACROSS_GAP) + firsts * ACROSS_GAP, before, firsts)
    return np.append(np.where(edges > before, edges, firsts), values[-1])


def widest_axes(sample: Points, most: int) -> list[int]:
    if sample.shape[1] <= most:
        return list(range(sample.shape[1]))
    low, high = np.quantile(sample[:: -(-len(sample) // 256)], [0.1, 0.9], axis=0)
    return sorted(np.argsort(low - high, kind="stable")[:most].tolist())


def given_partition(cloud: Cloud, sample: Points, costs: Array) -> Partition:
    """The grid of the user's breakpoints, its blocks dealt to the ranks in runs of equal cost."""
    given = cloud.breakpoints or {}
    check_breakpoints(given, cloud.dims)
    scale = np.ones(cloud.dims) if cloud.scale is None else cloud.scale
    grid = {axis: np.unique(values) * scale[axis] for axis, values in given.items()}

    splits: list[object] = []
    numbers = count()  # of the blocks, from low to high

    def divide(inside: dict[int, Floats]) -> int:
        axis = max(inside, key=lambda axis: len(inside[axis]), default=None)
        if axis is None or not len(values := inside[axis]):
            return ~next(numbers)
        node, middle = len(splits), len(values) // 2
        splits.append(None)
        sides = [divide(inside | {axis: half}) for half in (values[:middle], values[middle + 1 :])]
        splits[node] = axis, sides, values[middle]
        return node

    divide(grid)
    comm, blocks = cloud.comm, Partition.of(np.array(splits, SPLIT), next(numbers), cloud.bounds)
    if len(blocks.ranks) <= comm.size:
        return blocks
    work = np.bincount(owners(sample, blocks.cuts, blocks.ranks, 1), costs, len(blocks.ranks))
    work = comm.sum(work.astype(np.int64))
    ranks = (np.cumsum(work) - work / 2) / max(work.sum(), 1) * comm.size
    return replace(blocks, ranks=np.minimum(ranks, comm.size - 1).astype(np.int32))


def check_breakpoints(given: dict[int, list[float]], dims: int) -> None:
    for axis in given:
        if not 0 <= axis < dims:
            raise UserError(f"parallel.breakpoints cuts axis {axis}; the axes are 0 to {dims - 1}.")
    blocks = prod(len(set(values)) + 1 for values in given.values())
    if blocks > MAX_BLOCKS:
        raise UserError(
            f"parallel.breakpoints makes {blocks:,} blocks; the limit is {MAX_BLOCKS:,}. "
            "Give fewer, or leave the key out."
        )
