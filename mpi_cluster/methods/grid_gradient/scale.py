"""The scale of the grid: from the number of rows, or from the points' own neighbourhoods."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.methods.grid_gradient.cell_shape import nearly_cubes
from mpi_cluster.methods.grid_gradient.edges import Relief
from mpi_cluster.neighbours.neighbourhoods import SPECK_SHARE, Neighbourhoods
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extent import Extent
from mpi_cluster.points.space import EUCLIDEAN

MAX_CELLS = 16_000_000  # one rank holds the whole grid
CELL_BYTES = 40  # measured, at its peak
# From one clump to the next. Smoothing spreads each over 3 cells, and a valley must remain.
CELLS_PER_SPACING = 8
LEAST_CELLS_PER_SPACING = 4  # with fewer, there is none
MOST_CELLS_PER_POINT = 256  # so that a small input stays a small job
FEW_CLUMPS = 16  # so few are large enough for `balanced_proportions` to see their shape
SPIKY_SHARE = 0.02  # of the points. Chance and sharp borders put about 1% or less in spikes.


@dataclass(frozen=True)
class Scale:
    cells: float
    copies: float = 1  # the rows that stand for one observation
    least_points: float = math.inf  # observations that are enough for a cluster, however many more
    proportions: Floats | None = None  # of the cells along the axes
    fewest_cells: float = 0  # that still keep the clumps apart

    @classmethod
    def by_count(cls, points: float, extent: Extent) -> "Scale":
        # Past a million points the cells grow more slowly, so that binning stays the main cost.
        plane = 80 * min(math.sqrt(points), 10 * math.cbrt(points))
        cells = [1, 2 * math.sqrt(plane), plane, 2.75 * plane][np.count_nonzero(extent.lengths)]
        return cls(min(cells, MAX_CELLS - 1))

    @classmethod
    def by_structure(cls, cloud: Cloud, extent: Extent) -> "Scale":
        """Repeated rows count once, and the cells are fine enough for the gaps. Collective."""
        around, proportions = _finest_neighbourhoods(cloud, extent)
        scale = replace(cls.by_count(cloud.total / around.copies, extent), copies=around.copies)
        if (clumps := around.clumps) is None:
            return scale
        steps = proportions[extent.lengths > 0] / clumps.spacing
        most = min(MOST_CELLS_PER_POINT * around.distinct, MAX_CELLS - 1)
        wanted, fewest = (
            math.prod((cells * steps).tolist())
            for cells in (CELLS_PER_SPACING, LEAST_CELLS_PER_SPACING)
        )
        if fewest > most and clumps.share < 1 / 2:  # the largest grid would cost much for little
            return replace(scale, fewest_cells=fewest)
        return replace(
            scale,
            cells=max(scale.cells, min(wanted, most)),
            least_points=SPECK_SHARE * clumps.size,
            proportions=proportions if FEW_CLUMPS * clumps.size < around.distinct else None,
            fewest_cells=fewest,
        )


def is_spiky(relief: Relief) -> bool:
    """Whether many points are in cells that stand out from the smoothed counts.

    Repeated rows do that, and so do clusters of only a few cells.
    """
    counts, root = relief.counts, relief.height / 2
    # A quarter more, for the peak of a wide cluster; and 3 standard deviations and 1, for chance.
    spikes = counts > (1.25 * root + 3) * root + 1
    return bool(counts.sum(where=spikes) > SPIKY_SHARE * counts.sum())


def _finest_neighbourhoods(cloud: Cloud, extent: Extent) -> tuple[Neighbourhoods, Floats]:
    """In the columns' own units or in a cube, whichever shows smaller clumps; and its sides."""
    found = [(_around(cloud), extent.lengths)]
    if not nearly_cubes(extent.lengths):
        with np.errstate(over="ignore"):
            cube = (cloud.points - extent.lower) / np.where(extent.lengths > 0, extent.lengths, 1)
        cube = np.nan_to_num(cube, copy=False)
        found.append((_around(cloud.with_points(cube)), np.ones(cloud.dims)))
    sizes = [each.clumps.size if each.clumps else math.inf for each, _ in found]
    # The same clumps can measure up to twice as large.
    return found[-1] if 2 * sizes[-1] < sizes[0] else found[0]


def _around(cloud: Cloud) -> Neighbourhoods:
    return Neighbourhoods.of(Domain(replace(cloud, log=RunLog(), breakpoints=None), EUCLIDEAN))
