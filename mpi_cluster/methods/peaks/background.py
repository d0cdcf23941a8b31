"""Whether a group of points has an even background, and at what level."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints
from mpi_cluster.kernels.base.labels import look_up
from mpi_cluster.methods.peaks.density import Density
from mpi_cluster.methods.peaks.histograms import Histograms, tally
from mpi_cluster.methods.peaks.summits import Summits

LEAST_DEPTH = 0.7  # in log density: a peak is at least twice as dense as its background
EVIDENCE = 1.65  # for a background: over that of touching Gaussians' tails, and under microscopy's
RISE = 0.6  # a cluster ends so far on the way up from the background to its top
MOST_RISE = 3  # in log density: a point that is 20 times as dense as the background is not of it
SPARSEST = 0.01  # of the points, or half a neighbourhood: their volumes are outliers' or guesses
# With no peak at all, it takes so many neighbourhoods, scattering at most so many times as much as
# chance has them, to call every point noise.
LEAST_EVEN, MOST_UNEVEN = 8, 2
RESOLVED = 4  # steps of rounding, in a background's radius
NORMAL_QUARTILES = 1.35  # standard deviations
VOLUME_BITS = 30  # which leaves room to add a histogram's bins


@dataclass(frozen=True)
class Background:
    summits: Summits
    levels: Floats  # by node: that of its group's background, or NaN if there is none

    @classmethod
    def of(cls, summits: Summits) -> "Background":
        """Heights have none. Collective."""
        terrain, tree = summits.terrain, summits.terrain.tree
        if not isinstance(terrain.relief, Density):
            return cls(summits, np.full(len(tree), np.nan))
        roots = tree.inherited(tree.birth == np.inf, tree.names, nearest=True)
        names = np.unique(roots)
        groups = np.searchsorted(names, roots)

        # A kind is a group, and in its last bit whether the point must climb.
        by_node = (2 * groups + (summits.numbers < 0)).astype(np.int32)
        by_point = look_up(tree.clusters, by_node, 0, terrain.domain.cloud.threads)
        kinds, levels, masses = tally(by_point, terrain.levels, terrain.index.local.weights)
        tops = np.rint(summits.tops[summits.held]).astype(np.int64)
        columns = np.zeros((len(levels) + len(tops), 3), np.int64)
        columns[: len(levels), 0], columns[: len(levels), 1] = masses, masses * (kinds & 1)
        columns[len(levels) :, 2] = 1
        owners = names[np.append(kinds >> 1, groups[summits.held])]
        histograms = Histograms(tree.comm, owners, np.append(levels, tops), columns)
        found = _plateaus(histograms, terrain.relief, terrain.unit, summits.tested)
        return cls(summits, histograms.answers(names, found, np.nan)[groups])

    @cached_property
    def is_found(self) -> bool:
        """In any group. Collective."""
        return self.summits.terrain.tree.comm.total(bool(np.isfinite(self.levels).any())) > 0

    def limits(self) -> Floats:
        """By node: the last level of a cluster with its top; -1 if that does not stand out."""
        depths = self.levels - self.summits.tops
        step = self.summits.terrain.relief.step
        lost, rise = depths * step <= LEAST_DEPTH, np.minimum(RISE * depths, MOST_RISE / step)
        return np.where(lost, -1, np.floor(self.levels - rise))

    def clear(self, levels: Array) -> Bools:
        """Whether each point, at such a level, is high enough that some cluster might take it."""
        terrain = self.summits.terrain
        last = np.nan_to_num(self.levels - RISE * LEAST_DEPTH / terrain.relief.step, nan=np.inf)
        return np.asarray(levels <= last[terrain.tree.clusters])


def _plateaus(groups: Histograms, density: Density, unit: float, tested: bool) -> Floats:
    """Each group's level of even background, or NaN. Its columns: all, climbers, peaks' tops.

    The candidate is the median level *by volume* of the points under the saddles. It is a plateau,
    and not the tails of the peaks, to the extent that it is crowded, deep and even. Where peaks
    were `tested` against chance and nothing stands out, all is background.
    """
    (every, climbers, peaks), levels, owners = groups.columns, groups.levels, groups.owners
    alone = groups.reduced(peaks) == 1  # with no saddle, any of its points may be background
    free = np.where(alone[owners], every, climbers)
    total = groups.reduced(free)
    kept = total - np.maximum(SPARSEST * total, unit * density.k / 2)
    counted = np.clip(kept[owners] - (groups.through(free) - free), 0, free)
    volumes = _volumes(groups, counted, density.step)
    lower, level, upper = (groups.quantile(volumes, share) for share in (0.25, 0.5, 0.75))

    depth = level - groups.quantile(peaks, 0.5)
    thirds = (level[owners] - levels) * 3 / np.maximum(depth, 1)[owners]  # of the way up
    low, middle = groups.reduced(free * (thirds <= 1)), (thirds > 1) & (thirds <= 2)
    crowding = low / (groups.reduced(every * middle) + unit)
    unevenness = (upper - lower) * density.step / (NORMAL_QUARTILES * density.scatter)
    dimension, neighbourhoods = density.ladder.dimension, kept / (unit * density.k)
    evidence = crowding * depth * density.step / max(dimension / 2, 1) / np.maximum(unevenness, 1)
    all_even = alone & tested & (unevenness < MOST_UNEVEN) & (neighbourhoods >= LEAST_EVEN)
    is_plateau = np.where(depth * density.step > LEAST_DEPTH, evidence > EVIDENCE, all_even)
    # Rounding makes a plateau of its own, at level 0 and at the next few distances.
    is_plateau &= level * density.step > dimension * math.log(RESOLVED)
    return np.where(is_plateau & (neighbourhoods >= 1), level, np.nan)


def _volumes(groups: Histograms, masses: Floats, step: float) -> Ints:
    """Each bin's mass over its density, in whole parts of its group's greatest."""
    levels, owners = groups.levels, groups.owners
    last = groups.reduced(np.where(masses > 0, levels, 0), np.maximum)
    volumes = masses * np.exp(np.minimum(levels - last[owners], 0) * step)
    most = groups.reduced(volumes, np.maximum)[owners]
    return np.asarray(np.ldexp(volumes / np.where(most > 0, most, 1), VOLUME_BITS), np.int64)
