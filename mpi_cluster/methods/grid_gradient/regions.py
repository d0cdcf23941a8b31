"""The regions of even density that lie between the edges."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints
from mpi_cluster.kernels.grid_gradient.region_merging import merge_regions
from mpi_cluster.kernels.grid_gradient.watershed import basins
from mpi_cluster.methods.grid_gradient.edges import Relief

# The more cells, the more chances for a difference in density to be luck.
DEVIANCE_PER_LOG_CELL = 5.5
# With enough points any difference is significant, such as that made by half-filled border cells.
LEAST_RATIO = 1.25


@dataclass(frozen=True)
class Regions:
    """A partition of a grid's cells. Other arrays by cell are flat."""

    image: Array  # int32: each cell's region, numbered from 0
    counts: Floats  # by cell

    @property
    def of_cell(self) -> Array:
        return self.image.reshape(-1)

    @cached_property
    def cells(self) -> Ints:
        return np.bincount(self.of_cell)

    @cached_property
    def points(self) -> Floats:
        return self.total(self.counts)

    @cached_property
    def density(self) -> Floats:
        return self.points / self.cells

    def total(self, values: Array) -> Floats:
        """Each region's sum of a value by cell."""
        return np.asarray(np.bincount(self.of_cell, values))

    @cached_property
    def faces(self) -> tuple[Ints, Ints]:
        """The cells on the two sides of each face between regions."""
        firsts, seconds = [], []
        for axis in range(self.image.ndim):
            differs = np.zeros(self.image.shape, bool)
            along = self.image.swapaxes(0, axis)
            np.not_equal(along[:-1], along[1:], out=differs.swapaxes(0, axis)[:-1])
            firsts.append(np.flatnonzero(differs))
            seconds.append(firsts[-1] + math.prod(differs.shape[axis + 1 :]))
        return np.concatenate(firsts), np.concatenate(seconds)

    @cached_property
    def borders(self) -> tuple[Ints, Ints]:
        """`faces`, with each face both ways."""
        return np.concatenate(self.faces), np.concatenate(self.faces[::-1])


def regions_between(relief: Relief, edges: Bools) -> Regions:
    """Edges have gaps, so start from the steepness's basins, and merge those that are alike."""
    counts = relief.counts.reshape(-1)
    small = Regions(basins(relief.steepness, np.full(counts.size, -1, np.int32)), counts)
    limit = min(DEVIANCE_PER_LOG_CELL * math.log(counts.size), counts.sum() / 4)
    merged = merge_regions(small.image, small.points, small.cells, edges, limit, LEAST_RATIO)
    numbers = np.unique(merged, return_inverse=True)[1].astype(np.int32)
    return Regions(numbers.take(small.image), counts)
