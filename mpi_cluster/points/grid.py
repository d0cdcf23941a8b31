"""A dense grid of up to 3 axes over the data's extent."""

import math
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points
from mpi_cluster.kernels.points.binning import bin_points
from mpi_cluster.points.extent import Extent
from mpi_cluster.points.rounding import rounding_step

# With more steps of rounding than this in a cell, one step more or less does not show.
VISIBLE_STEPS = 64


@dataclass(frozen=True)
class Axis:
    lower: float  # values outside lower..upper, or inside a gap, are in no cell
    upper: float
    gaps: Floats  # (start, stop) of the stretches that are cut out
    origin: float  # where the first cell starts
    width: float
    cells: int

    @classmethod
    def over(cls, extent: Extent, index: int, cells: int, step: float) -> "Axis":
        """At most `cells` cells along one side of the extent. `step` is from `rounding_step`."""
        lower, upper = float(extent.lower[index]), float(extent.upper[index])
        origin, length = lower, float(extent.lengths[index])
        width = length / cells or 1.0
        if cells > 1 and step * VISIBLE_STEPS > width:
            # Cells that held unequal numbers of steps would stripe the density.
            origin = lower - step / 2
            width = step * math.ceil((length + step) / cells / step - 1e-6)
            cells = max(1, round((length + step) / width))
        return cls(lower, upper, extent.gaps[index], origin, width, cells)

    @property
    def end(self) -> float:
        """Where the last cell stops."""
        if self.lower == self.upper:
            return self.upper
        return self.origin + self.cells * self.width + float(np.diff(self.gaps).sum())


@dataclass(frozen=True)
class Grid:
    axes: list[Axis]

    @classmethod
    def over(cls, extent: Extent, sample: Points, cells: float, proportions: Floats) -> "Grid":
        """At most `cells` cells, with numbers per axis in the given proportions where possible."""
        sides = _sides(proportions * (extent.lengths > 0), cells)
        steps = [rounding_step(column) for column in sample.T]
        return cls([Axis.over(extent, i, sides[i], step) for i, step in enumerate(steps)])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.cells for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def cells_of(self, points: Points, threads: int) -> Array:
        """Each row's flat cell, or -1 for none."""
        return bin_points(points, self.axes, threads, False)[0]

    def bin(self, points: Points, threads: int = 1) -> tuple[Array, Ints]:
        """Those cells, and in the same pass each cell's number of rows."""
        cells, counts = bin_points(points, self.axes, threads, True)
        return cells, counts.reshape(self.shape)


def _sides(proportions: Floats, cells: float) -> list[int]:
    """Cells per axis. An axis too short for one whole cell leaves its share to the others."""
    sides = [1] * len(proportions)
    axes = sorted(np.flatnonzero(proportions), key=lambda axis: proportions[axis])
    for done, axis in enumerate(axes):
        ratios = [float(proportions[axis] / proportions[other]) for other in axes[done:]]
        side = (cells / math.prod(sides) * math.prod(ratios)) ** (1 / len(ratios))
        sides[axis] = max(1, int(side + 1e-6))
    return sides
