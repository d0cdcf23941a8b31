"""The peaks of density in a condensed tree, and how sure each is not to be chance.

A point's log density is minus its dimension times the log of its exit. A peak's *contrast* is how
far the mean of its points stands above the saddle where it meets a higher peak. Its *branch* is
the chain of clusters up to there. Levels here are whole STEPs of falling log density, which keeps
sums exact.
"""

import math
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints
from mpi_cluster.kernels.hdbscan.tree_passes import flagged_above, fold_sum
from mpi_cluster.methods.chooser.duplicates import flatten_duplicates
from mpi_cluster.methods.hdbscan.condensed import NO_ROW, CondensedTree

STEP = 1 / 32  # well under the scatter of the density at any k tried
MOST_LEVELS = 1 << 14  # densities that differ by e^512: beyond lie only fill values
ERRORS = 2  # a mean of N log densities is marked down by so many times 1 / sqrt(N)
# In even data, the best of the n / N groups of N points has the contrast (CHANCE + log(n / N)) / k.
CHANCE = 3
NARROW = 4  # on a curve no path leads round a sparse place, so chance makes deeper saddles
SHARPNESS = 4  # of the rise in confidence, from 6% at half the bar to 94% at twice


@dataclass(frozen=True)
class Ladder:
    lowest: float  # the distance of level 0, which smaller ones count as
    dimension: float
    usual: float  # the median core distance

    def level_of(self, distances: Floats) -> Array:
        """Rounded up."""
        with np.errstate(over="ignore"):
            levels = np.maximum(distances, self.lowest)
            levels /= self.lowest
        np.log(levels, out=levels)
        levels *= self.dimension / STEP
        return np.minimum(np.ceil(levels, out=levels), MOST_LEVELS, out=levels).astype(np.int32)

    def distance_of(self, level: int) -> float:
        return self.lowest * math.exp(level * STEP / self.dimension)


@dataclass(frozen=True)
class Peaks:
    """Arrays are by cluster of the tree, of which a branch is named by its top one, its head."""

    tree: CondensedTree
    ladder: Ladder
    k: float  # min_samples, in points of typical weight
    heads: Bools  # of the branches that are not ignored. The root heads the highest peak's
    branch: Array  # the head of the nearest such branch, at or above the cluster
    joins_at: Array  # the level from which the cluster's points are in that branch
    margin: Floats  # of a head: its contrast over the bar that it must clear; infinite for the root
    summit: Floats  # of a head: the level of its peak
    birth: Array  # as a level
    levels: Array  # by position: each point's exit

    @classmethod
    def of(
        cls,
        tree: CondensedTree,
        ladder: Ladder,
        k: float,
        unit: float,
        masses: Ints | None,
        least: float,
    ) -> "Peaks":
        """A typical point has the mass `unit`. Collective.

        A branch whose margin is under `least` only adds its points to the one that it joins.
        """
        levels, birth = ladder.level_of(tree.exits), ladder.level_of(tree.birth)
        flatten_duplicates(tree, levels, birth, ladder.level_of(np.array([ladder.usual]))[0])
        points = np.maximum(tree.mass / unit, 1)
        means = _mean_levels(tree, levels, masses)
        summit = tree.least_below(means + ERRORS / STEP / np.sqrt(points))
        margin = (birth - means) * STEP / _bar(points[0] / points, k, ladder.dimension)
        heads = ~_continues_parent(tree, summit)
        if tree.grouped:  # being apart proves nothing: a group is as sure as its surest split
            surest = -tree.least_below(np.where(heads & ~tree.roots, -margin, 0))
            margin[tree.roots] = surest[tree.roots]
        margin[0] = np.inf
        ignored = flagged_above(tree.parent, heads & (margin < least), nearest=False)
        heads &= ignored < 0
        branch = flagged_above(tree.parent, heads, nearest=True)
        joins_at = np.append(birth, np.int32(0))[ignored]
        return cls(tree, ladder, k, heads, branch, joins_at, margin, summit, birth, levels)

    def standing_at(self, level: int) -> Bools:
        """The heads whose peaks have risen there, and are still apart."""
        return np.asarray(self.heads & (self.summit <= level) & (self.birth > level))


def confidence(margin: Floats) -> Floats:
    """From 0 to 1, and a half at the bar."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(1 / (1 + np.maximum(margin, 0) ** -SHARPNESS))


def _bar(groups: Floats, k: float, dimension: float) -> Floats:
    others = max(k - 1, 1)
    narrow = NARROW * max(2 / dimension - 1, 0) / math.sqrt(others)
    return np.asarray((CHANCE + np.log(groups)) / others + narrow)


def _mean_levels(tree: CondensedTree, levels: Array, masses: Ints | None) -> Floats:
    """Of all the points in each cluster at its birth."""
    # Heavy units are coarsened, so that their products with the levels fit 64 bits.
    shift = max(int(tree.mass[0]).bit_length() + MOST_LEVELS.bit_length() - 62, 0)
    sums = np.zeros(len(tree.parent), np.int64)
    np.add.at(
        sums,
        tree.clusters,
        levels.astype(np.int64) if masses is None else levels * (masses >> shift),
    )
    fold_sum(tree.parent, sums)
    return np.asarray(tree.agreed(sums, "sum") / np.maximum(tree.mass >> shift, 1))


def _continues_parent(tree: CondensedTree, summit: Floats) -> Bools:
    """Whether a cluster holds its parent's peak. Of two alike, the heavier or earlier one does."""
    holds = summit == summit[tree.parent]
    holds[0] = False
    for rank in (-tree.mass, tree.first_row):
        best = np.full(len(holds), NO_ROW)
        np.minimum.at(best, tree.parent[holds], rank[holds])
        holds &= rank == tree.agreed(best, "min")[tree.parent]
    return np.asarray(holds)
