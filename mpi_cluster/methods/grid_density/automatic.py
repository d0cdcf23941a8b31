"""The grid and its limits, from a sample that every rank holds."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Points
from mpi_cluster.methods.grid_density.cells import link, most_cells, occupied
from mpi_cluster.neighbours.neighbourhoods import LEAST_CLUMP
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extent import SAMPLE_ROWS, Extent, extent_of
from mpi_cluster.points.grid import Axis
from mpi_cluster.points.rounding import rounding_step
from mpi_cluster.points.sampling import first_copies

FINER = 1.1  # from one trial grid to the next
WELL_DENSE, MOSTLY = 3, 0.75  # a finer grid keeps so much of the sample in cells so far over dense
MOST_WIDENING = 8  # a cell is then as wide as a Gaussian's core, so more would find no fainter one
MARGIN = 1.5  # in width, which is over twice in density
FRAGMENT_CELLS = 25  # a cluster with the points of so many barely dense cells is no fragment


@dataclass(frozen=True)
class GridBasis:
    """What every rank knows of the data, and needs to lay the same grid over it."""

    extent: Extent
    sample: Points
    steps: list[float]
    points: float  # the rows, with repeated ones counted once
    copies: float = 1

    @classmethod
    def of(cls, cloud: Cloud) -> "GridBasis":
        sample = cloud.sample(SAMPLE_ROWS)
        extent = extent_of(cloud, sample)
        steps = [rounding_step(column) for column in sample.T]
        firsts, repeats = np.unique(first_copies(sample), return_counts=True)
        # On a lattice copies are density, and a few repeated points are the clusters themselves.
        if np.median(repeats) < 2 or all(steps) or len(firsts) < 2 * LEAST_CLUMP:
            return cls(extent, sample, steps, cloud.total)
        return cls(extent, sample[firsts], steps, len(firsts), cloud.total / len(firsts))

    @property
    def dims(self) -> int:
        """The columns that vary, and at least 1."""
        return max(1, int(np.count_nonzero(self.extent.lengths)))

    def axes(self, cells: int) -> list[Axis]:
        sides = np.where(self.extent.lengths > 0, cells, 1).tolist()
        return [Axis.over(self.extent, i, sides[i], step) for i, step in enumerate(self.steps)]

    def fine_cells(self) -> tuple[int, int]:
        """Along an axis, for all the points and for the sample.

        The usual number, raised while most of the sample stays in cells far above dense.
        """
        most, count = most_cells(len(self.steps)), len(self.sample)
        usual, needed = _usual_cells(count, self.dims), WELL_DENSE * _least_dense(count)

        def too_fine(trial: int) -> bool:
            counts = occupied(self.sample, self.axes(round(usual * FINER**trial)))[2]
            return bool(counts[counts >= needed].sum() < MOSTLY * counts.sum())

        trials = range(1, 1 + int(math.log(min(most, count) / usual, FINER)))
        refinement = FINER ** bisect_left(trials, True, key=too_fine)
        cells = _usual_cells(self.points, self.dims) * refinement
        return min(most, round(cells)), round(usual * refinement)

    def widening(self, cells: int) -> int:
        """By how much the sample's `cells` can be widened, which finds fringes and faint clusters.

        A MARGIN more must neither join its clusters nor make the background dense.
        """
        count = len(self.sample)
        threshold = self.threshold(cells, count)
        labels, crowded = self._trial(cells, threshold)
        sizes = np.bincount(labels + 1)
        rows = np.flatnonzero((labels != NOISE) & (sizes >= fragment(count, threshold))[labels + 1])
        clusters, factor = len(np.unique(labels[rows])), 1
        # The same density in smaller cells, as near to those of all the points as a sample allows.
        lower = math.ceil(threshold * count / self.points)
        finer = min(cells * (threshold / lower) ** (1 / self.dims), most_cells(len(self.steps)))
        # Where clusters already fill the grid, one step closes the holes that chance leaves.
        while clusters and factor < (2 if crowded else MOST_WIDENING):
            wider, full = self._trial(max(int(finer / (2 * factor * MARGIN)), 1), lower)
            if (full and not crowded) or len(np.unique(wider[rows])) < clusters:
                break
            factor *= 2
        return factor

    def threshold(self, cells: int, points: float) -> int:
        """For so many of the points."""
        half_mean = points / math.prod(axis.cells for axis in self.axes(cells)) / 2
        return max(1, round(_least_dense(points)), round(half_mean))

    def _trial(self, cells: int, threshold: int) -> tuple[Array, bool]:
        """The sample's labels, and whether most of the grid is dense."""
        axes = self.axes(cells)
        slots, codes, counts = occupied(self.sample, axes)
        labels = link(Cloud.of(self.sample), codes, counts, threshold)[0]
        filled = np.count_nonzero(labels != NOISE) / math.prod(axis.cells for axis in axes)
        return np.append(labels, labels.dtype.type(NOISE))[slots], bool(filled > 1 / 2)


def fragment(points: float, threshold: int, rim: float = 1) -> float:
    """Smaller clusters are chance, or torn from a rim. Wider cells shrink it, to `rim`."""
    return min(math.isqrt(int(points)), FRAGMENT_CELLS * threshold * rim)


def _usual_cells(points: float, dims: int) -> float:
    """Cells grow both finer and fuller with more points: 4 points a cell at 10,000."""
    return float(max(2, (points / (4 * (points / 10_000) ** 0.4)) ** (1 / dims)))


def _least_dense(points: float) -> float:
    return float(3.6 * (points / 10_000) ** 0.3)
