"""What each region is: background, litter, a slope, a speck, or else the plateau of a cluster."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mpi_cluster.base.arrays import Bools, Floats, Ints
from mpi_cluster.methods.grid_gradient.edges import Relief
from mpi_cluster.methods.grid_gradient.regions import Regions

CONTRAST = 2.0  # a cluster is over this many times as dense as the background
FEW = 0.2  # the share of the points around it that a region of noise stays under
SOFTNESS = 1.4  # a border is a step if it is this many times as steep as the region below it
SPARSE = 2.0  # points in a cell
SHARPNESS = 0.65  # the share of a true step's rise that a sparse region's step must have
UNEVEN = 2.0  # a plateau has about 1, and a sparse one up to 1.5
LITTER_WIDTH = 4.0  # in sigmas


@dataclass(frozen=True)
class Kinds:
    """Flags by region."""

    noise_ceiling: float  # the highest density of background
    background: Bools
    noise: Bools  # background and litter
    plateau: Bools

    @classmethod
    def of(cls, regions: Regions, relief: Relief, least: float) -> "Kinds":
        ceiling = CONTRAST * _lowered_to_gaps(regions, _background_density(regions), least)
        background, speck = regions.density <= ceiling, regions.points < least
        low, high = _uphill(regions, speck)
        excess = _excess_rise(regions, relief, low, high)
        step = np.bincount(regions.of_cell[low], excess, len(speck))
        noise = background | ((step > 0) & _like_litter(regions, relief, low, high))
        # It leads up with no step, like a terrace of a Gaussian blob, or is far from flat itself.
        slope = (step < 0) | _uneven(regions, relief)
        return cls(ceiling, background, noise, ~(noise | slope | speck))


def _background_density(regions: Regions) -> float:
    """The density of the noise: that of the grid's outermost cells.

    Where those are only a thin, empty margin round a wide and sparse region, it is that region's.
    """
    image, density = regions.image, regions.density
    rim = [image.take([0, -1], axis).reshape(-1) for axis in range(image.ndim)]
    outer = np.quantile(density[np.concatenate(rim)], 0.25, method="lower")
    widest = regions.cells.argmax()
    sparse = regions.points[widest] < FEW * regions.points.sum()
    margin = regions.cells[density < density[widest]].sum() < FEW * regions.cells[widest]
    return float(max(outer, density[widest]) if sparse and margin else outer)


def _lowered_to_gaps(regions: Regions, background: float, least: float) -> float:
    """`background`, unless that has many of the points, and far emptier regions part them.

    Noise would fill such gaps too. So those points are clusters that reach the grid's border.
    """
    points, void = regions.points, CONTRAST * regions.density < background
    if (
        not void.any()
        or points[regions.density <= CONTRAST * background].sum() < FEW * points.sum()
    ):
        return background
    parts = ndimage.label(~void.take(regions.image))[0].reshape(-1)
    parted = np.count_nonzero(np.bincount(parts, regions.counts)[1:] >= least) > 1
    return float(points[void].sum() / regions.cells[void].sum()) if parted else background


def _uphill(regions: Regions, speck: Bools) -> tuple[Ints, Ints]:
    """The cells on the two sides of each face that leads to a denser region, unless to a spike."""
    low, high = regions.borders
    below, above = regions.of_cell[low], regions.of_cell[high]
    rises = regions.density[below] < regions.density[above]
    spike = speck & (np.bincount(below[rises], minlength=len(speck)) == 0)
    faces = np.flatnonzero(rises & ~spike[above])
    return low[faces], high[faces]


def _excess_rise(regions: Regions, relief: Relief, low: Ints, high: Ints) -> Floats:
    """By how much the height rises more across each face than it would on a slope."""
    height, below, above = relief.height.reshape(-1), regions.of_cell[low], regions.of_cell[high]
    steepness = regions.total(regions.counts * relief.steepness.reshape(-1))
    usual = SOFTNESS * (steepness / np.maximum(regions.points, 1))[below]
    # Among sparse cells, chance makes any border steep. There, ask for much of a true step's rise.
    level = 2 * np.sqrt(regions.density)
    sharp = (level[above] - level[below]) / (relief.sigma * math.sqrt(2 * math.pi))
    least = np.where(regions.density[below] < SPARSE, np.maximum(usual, SHARPNESS * sharp), usual)
    return np.asarray(np.abs(height[high] - height[low]) - least)


def _uneven(regions: Regions, relief: Relief) -> Bools:
    """Which regions are much higher at their points than at their cells, on average."""
    height = relief.height.reshape(-1)
    at_points, at_cells = regions.total(regions.counts * height), regions.total(height)
    return np.asarray(at_points > UNEVEN * regions.density * at_cells)


def _like_litter(regions: Regions, relief: Relief, low: Ints, high: Ints) -> Bools:
    """Which regions have few points beside the denser ones that they touch, and a telling shape.

    That is either as narrow as the smoothing, like a chain between two clusters, or wider than all
    of those regions, like noise that stops short of the grid's border.
    """
    region, count = regions.of_cell, len(regions.cells)
    below, above = np.divmod(np.unique(region[low].astype(np.int64) * count + region[high]), count)
    slight = regions.points < FEW * np.bincount(below, regions.points[above], count)
    wide = regions.cells > np.bincount(below, regions.cells[above], count)
    perimeter = np.bincount(region[regions.borders[0]], minlength=count)
    narrow = 2 * regions.cells < LITTER_WIDTH * relief.sigma * perimeter
    return np.asarray(slight & (narrow | wide))
