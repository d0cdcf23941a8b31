"""DBSCAN's passes for many columns: on float32 panels, packed anew for what each pass needs."""

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Bools, Points
from mpi_cluster.domain.halo import Block
from mpi_cluster.kernels.dbscan import panel_passes
from mpi_cluster.points.float32_copy import Float32Copy
from mpi_cluster.points.space import Space


class PanelLinker:
    """A `Linker`. Its arrays are by row of the block."""

    def __init__(self, block: Block, space: Space, limit: float, min_samples: int) -> None:
        self._block, self._threads = block, block.cloud.threads
        self._reach = space.norm, limit
        self._copy = Float32Copy(block.take_points(), space, limit, self._threads)
        self._own = self._copy.in_order(0, block.owned)
        halo = self._copy.in_order(block.owned, block.owned + block.halo)
        self._order = np.concatenate([self._own, halo])

    def count(self, limit: float, least: int) -> Bools:
        order, own, weights = self._order, self._own, self._block.weights
        ordered = np.ones(len(order), np.int64) if weights is None else weights[order]
        panels = self._copy.panels(order)
        sums = panel_passes.weigh(panels, *self._reach, ordered, least, len(own), self._threads)
        self._core = np.empty(len(order), np.bool_)
        self._core[own] = sums >= least
        self._fringe = own[(sums < least) & ((sums > 1) | (weights is not None))]
        return self._core.take(self._block.shared)

    def link(self, halo_cores: Bools) -> tuple[Array, Array, Array]:
        self._core[self._block.owned :] = halo_cores
        cores = self._order[self._core[self._order]]
        self._components = np.full(len(self._order), -1, np.int32)
        first_rows = np.empty(0, np.int32)
        if len(cores):
            self._cores = self._copy.panels(cores)
            roots = panel_passes.link(self._cores, *self._reach, self._threads)
            is_root = roots == np.arange(len(cores))
            self._components[cores] = (np.cumsum(is_root) - 1)[roots]
            first_rows = cores[is_root]
            np.minimum.at(first_rows, self._components[cores], cores)
        return (
            first_rows,
            self._components[self._block.shared],
            self._components[self._block.owned :],
        )

    def attach(self, numbers: Array) -> tuple[Array, Bools]:
        labels = np.append(numbers, np.int32(NOISE))[self._components]
        if len(numbers) and len(self._fringe):
            fringe, cores = self._copy.panels(self._fringe), self._cores
            labels[self._fringe] = panel_passes.lowest_within(
                fringe, cores, *self._reach, labels[cores.rows], self._threads
            )
        return labels, self._core


def lowest_within(
    points: Points, labels: Array, queries: Points, space: Space, limit: float, threads: int
) -> Array:
    """For each query, the lowest of the points' int32 labels in reach, or NOISE."""
    copy = Float32Copy(np.concatenate([points, queries]), space, limit, threads)
    known = copy.panels(copy.in_order(0, len(points)))
    asked = copy.panels(copy.in_order(len(points), len(points) + len(queries)))
    lowest = np.empty(len(queries), np.int32)
    lowest[asked.rows - len(points)] = panel_passes.lowest_within(
        asked, known, space.norm, limit, labels[known.rows], threads
    )
    return lowest
