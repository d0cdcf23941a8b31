"""A sample that every rank holds whole, as a table of each point's nearest neighbours."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points
from mpi_cluster.domain.neighbours import sample_weights
from mpi_cluster.kernels.dbscan import sweep
from mpi_cluster.methods.dbscan.driver import dbscan
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.sampling import first_copies, splitmix64
from mpi_cluster.points.space import Space

VIEW_POINTS = (500, 10_000)  # least and most
VIEW_WORK = 8e8  # points squared, times columns: with many columns, search is by brute force
NEIGHBOURS = 64
FAR_NEIGHBOURS = 24  # at each thinning by 4, to find the gaps that the table does not span
FAR_DISCOUNT = 5  # levels: between thinned points, a gap looks wider than it is
STEP = 1.02  # from one level's distance to the next
MOST_LEVELS = 4000
HEAVIEST = 1e9  # and lightest, in typical weights


def view_size(cloud: Cloud) -> int:
    least, most = VIEW_POINTS
    return min(max(math.isqrt(int(VIEW_WORK / cloud.dims)), least), most, cloud.total)


@dataclass(frozen=True)
class Sweep:
    """DBSCAN on a view at every eps, for one min_samples: `k` typical weights."""

    k: float
    cores: Array  # the level from which each point is core
    tree: Array


class Sample:
    """Copies of a point count as one point with their weight. Those without weight are left out."""

    def __init__(self, cloud: Cloud, space: Space) -> None:
        """Collective; the methods are not."""
        self.rows = view_size(cloud)
        self.thinning = cloud.total / self.rows
        self.points, weights = _distinct(cloud.sample(self.rows), sample_weights(cloud, self.rows))
        self.typical_weight = float(np.median(weights)) if len(weights) else 1.0
        self.weights = np.clip(weights / self.typical_weight, 1 / HEAVIEST, HEAVIEST)
        self.weighted = bool((self.weights != 1).any())
        self._space, self._threads = space, cloud.threads
        reduced, self.neighbours = self._nearest(self.points, NEIGHBOURS)
        # The reduced distance to the next point, where that can be told from 0 and infinity.
        self.gaps = reduced[:, 1:2][(reduced[:, 1:2] > 0) & (reduced[:, 1:2] < math.inf)]
        self._reduced = reduced

    def __len__(self) -> int:
        return len(self.points)

    def within_piles(self) -> float:
        """A reduced distance that joins only copies of one point."""
        return float(self.gaps.min()) / 4 if len(self.gaps) else 1e-6

    @cached_property
    def ladder(self) -> Floats:
        """The reduced distance of each level. None falls on a lattice's own spacing."""
        steps = np.full(MOST_LEVELS, STEP * STEP if self._space.norm == 0 else STEP)
        steps[0] = 1.01 * np.quantile(self.gaps, 0.02, method="lower")
        with np.errstate(over="ignore"):
            return np.cumprod(steps).clip(max=np.finfo(float).max)

    @cached_property
    def levels(self) -> Array:
        return sweep.levels_of(self._reduced, self.ladder)

    def level_of(self, k: float) -> Array:
        """Where each point has `k` typical weights in reach, on at least k / 4 other points."""
        last = self.levels.shape[1] - 1
        if not self.weighted:
            return self.levels[:, min(max(math.ceil(k) - 1, 1), last)].copy()
        columns = np.clip(np.count_nonzero(self._masses < k, axis=1), max(int(k) // 4, 1), last)
        found: Array = self.levels[np.arange(len(self)), columns]
        return found

    def spreads(self, k: int) -> Floats:
        """The rise in level that doubles each point's neighbours, near `k` of them.

        It falls as the local dimension grows, and so does the scatter of levels by chance.
        """
        few, many = max(k // 4, 2), min(2 * k, self.levels.shape[1])
        rise = self.levels[:, many - 1] - self.levels[:, few - 1]
        return np.asarray(np.maximum(rise / math.log2(max(many / few, 1.5)), 0.5))

    def swept(self, k: float) -> Sweep:
        cores = self.level_of(k)
        return Sweep(k, cores, self.graph.tree(cores))

    def confirms(self, sweep: Sweep, level: int) -> bool:
        """Whether the cores are truly in as many clusters as the sweep has, wide gaps and all."""
        cores = sweep.cores <= level
        if np.count_nonzero(self.levels[cores, -1] <= level) < 2:  # the table has every pair
            return True
        cloud = Cloud.of(self.points[cores], threads=self._threads)
        found = dbscan(cloud, self._space, self.ladder[level], 1).count
        return bool(found >= cloud.total - np.count_nonzero(sweep.tree[:, 2] <= level))

    @cached_property
    def _masses(self) -> Floats:
        return self.weights[self.neighbours].cumsum(axis=1)

    @cached_property
    def graph(self) -> sweep.Graph:
        """The pairs in the table, and pairs of thinned points across the gaps that are wider."""
        members = np.arange(len(self), dtype=np.int32)
        edges = [(members.repeat(self.levels.shape[1]), self.neighbours, self.levels)]
        members = members[np.argsort(splitmix64(members))]
        while len(members) > FAR_NEIGHBOURS:
            members = members[: len(members) // 4]
            reduced, rows = self._nearest(self.points[members], FAR_NEIGHBOURS)
            levels = sweep.levels_of(reduced, self.ladder) - FAR_DISCOUNT
            spanned = self.levels[members, -1]
            levels = np.maximum(levels, np.maximum(spanned[:, None], spanned[rows]))
            edges.append((members.repeat(rows.shape[1]), members[rows], levels))
        pairs = (np.concatenate(column, axis=None) for column in zip(*edges, strict=True))
        return sweep.Graph(self.levels, self.neighbours, *pairs)

    def _nearest(self, points: Points, k: int) -> tuple[Floats, Array]:
        return Index(points, self._space, self._threads).nearest(points, min(k, len(points)))


def _distinct(points: Points, weights: Floats) -> tuple[Points, Floats]:
    """The distinct points of positive weight, in order of first row."""
    totals = np.bincount(first_copies(points), weights, len(points))
    return points[totals > 0], np.minimum(totals[totals > 0], np.finfo(float).max / 2)
