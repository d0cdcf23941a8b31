"""From regions to clusters of cells: each plateau takes the slopes and fringes below it."""

import math

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Bools, Floats
from mpi_cluster.kernels.grid_gradient.watershed import basins, join_hills
from mpi_cluster.methods.grid_gradient.edges import Relief
from mpi_cluster.methods.grid_gradient.region_kinds import Kinds
from mpi_cluster.methods.grid_gradient.regions import Regions
from mpi_cluster.neighbours.neighbourhoods import LEAST_CLUMP

SIGNIFICANT = 3.0  # standard deviations of the height
FRINGE_SIGNIFICANT = 4.0  # and of one cell's count
PEAK_CAP = 1.2  # times the height of the region's mean density
FACE_BONUS = 0.7  # log likelihood for each face shared with a region
VALLEY_RATIO = 0.72  # to the lower peak's height: about half its density
ISLAND_RATIO = 0.5  # the same round a small cluster: a quarter of its density


def label_cells(regions: Regions, relief: Relief, least_points: float) -> Array:
    """Each cell's cluster, or NOISE. Clusters are numbered from the largest down."""
    kinds = Kinds.of(regions, relief, least_points)
    inside = ~kinds.noise.take(regions.of_cell)
    raised, crowded = _fringes(relief, kinds.background.take(regions.of_cell))
    hill = _hills(regions, relief, kinds.plateau, inside, raised)
    labels = np.where(inside | crowded, hill, NOISE)
    labels[_specks(labels, relief, least_points).take(labels + 1)] = NOISE
    _settle_borders(labels, regions, kinds.noise_ceiling)
    return _by_size(labels, regions.counts)


def _specks(labels: Array, relief: Relief, least_points: float) -> Bools:
    """By label + 1: the small clusters, unless deep valleys part them from all larger ones."""
    height, slots = relief.height.reshape(-1), labels + 1
    clusters = Regions(slots.reshape(relief.height.shape), relief.counts.reshape(-1))
    sizes = clusters.points
    specks, doubtful = sizes < LEAST_CLUMP, (sizes >= LEAST_CLUMP) & (sizes < least_points)
    if not doubtful[1:].any():
        return sizes < least_points
    own, other = clusters.borders
    faces = (slots[other] > 0) & (sizes[slots[other]] > sizes[slots[own]])
    peaks, passes = np.zeros((2, len(sizes)))
    np.maximum.at(peaks, slots, height)
    np.maximum.at(passes, slots[own[faces]], np.minimum(height[own], height[other])[faces])
    return np.asarray(specks | (doubtful & (passes > ISLAND_RATIO * peaks)))


def _fringes(relief: Relief, background: Bools) -> tuple[Bools, Bools]:
    """The background's cells that stand out once smoothed, and of those, also before.

    A small blob's edge runs where it is steepest, which leaves its tail in the background.
    """
    height = relief.height.reshape(-1)
    usual = float(np.median(height[background])) if background.any() else 0.0
    raised = background & (height > usual + SIGNIFICANT * relief.height_noise)
    density = (usual / 2) ** 2
    crowded = relief.counts.reshape(-1) > density + FRINGE_SIGNIFICANT * math.sqrt(density)
    return raised, raised & crowded


def _hills(regions: Regions, relief: Relief, plateau: Bools, inside: Bools, raised: Bools) -> Array:
    """Give the cells inside or raised to the plateaus above them; part hills at deep valleys."""
    height = relief.height.reshape(-1)
    fields = np.where(plateau, np.arange(len(plateau), dtype=np.int32), -1).take(regions.of_cell)
    depth = np.where(inside | raised, -height, 1).reshape(relief.height.shape)
    fields[~(inside | raised)] = len(plateau)
    hills = Regions(basins(depth, fields), regions.counts)
    seeds, peaks = np.full(len(hills.cells), -1, np.int32), np.zeros(len(hills.cells))
    np.maximum.at(seeds, hills.of_cell, fields)
    # Smoothing lifts a region's cells beside a denser one, and that makes no peak.
    caps = PEAK_CAP * 2 * np.sqrt(regions.density)
    np.maximum.at(peaks, hills.of_cell, np.minimum(height, caps.take(regions.of_cell)))
    pairs, saddles = _saddles(hills, height, inside)
    valleys = np.maximum(saddles / VALLEY_RATIO, saddles + SIGNIFICANT * relief.height_noise)
    return join_hills(seeds, peaks, pairs, valleys).take(hills.of_cell)


def _saddles(hills: Regions, height: Floats, inside: Bools) -> tuple[Array, Floats]:
    """The pair of hills at each face between two, and the face's height, highest first."""
    first, second = hills.faces
    passable = np.flatnonzero(inside[first] & inside[second])
    first, second = first[passable], second[passable]
    saddles = np.minimum(height[first], height[second])
    steps = np.iinfo(np.uint16).max * (1 - saddles / height.max())
    order = np.argsort(steps.astype(np.uint16), kind="stable")  # a radix sort
    return hills.of_cell[np.column_stack([first[order], second[order]])], saddles[order]


def _settle_borders(labels: Array, regions: Regions, noise_ceiling: float) -> None:
    """A cell joins a denser region beside it, if its count and neighbours make that likelier."""
    cell, other = regions.borders
    unlike = np.bincount(cell)[cell]
    pairs = cell * len(regions.cells) + regions.of_cell[other]
    _, firsts, shared = np.unique(pairs, return_index=True, return_counts=True)
    cell, other, alike = cell[firsts], other[firsts], 2 * regions.image.ndim - unlike[firsts]
    home, away = regions.density[regions.of_cell[cell]], regions.density[regions.of_cell[other]]
    home = np.where(labels[cell] == NOISE, np.minimum(home, noise_ceiling), home)
    with np.errstate(divide="ignore", invalid="ignore"):
        gain = regions.counts[cell] * np.log(away / home) - (away - home)
    gain += FACE_BONUS * (shared - alike)
    moves = np.flatnonzero((gain > 0) & (away > home) & (labels[other] != NOISE))
    moves = moves[np.argsort(-gain[moves], kind="stable")]
    moves = moves[np.unique(cell[moves], return_index=True)[1]]
    labels[cell[moves]] = labels[other[moves]]


def _by_size(labels: Array, counts: Array) -> Array:
    sizes = np.bincount(labels + 1, counts)
    used = 1 + np.flatnonzero(sizes[1:])
    numbers = np.full(len(sizes), NOISE, np.int32)
    numbers[used[np.argsort(-sizes[used], kind="stable")]] = np.arange(len(used))
    return np.asarray(numbers.take(labels + 1))
