"""Points in the order of their cells, with all that the kernels need to measure them."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, starts_of
from mpi_cluster.kernels.wide.float32_space import PANEL_POINTS, TILE_POINTS
from mpi_cluster.points.vectors import Vectors


@dataclass(frozen=True)
class Tiles:
    """A tile is a run of positions in one cell. The terms are those of pyx/wide/bounds.pxd."""

    vectors: Vectors
    centres: Floats  # in the coordinates of the residuals
    # By position:
    rows: Array  # of the vectors
    residuals: Array
    lengths: Array
    slacks: Array
    # By tile:
    starts: Array
    cells: Array
    margins: Array  # for each centre

    def __len__(self) -> int:
        return len(self.rows)

    def by_row(self, column: Array) -> Array:
        ordered = np.empty_like(column)
        ordered[self.rows] = column
        return ordered

    def greatest(self, column: Array) -> Array:
        """For each tile, of a value by position."""
        return np.maximum.reduceat(column, self.starts[:-1])


def cut_into_tiles(sizes: Array) -> tuple[Array, Array]:
    """The starts and the cells of the tiles, for cells of these sizes. They hold whole panels."""
    counts, panels = -(-sizes // TILE_POINTS), -(-sizes // PANEL_POINTS)
    cells = np.repeat(np.arange(len(sizes), dtype=np.int32), counts)
    places = np.arange(len(cells)) - starts_of(counts)[cells]
    starts = starts_of(sizes)[cells] + places * panels[cells] // counts[cells] * PANEL_POINTS
    return np.append(starts, sizes.sum()).astype(np.int32), cells
