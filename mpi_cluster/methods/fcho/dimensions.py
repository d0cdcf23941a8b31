"""Box-counts each leaf on the ranks that hold its points. Only cells and their counts travel."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, starts_of
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.clusters.table import enclose
from mpi_cluster.kernels.fcho import boxcount
from mpi_cluster.kernels.points.zorder import box_codes
from mpi_cluster.parallel.order import in_ranges, to_rank_0
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud

MAX_AXES = 6  # with more, even the first halving makes more cells than a small leaf can fill
MAX_LEVELS = 10  # halvings: `zorder` interleaves so many bits of an axis
CODE_BITS = 48  # of a cell's code; the leaf's number takes the other 15
MAX_CELLS = 65_536  # of one leaf at one level, so that a huge leaf cannot flood one rank
FEW_RANKS = 4  # with more, a leaf's cells are merged across the ranks before they meet on one
# Cells kept for measuring unions: in all, and the bounds for one leaf.
SKETCH_BUDGET = 1 << 18
SKETCH_CELLS = (1 << MAX_AXES, 1 << 14)


@dataclass(frozen=True)
class Shapes:
    """What the tree is grown from: a row for each leaf, on the measured axes."""

    sizes: Ints
    lower: Floats
    upper: Floats
    periods: Floats  # per axis
    dimensions: Floats  # D_-10, D_2 and D_10, as the tree measures them
    sketches: tuple[Array, Ints, Ints]  # cells' coordinates, their counts, and their level


def measure(cloud: Cloud, leaf_of_row: Array, count: int, periods: Floats) -> tuple[Floats, Shapes]:
    """Every leaf's D_q for all orders, and its shape. Rank 0 alone gets any. Collective."""
    comm, sums = cloud.comm, ClusterSums(cloud, leaf_of_row, count)
    sizes, lower, upper = enclose(sums, periods)
    columns = _widest_columns(sums, lower, upper)
    lower, upper, periods = (each.take(columns, axis=-1) for each in (lower, upper, periods))
    dims, levels = len(columns), min(MAX_LEVELS, CODE_BITS // len(columns))
    largest = comm.most(int(sizes.max(initial=0)))
    sketch_cells = int(np.clip(min(SKETCH_BUDGET // count, largest), *SKETCH_CELLS))

    boxes = sums.share(lower), sums.share(upper)
    codes = box_codes(cloud.points, sums.slots, columns, *boxes, periods, levels, cloud.threads)
    useful = np.clip(sizes // boxcount.LEAST_POINTS_PER_CELL, sketch_cells, MAX_CELLS)
    counter = _CellCounter(useful, dims, levels)
    codes, counts = counter.count(sums, codes)
    starts = _runs(codes, np.arange(comm.rank, count, comm.size), dims * levels)
    measured = boxcount.measure_clusters(
        codes,
        counts,
        starts,
        sizes,
        counter.depths,
        dims,
        levels,
        MAX_CELLS,
        sketch_cells,
        cloud.threads,
    )
    _warn_of_sparse_leaves(sums, sizes, measured[0])
    sizes, lower, upper, spectra, dimensions, places, counts, depths = _on_rank_0(
        sums, sizes, lower, upper, *measured
    )
    return spectra, Shapes(sizes, lower, upper, periods, dimensions, (places, counts, depths))


def _widest_columns(sums: ClusterSums, lower: Floats, upper: Floats) -> Ints:
    cloud = sums.cloud
    if cloud.dims <= MAX_AXES:
        return np.arange(cloud.dims)
    (widths,) = _on_rank_0(sums, (upper / 2 - lower / 2) / sums.count)
    columns = np.sort(np.argsort(-widths.sum(axis=0), kind="stable")[:MAX_AXES])
    columns = cloud.comm.broadcast(columns)
    cloud.log.note(
        f"The hierarchy measures the {MAX_AXES} of {cloud.dims:,} columns in which the clusters "
        f"are widest: {', '.join(map(str, columns))} (counting from 0)."
    )
    return columns


class _CellCounter:
    """A level with more than a leaf's `useful` number of cells is not used, so it is not sent."""

    def __init__(self, useful: Ints, dims: int, levels: int) -> None:
        self._useful, self._dims, self._levels, self._bits = useful, dims, levels, dims * levels
        self.depths = np.full(len(useful), levels)  # of the cells; dealt, as `useful` is

    def count(self, sums: ClusterSums, codes: Array) -> tuple[Ints, Ints]:
        """From the points' codes, by slot, to the sorted cells of this rank's dealt leaves."""
        comm, bits = sums.cloud.comm, self._bits
        codes.sort()
        cells, counts = self._coarsened(sums, codes, np.maximum)
        if comm.size == 1:
            return cells, counts
        if comm.size > FEW_RANKS:
            route = in_ranges(comm, cells)
            cells, counts = route.forward(cells), route.forward(counts)
            sums = ClusterSums(sums.cloud, cells >> bits, sums.count)
            codes = self._under(sums.slots, cells)
            order = np.argsort(codes)
            cells, joined = self._coarsened(sums, codes[order], np.add)
            counts = np.diff(starts_of(counts[order])[starts_of(joined)])
        route = Route(comm, (cells >> bits) % comm.size)
        cells, counts = route.forward(cells), route.forward(counts)
        order = np.argsort(cells, kind="stable")  # merges the ranks' sorted runs
        return cells[order], counts[order]

    def _coarsened(self, sums: ClusterSums, codes: Array, how: np.ufunc) -> tuple[Ints, Ints]:
        """The cells of sorted codes, and how many each stands for.

        `how` makes a lower bound of the ranks' numbers of cells: the most, or the sum where they
        hold ranges of codes, and so can share only the first.
        """
        dims, levels, slots = self._dims, self._levels, np.arange(sums.slot_count)
        starts = _runs(codes, slots, self._bits)
        occupied = boxcount.occupied_cells(codes, starts, dims, levels)
        further = np.maximum(occupied - 1, 0)
        further = sums.combine(further if how is np.add else further.astype(np.float64), how)
        self.depths = np.minimum(self.depths, (further < self._useful[:, None]).sum(axis=1) - 1)
        depths, comm = sums.share(self.depths), sums.cloud.comm
        size = int(occupied[slots, depths].sum())
        cells, counts = boxcount.count_cells(codes, starts, (levels - depths) * dims, size)
        if comm.size > 1:
            leaves = sums.share(np.arange(comm.rank, sums.count, comm.size))
            cells = self._under(leaves[cells >> self._bits], cells)
        return cells, counts

    def _under(self, owners: Array, cells: Ints) -> Ints:
        """The same cells, with other numbers above their bits."""
        return np.asarray(owners.astype(np.int64) << self._bits | cells & (1 << self._bits) - 1)


def _runs(codes: Array, leaves: Ints, bits: int) -> Ints:
    """Where each leaf's codes start, and then where the last ones end."""
    return np.append(np.searchsorted(codes, (leaves << bits).astype(codes.dtype)), len(codes))


def _on_rank_0(sums: ClusterSums, *dealt: Array) -> list[Array]:
    """The whole tables there, and no rows on the other ranks."""
    sliced = [sums.sliced(table) for table in dealt]
    route = to_rank_0(sums.cloud.comm, len(sliced[0]))
    return [route.forward(table) for table in sliced]


def _warn_of_sparse_leaves(sums: ClusterSums, sizes: Ints, spectra: Floats) -> None:
    # Only a leaf that was fitted at level 1 for want of a better one can be so full of cells.
    cells = 2 ** spectra[:, boxcount.ORDERS.index(0)]
    sparse = sums.cloud.comm.total(int((cells * boxcount.LEAST_POINTS_PER_CELL > sizes).sum()))
    if sparse:
        sums.cloud.log.warn(
            f"In the hierarchy, {sparse:,} of {sums.count:,} clusters have too few points for so "
            "many columns: their dimensions come out too low. Use fewer columns."
        )
