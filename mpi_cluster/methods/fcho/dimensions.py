"""Box-counts each leaf on the ranks that hold its points. Only cells and their counts travel."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.clusters.table import enclose
from mpi_cluster.kernels.fcho import boxcount
from mpi_cluster.kernels.points.zorder import box_codes
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud

MAX_AXES = 6
MAX_LEVELS = 10
CODE_BITS = 48
MAX_CELLS = 65_536  # of one leaf at one level, so that a huge leaf cannot flood one rank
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
    """Every leaf's D_q for all orders, and its shape, on every rank. Collective."""
    comm, sums = cloud.comm, ClusterSums(cloud, leaf_of_row, count)
    sizes, lower, upper = (_undealt(comm, each, count) for each in enclose(sums, periods))
    columns = _widest_columns(cloud, lower, upper)
    lower, upper, periods = (each.take(columns, axis=-1) for each in (lower, upper, periods))
    dims, levels = len(columns), min(MAX_LEVELS, CODE_BITS // len(columns))
    sketch_cells = int(np.clip(min(SKETCH_BUDGET // count, sizes.max()), *SKETCH_CELLS))

    codes = box_codes(
        cloud.points, leaf_of_row, columns, lower, upper, periods, levels, cloud.threads
    )
    useful = np.clip(sizes // boxcount.LEAST_POINTS_PER_CELL, sketch_cells, MAX_CELLS)
    codes, counts, depths = _count_cells(comm, codes, useful, dims, levels)
    mine = np.arange(comm.rank, count, comm.size)
    starts = _runs(codes, mine, dims * levels)
    measured = boxcount.measure_clusters(
        codes,
        counts,
        starts,
        sizes[mine],
        depths[mine],
        dims,
        levels,
        MAX_CELLS,
        sketch_cells,
        cloud.threads,
    )
    spectra, dimensions, places, counts, depths = (_undealt(comm, each, count) for each in measured)
    _warn_of_sparse_leaves(cloud, sizes, spectra)
    return spectra, Shapes(sizes, lower, upper, periods, dimensions, (places, counts, depths))


def _widest_columns(cloud: Cloud, lower: Floats, upper: Floats) -> Ints:
    if cloud.dims <= MAX_AXES:
        return np.arange(cloud.dims)
    widths = ((upper / 2 - lower / 2) / len(lower)).sum(axis=0)
    columns = np.sort(np.argsort(-widths, kind="stable")[:MAX_AXES])
    cloud.log.note(
        f"The hierarchy measures the {MAX_AXES} of {cloud.dims:,} columns in which the clusters "
        f"are widest: {', '.join(map(str, columns))} (counting from 0)."
    )
    return columns


def _count_cells(
    comm: Comm, codes: Array, useful: Ints, dims: int, levels: int
) -> tuple[Ints, Ints, Ints]:
    """From the points' codes to the sorted cells of the leaves dealt to this rank.

    Also gives each leaf's level. One at which any rank alone has more than the `useful` number of
    cells will not be used, so it is never sent.
    """
    codes.sort()
    leaves = np.arange(len(useful))
    starts = _runs(codes, leaves, dims * levels)
    occupied = boxcount.occupied_cells(codes, starts, dims, levels)
    depths = comm.min((occupied <= useful[:, None]).sum(axis=1) - 1)
    size = int(occupied[leaves, depths].sum())
    cells, counts = boxcount.count_cells(codes, starts, (levels - depths) * dims, size)
    if comm.size == 1:
        return cells, counts, depths
    route = Route(comm, (cells >> dims * levels) % comm.size)
    cells, counts = route.forward(cells), route.forward(counts)
    order = np.argsort(cells, kind="stable")  # merges the ranks' sorted runs
    return cells[order], counts[order], depths


def _runs(codes: Array, leaves: Ints, bits: int) -> Ints:
    """Where each leaf's codes start, and then where the last ones end."""
    return np.append(np.searchsorted(codes, (leaves << bits).astype(codes.dtype)), len(codes))


def _undealt(comm: Comm, dealt: Array, count: int) -> Array:
    """The whole table, on every rank."""
    if comm.size == 1:
        return dealt
    leaves = np.argsort(np.arange(count) % comm.size, kind="stable")
    return comm.concatenate(dealt)[np.argsort(leaves)]


def _warn_of_sparse_leaves(cloud: Cloud, sizes: Ints, spectra: Floats) -> None:
    # Only a leaf that was fitted at level 1 for want of a better one can be so full of cells.
    cells = 2 ** spectra[:, boxcount.ORDERS.index(0)]
    sparse = np.count_nonzero(cells * boxcount.LEAST_POINTS_PER_CELL > sizes)
    if sparse:
        cloud.log.warn(
            f"In the hierarchy, {sparse:,} of {len(sizes):,} clusters have too few points for so "
            "many columns: their dimensions come out too low. Use fewer columns."
        )
