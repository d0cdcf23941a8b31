"""Where each cluster ends: at the background, or else where its points are strays."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints
from mpi_cluster.domain.merge import least_of_each
from mpi_cluster.kernels.hdbscan.tree_passes import flagged_above
from mpi_cluster.methods.peaks.climbing import Ascent
from mpi_cluster.methods.peaks.density import Density
from mpi_cluster.methods.peaks.histograms import Histograms, tally
from mpi_cluster.methods.peaks.summits import Summits
from mpi_cluster.methods.peaks.terrain import LEVEL_BITS
from mpi_cluster.parallel.route import fetch

FENCE = 3  # interquartile ranges: Tukey's "far out"
CLEAR = 0.7  # in log density: a peak is at least twice as dense as its background
EVIDENCE = 1.65  # for a background: the tails of touching Gaussians reach about 1.4
RISE = 0.6  # a cluster ends so far on the way up from the background to its top
SPARSEST = 0.01  # of the points, or half a neighbourhood: their volumes are outliers' or guesses
NORMAL_QUARTILES = 1.35  # standard deviations
VOLUME_BITS = 30
BOTTOM = 1 << LEVEL_BITS  # under every level


@dataclass(frozen=True)
class Limits:
    """Arrays are by place in the ascent's peaks, in levels; `members` is by position."""

    tops: Floats  # where membership is full
    limits: Floats  # the last level that is in the cluster; -1 if the peak is all background
    backgrounds: Floats  # of the peak's group; NaN where it has none
    members: Bools

    @classmethod
    def of(cls, summits: Summits, ascent: Ascent, tested: bool) -> "Limits":
        """If the peaks were `tested` against chance, even data is all background. Collective."""
        terrain, tree = summits.terrain, summits.terrain.tree
        comm, peaks, places, levels = tree.comm, ascent.peaks, ascent.places, terrain.levels

        def of_peaks(by_node: Array) -> Array:
            return fetch(comm, summits.starts, peaks, by_node[summits.held])

        if not isinstance(terrain.relief, Density):
            depths = np.zeros(len(peaks) + 1, levels.dtype)
            np.maximum.at(depths, places, levels)
            lowest = BOTTOM - least_of_each(comm, peaks, BOTTOM - depths[:-1].astype(np.int64))
            tops, none = of_peaks(terrain.summits), np.full(len(peaks), np.nan)
            return cls(tops, lowest.astype(np.float64), none, places < len(peaks))

        names, bins, masses = tally(
            2 * places + ascent.climbed, levels, terrain.index.local.weights
        )
        owners, climbed, bins, masses = (
            each[names < 2 * len(peaks)] for each in (names >> 1, names & 1, bins, masses)
        )
        by_peak = Histograms(comm, peaks[owners], bins, masses[:, None])
        lower, upper = (by_peak.quantile(by_peak.columns[0], share) for share in (0.25, 0.75))
        # A few points, or a lattice's, can lie closer in level than chance would have them.
        spread = np.maximum(upper - lower, terrain.relief.scatter / terrain.relief.step)
        fences = by_peak.answers(peaks, upper + FENCE * spread, -1)

        tops, group_of = of_peaks(summits.tops), _groups(summits)
        groups, own_tops = of_peaks(group_of), np.rint(summits.tops[summits.held]).astype(np.int64)
        columns = np.zeros((len(bins) + len(own_tops), 3), np.int64)
        columns[: len(bins), 0], columns[: len(bins), 1] = masses, masses * climbed
        columns[len(bins) :, 2] = 1
        names = np.append(groups[owners], group_of[summits.held])
        by_group = Histograms(comm, names, np.append(bins, own_tops), columns)
        found = _backgrounds(by_group, terrain.relief, terrain.unit, tested)
        backgrounds = by_group.answers(groups, found, np.nan)

        depths, has_one = backgrounds - tops, ~np.isnan(backgrounds)
        cuts = np.where(depths * terrain.relief.step > CLEAR, backgrounds - RISE * depths, -1)
        limits = np.floor(np.where(has_one, cuts, fences))
        members = levels <= np.append(limits, -1).astype(np.int32)[places]
        if has_one.any():  # a bump in the background is no denser than its saddle
            saddles = np.append(terrain.saddles, np.int32(0))[summits.bumps][tree.clusters]
            members &= saddles <= np.append(np.where(has_one, limits, BOTTOM), -1)[places]
        return cls(tops, limits, backgrounds, members)


def _groups(summits: Summits) -> Ints:
    """By node, a name for its group that all ranks share. Collective."""
    tree = summits.terrain.tree
    roots = flagged_above(tree.parent, tree.roots, nearest=True).astype(np.int64)
    before = tree.comm.before(len(tree.parent) - tree.shared)
    return np.where(roots < tree.shared, roots, roots + before)


def _backgrounds(groups: Histograms, density: Density, unit: float, tested: bool) -> Floats:
    """Each group's level of even background, or NaN.

    The candidate is the median level *by volume* of the points under the saddles. It is a plateau,
    and not the tails of the peaks, to the extent that it is crowded, deep and even.
    """
    (every, climbed, peaks), levels, owners = groups.columns, groups.levels, groups.owners
    alone = groups.reduced(peaks) == 1  # with no saddle, any of its points may be background
    free = np.where(alone[owners], every, climbed)
    total = groups.reduced(free)
    kept = total - np.maximum(SPARSEST * total, unit * density.k / 2)
    counted = np.clip(kept[owners] - (groups.through(free) - free), 0, free)
    last = groups.reduced(np.where(counted > 0, levels, 0), np.maximum)
    volumes = counted * np.exp(np.minimum(levels - last[owners], 0) * density.step)
    most = groups.reduced(volumes, np.maximum)[owners]
    volumes = np.ldexp(volumes / np.where(most > 0, most, 1), VOLUME_BITS).astype(np.int64)
    lower, level, upper = (groups.quantile(volumes, share) for share in (0.25, 0.5, 0.75))

    depth = level - groups.quantile(peaks, 0.5)
    thirds = (level[owners] - levels) * 3 / np.maximum(depth, 1)[owners]  # of the way up
    low, middle = groups.reduced(free * (thirds <= 1)), (thirds > 1) & (thirds <= 2)
    crowding = low / (groups.reduced(every * middle) + unit)
    unevenness = (upper - lower) * density.step / (NORMAL_QUARTILES * density.scatter)
    evidence = crowding * depth * density.step / np.maximum(unevenness, 1)
    is_plateau = np.where(depth * density.step > CLEAR, evidence > EVIDENCE, alone & tested)
    return np.where(is_plateau & (kept >= unit * density.k), level, np.nan)
