"""Which branches of a terrain stand, and the peaks that those make."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints
from mpi_cluster.clusters.clarity import confidence
from mpi_cluster.methods.peaks.terrain import Terrain

CHANCE_MARGIN = 1.25  # which chance reaches now and then
MOST_ROUNDS = 8  # of lowering the bar; it has settled, or nearly, by then
ROUNDING = 1e-9  # a difference of heights that is meant to equal the prominence may miss it
SCORE_BITS, SHARE_BITS = 30, 40  # ranks add both as integers


@dataclass(frozen=True)
class Rival:
    """The peaks that another number of neighbours shows."""

    neighbours: int
    count: int
    score: float  # as a share of that of the peaks that were taken


@dataclass(frozen=True)
class Summits:
    """A *peak* is a branch that stands beside another, and holds no two such branches itself.

    So is the whole of a group that holds none. Arrays are by node, and every method is collective.
    """

    terrain: Terrain
    margin: Floats  # the greatest contrast in the branch, as a multiple of its bar
    standing: Bools  # whether the branch, or one within it, passed the test
    is_peak: Bools
    tested: bool  # against chance, and not against a prominence
    rivals: tuple[Rival, ...] = ()

    @classmethod
    def beyond_chance(cls, terrain: Terrain) -> "Summits":
        """The bar allows for the other places where chance could have made such a branch.

        Each peak that is found lowers it, as in Benjamini and Hochberg's control of false finds.
        """
        tree, relief = terrain.tree, terrain.relief
        contrast = np.where(tree.birth < np.inf, terrain.contrast * relief.step, 0)
        rivals, found = np.log(terrain.points[0] / terrain.points), 1
        for _ in range(MOST_ROUNDS):
            bar = relief.bar(terrain.points, np.maximum(rivals - math.log(found), 0))
            margin = -tree.least_below(-contrast / bar)
            summits = cls._of(terrain, margin, margin > 1, tested=True)
            if summits.count <= found:
                break
            found = summits.count
        return summits

    def as_prominent_as(self, least: float | None) -> "Summits":
        """With another test, if one is given: that a summit is so far above its saddle."""
        if least is None:
            return self
        prominence = self.terrain.relief.prominence(self.terrain)
        return self._of(self.terrain, self.margin, prominence >= least * (1 - ROUNDING), False)

    @classmethod
    def _of(cls, terrain: Terrain, margin: Floats, passed: Bools, tested: bool) -> "Summits":
        tree = terrain.tree
        standing = passed | (tree.birth == np.inf)
        forks = tree.over_children(standing) > 1
        beside_another = standing & tree.of_parent(forks, True)
        return cls(terrain, margin, standing, beside_another & ~tree.any_below(forks), tested)

    @cached_property
    def count(self) -> int:
        tree = self.terrain.tree
        return tree.comm.total(int(self.is_peak[tree.held].sum()))

    @cached_property
    def held(self) -> Ints:
        """The nodes of the peaks that this rank answers for, in the order of their `numbers`."""
        held = self.terrain.tree.held
        return np.asarray(np.flatnonzero(self.is_peak[held]) + held.start)

    @cached_property
    def starts(self) -> Ints:
        """The number of each rank's first peak, and then their count."""
        return self.terrain.tree.comm.starts(len(self.held))

    @cached_property
    def numbers(self) -> Ints:
        """The number of the peak that each node is part of, or -1. They depend on the ranks."""
        tree = self.terrain.tree
        numbers = np.full(len(tree), -1)
        numbers[self.held] = self.starts[tree.comm.rank] + np.arange(len(self.held))
        return tree.inherited(self.is_peak, tree.agreed(numbers, "max"))

    @cached_property
    def bumps(self) -> Array:
        """This rank's number for the whole branch that does not stand, round each node; or -1."""
        tree = self.terrain.tree
        names = tree.inherited(~self.standing, tree.names)
        return np.unique(np.append(names, -1), return_inverse=True)[1][:-1].astype(np.int32) - 1

    def levelled(self) -> Array:
        """By position: each point's level, or that of its saddle if it is in a bump."""
        terrain = self.terrain
        saddles = terrain.tree.inherited(~self.standing, terrain.saddles)
        levelled = saddles[terrain.tree.clusters]
        return np.asarray(np.maximum(levelled, terrain.levels, out=levelled))

    @cached_property
    def tops(self) -> Floats:
        """The mean level of the highest branch that stands within each."""
        terrain = self.terrain
        means = np.where(self.standing, terrain.saddles - terrain.contrast, np.inf)
        return terrain.tree.least_below(means)

    @cached_property
    def above(self) -> float:
        """The share of the points that are above their peaks' saddles."""
        return self._share(self.held, 1.0)

    def mean(self, by_held_peak: Floats) -> float:
        """Over those points."""
        return self._share(self.held, by_held_peak) / self.above if self.above else 0

    @cached_property
    def smallest(self) -> int:
        """The points in the least peak."""
        points = self.terrain.points
        return -self.terrain.tree.comm.most(-round(points[self.held].min(initial=points[0])))

    @cached_property
    def cut(self) -> float:
        """The share of the peaks that chance may have cut off. A group's only one is not cut."""
        parted = self.terrain.tree.birth[self.held] < np.inf
        return self.mean(parted * (1 - confidence(self._split_margins[self.held])))

    @cached_property
    def merged(self) -> float:
        """The share of the points in lesser peaks, each as likely as it is near the bar."""
        margins = self._split_margins
        nodes = self.terrain.tree.children
        nodes = nodes[~self.standing[nodes] & (margins[nodes] == self.margin[nodes])]
        # The bar is where chance reaches now and then, so what stays under it counts for little.
        return self._share(nodes, confidence(margins[nodes]) ** 2)

    @cached_property
    def _split_margins(self) -> Floats:
        """A split is as sure as its lesser side, so the surest child has the next one's margin."""
        tree, margin = self.terrain.tree, self.margin

        def best_sibling(margins: Floats) -> Floats:
            return tree.of_parent(tree.over_children(margins, "max"), 0)

        is_best = margin == best_sibling(margin)
        alone = is_best & (tree.of_parent(tree.over_children(is_best), 0) == 1)
        return np.where(alone, best_sibling(np.where(is_best, 0, margin)), margin)

    def _share(self, nodes: Array, weights: Floats | float) -> float:
        tree = self.terrain.tree
        shares = tree.mass[nodes] / max(self.terrain.index.total, 1) * weights
        parts = np.ldexp(shares, SHARE_BITS).astype(np.int64)
        return math.ldexp(tree.comm.total(int(parts.sum())), -SHARE_BITS)

    def score(self) -> tuple[int, float]:
        """How much is shown, to compare with other terrains of the same points.

        First, the sum of the peaks' shares of the points, each under a square root so that a true
        split gains, and each discounted to nothing at the bar. Then, for where there is no split,
        the margin of the surest branch that is a minority.
        """
        terrain, tree = self.terrain, self.terrain.tree
        peaks = self.held[tree.birth[self.held] < np.inf]
        scores = np.sqrt(terrain.points[peaks] / terrain.points[0]) * (1 - 1 / self.margin[peaks])
        if tree.grouped:  # a group is lost if it has fewer points than a neighbourhood
            groups = terrain.points[tree.held][tree.roots[tree.held]]
            scores = np.append(scores, np.sqrt(groups / terrain.points[0]))
        surest = self.margin[2 * terrain.points < terrain.points[0]].max(initial=0)
        total = tree.comm.total(int(np.ldexp(scores, SCORE_BITS).astype(np.int64).sum()))
        return total, float(tree.comm.max(np.array([surest]))[0])
