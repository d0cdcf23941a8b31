"""Where to cut space into blocks, one or more for each rank.

As in the parallel DBSCAN paper, the points are projected on the axes and cut at breakpoints. Here a
group of ranks is halved again and again, each time at the bin edge of a projection that leaves the
busier half the least work, halo included. That edge lies in a valley of the histogram where one is
near. Labels never depend on the cuts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import TypeAlias, TypeVar

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.domain.routing import CUT, owners
from mpi_cluster.points.cloud import Cloud

BINS = 1024  # of equal count, so that outliers and duplicates cannot starve them
MOST_AXES = 6  # tried for each cut: those of widest spread
MAX_BLOCKS = 65_536
SAMPLE_PER_RANK = 2048
SAMPLE_RANGE = (1 << 15, 1 << 20)
MOST_VALUES = 1 << 24  # in the sample, whatever its width

Region = TypeVar("Region")
Splitter: TypeAlias = Callable[[Region], tuple[int, float, Region, Region] | None]


@dataclass(frozen=True)
class Partition:
    cuts: Array  # a binary tree of routing.CUT, root first; empty for one block
    lower: Floats  # (blocks, columns)
    upper: Floats
    ranks: Array  # of each block

    def layout(self) -> dict[str, Array]:
        breakpoints = np.column_stack([self.cuts["axis"], self.cuts["value"]])
        return {
            "breakpoints": np.unique(breakpoints, axis=0) if len(breakpoints) > 1 else breakpoints,
            "block_lower": self.lower,
            "block_upper": self.upper,
            "block_rank": self.ranks,
        }


def choose_partition(
    cloud: Cloud, reach: float, costs_of: Callable[[Points], Floats] | None
) -> Partition:
    """The user's breakpoints, or else those that balance the costs of a sample. Collective."""
    size = min(max(SAMPLE_PER_RANK * cloud.comm.size, SAMPLE_RANGE[0]), SAMPLE_RANGE[1])
    sample = cloud.sample(min(size, MOST_VALUES // cloud.dims))
    costs = np.ones(len(sample)) if costs_of is None else costs_of(sample)
    if cloud.breakpoints:
        return given_partition(cloud, sample, costs)
    return automatic_partition(cloud, sample, costs, reach)


def automatic_partition(cloud: Cloud, sample: Points, costs: Floats, reach: float) -> Partition:
    """One block for each rank. A rank works out only the cuts above its own block."""
    comm = cloud.comm
    mine = {}
    first, last = 0, comm.size
    while last - first > 1:
        middle = (first + last) // 2
        axis, value = best_cut(sample, costs, reach, (middle - first) / (last - first))
        if comm.rank == first:
            mine[first, last] = axis, value
        kept = np.flatnonzero((sample[:, axis] >= np.float64(value)) == (comm.rank >= middle))
        sample, costs = sample.take(kept, axis=0), costs[kept]
        first, last = (middle, last) if comm.rank >= middle else (first, middle)
    chosen = {group: cut for cuts in comm.allgather(mine) for group, cut in cuts.items()}

    def split(group: tuple[int, int]) -> tuple[int, float, tuple[int, int], tuple[int, int]] | None:
        middle = sum(group) // 2
        return (*chosen[group], (group[0], middle), (middle, group[1])) if group in chosen else None

    return _grow(cloud.bounds, (0, comm.size), split)


def best_cut(sample: Points, costs: Floats, reach: float, share: float) -> tuple[int, float]:
    """The axis and value that best leave `share` of the work below the cut."""
    if not len(sample):
        return 0, 0.0
    best = (np.inf, 0, 0.0)
    for axis in widest_axes(sample, MOST_AXES):
        order = np.argsort(sample[:, axis])
        projection = sample[order, axis].astype(np.float64)
        work_below = np.concatenate([[0], np.cumsum(costs[order])])
        at = np.arange(0, len(order), -(-len(order) // BINS))
        edges = projection[np.maximum(at - 1, 0)] / 2 + projection[at] / 2
        with np.errstate(over="ignore"):
            below = work_below[np.searchsorted(projection, edges + reach, side="right")]
            above = work_below[-1] - work_below[np.searchsorted(projection, edges - reach)]
        owned = work_below[np.searchsorted(projection, edges)]
        # Half weight for halo points, which are indexed and linked but not counted.
        busier = np.maximum((owned + below) / share, (work_below[-1] - owned + above) / (1 - share))
        best = min(best, (busier.min(), axis, float(edges[busier.argmin()])))
    return best[1:]


def widest_axes(sample: Points, most: int) -> list[int]:
    if sample.shape[1] <= most:
        return list(range(sample.shape[1]))
    low, high = np.quantile(sample[:: -(-len(sample) // 256)], [0.1, 0.9], axis=0)
    return sorted(np.argsort(low - high, kind="stable")[:most].tolist())


def given_partition(cloud: Cloud, sample: Points, costs: Floats) -> Partition:
    """The grid of the user's breakpoints, its blocks dealt to the ranks in runs of equal cost."""
    given = cloud.breakpoints or {}
    check_breakpoints(given, cloud.dims)
    scale = np.ones(cloud.dims) if cloud.scale is None else cloud.scale
    grid = {axis: np.unique(values) * scale[axis] for axis, values in given.items()}

    def split(
        inside: dict[int, Floats],
    ) -> tuple[int, float, dict[int, Floats], dict[int, Floats]] | None:
        axis = max(inside, key=lambda axis: len(inside[axis]), default=None)
        if axis is None or not len(values := inside[axis]):
            return None
        middle = len(values) // 2
        below, above = inside | {axis: values[:middle]}, inside | {axis: values[middle + 1 :]}
        return axis, values[middle], below, above

    blocks = _grow(cloud.bounds, grid, split)
    if len(blocks.ranks) <= cloud.comm.size:
        return blocks
    work = np.bincount(owners(sample, blocks.cuts, blocks.ranks, 1), costs, len(blocks.ranks))
    ranks = (np.cumsum(work) - work / 2) / work.sum() * cloud.comm.size
    ranks = np.minimum(ranks, cloud.comm.size - 1).astype(np.int32)
    return Partition(blocks.cuts, blocks.lower, blocks.upper, ranks)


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


def _grow(bounds: tuple[Floats, Floats], whole: Region, split: Splitter[Region]) -> Partition:
    """Cut a box until `split` gives None. Blocks, and their ranks, count from low to high."""
    cuts: list[object] = []
    boxes: list[tuple[Floats, Floats]] = []

    def divide(region: Region, lower: Floats, upper: Floats) -> int:
        if (found := split(region)) is None:
            boxes.append((lower, upper))
            return ~(len(boxes) - 1)
        axis, value, below, above = found
        node, top, bottom = len(cuts), upper.copy(), lower.copy()
        top[axis] = bottom[axis] = min(max(value, lower[axis]), upper[axis])
        cuts.append(None)
        sides = divide(below, lower, top), divide(above, bottom, upper)
        cuts[node] = axis, sides, value, lower[axis], upper[axis]
        return node

    divide(whole, *bounds)
    lower, upper = np.array(boxes).transpose(1, 0, 2)
    return Partition(np.array(cuts, CUT), lower, upper, np.arange(len(boxes), dtype=np.int32))
