"""The shape of the cells, taken from the data so that the columns' units do not matter."""

import numpy as np

from mpi_cluster.base.arrays import Floats, Points
from mpi_cluster.methods.grid_gradient.edges import smooth_height
from mpi_cluster.points.extent import Extent
from mpi_cluster.points.grid import Grid

ROUNDS = 3  # of a pilot grid, each in the proportions that the last one found
PILOT_CELLS = 12_000  # about one for each point of the sample
PILOT_SIGMA = 1.0  # in cells: enough to smooth such sparse counts
NEARLY_EQUAL = 2.0  # cells whose sides differ by less may as well be cubes


def balanced_proportions(extent: Extent, sample: Points, cells: float) -> Floats:
    """Of a grid on which the density changes about as fast along each axis."""
    dims = sample.shape[1]
    pilot_cells = min(cells, PILOT_CELLS)

    def pilot(proportions: Floats) -> Floats:
        _, counts = Grid.over(extent, sample, pilot_cells, proportions).bin(sample)
        return smooth_height(counts, PILOT_SIGMA)

    # Start from equal numbers of cells or from cubes: whichever gathers the points more tightly.
    proportions = min(np.ones(dims), extent.lengths, key=lambda each: _spread(pilot(each)))
    for _ in range(ROUNDS):
        height = pilot(proportions)
        change = np.array([np.square(np.diff(height, axis=i)).sum() for i in range(dims)])
        if not change.any():
            break
        proportions = np.array(height.shape) * np.sqrt(np.where(change > 0, change, change.max()))
    return extent.lengths if nearly_cubes(extent.lengths / proportions) else proportions


def nearly_cubes(sides: Floats) -> bool:
    """Of the columns that vary."""
    sides = sides[sides > 0]
    return bool(sides.max(initial=0) < NEARLY_EQUAL * sides.min(initial=np.inf))


def _spread(height: Floats) -> float:
    """The share of the grid that the points fill, up to a factor that depends on their number."""
    return float(height.sum() ** 2 / height.size)
