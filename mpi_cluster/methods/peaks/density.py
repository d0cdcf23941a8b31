"""The terrain of the points' own density, on HDBSCAN's exact tree."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.methods.hdbscan.condensed import condense
from mpi_cluster.methods.hdbscan.spanning import span
from mpi_cluster.methods.peaks.ladder import STEP, Ladder, flatten_duplicates
from mpi_cluster.methods.peaks.summits import DOUBTFUL, Summits
from mpi_cluster.methods.peaks.terrain import Terrain
from mpi_cluster.neighbours.census import Census, compacted
from mpi_cluster.neighbours.choice import domain_for, index_for
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space
from mpi_cluster.points.weights import MORE_THAN_ALL

# Few neighbours keep small clusters and narrow gaps, and many see a shallow valley. Each number
# costs a fit, so inputs of over FEW_VALUES get at most three of them.
NEIGHBOURS = (4, 6, 8, 12, 16, 24, 32, 64)
FEW_VALUES = 1 << 16
FEW, USUAL, MANY = 6, 16, 64
SETTLED = 0.03  # of the points: with fewer in doubt, another terrain has little to mend
FEWEST = 4  # neighbours that tell a dimension
# The bar's two terms, which together just cover the contrasts of even data in 1 to 10 columns.
BULK, TAIL = 2.5, 0.7
WIDER = 4  # times the neighbours: the scale at which paths lead round a sparse place, or do not
LEAST_DISPERSION = 0.25  # on a perfect lattice, the bar is still over a STEP
ABOVE_USUAL = 200  # the log density of level 0, over that of the usual point
APART = 16  # bunches that are so many times their own size apart are near-copies

Merit = tuple[int, float, float]  # of a terrain's peaks; the greatest is taken


@dataclass(frozen=True)
class Density:
    """A point's log density is minus the dimension times the log of its exit."""

    ladder: Ladder
    k: int
    width: float  # the dimension at a WIDER scale: 1 for a strip
    dispersion: float  # the scatter of the distances, over that of independent points
    weight: float  # that a neighbourhood holds
    step: float = STEP

    @property
    def scatter(self) -> float:
        """Of the log density in an even background."""
        return 1 / math.sqrt(self.k - 1)

    @property
    def facts(self) -> dict[str, float]:
        return {"dimension": self.ladder.dimension, "core_weight": self.weight}

    def bar(self, points: Floats, surprise: Floats) -> Floats:
        """As in Bernstein's inequality: a multiple of the scatter, and a term for the rare.

        In many dimensions a small gap passes for a deep valley, so a few points need more.
        """
        tail = TAIL / (self.k - 1) + max(self.ladder.dimension - 2, 0) / points
        return np.asarray(self.dispersion * (BULK * self.scatter / self.width + tail * surprise))

    def prominence(self, terrain: Terrain) -> Floats:
        rise = (terrain.saddles - terrain.summits) * STEP
        return np.where(terrain.tree.birth < np.inf, rise, np.inf)

    def reach(self, limits: Array) -> Floats:
        """Half a level more, against rounding."""
        with np.errstate(over="ignore"):
            return self.ladder.lowest * np.exp((limits + 0.5) * STEP / self.ladder.dimension)


class Survey:
    """An embedded cloud, indexed once for any number of terrains. Every method is collective."""

    def __init__(self, cloud: Cloud, space: Space, neighbours: int = 0) -> None:
        """`neighbours` is the most that will be asked for, if that is known."""
        domain = domain_for(cloud, space, neighbours=neighbours)
        with cloud.log.stage("index"):
            self.census = census = Census(domain)
            self.domain = compacted(domain, neighbours, census)
            self.index = index_for(self.domain)
            self._keys = self.index.local.by_position(self.domain.tie_keys)
        self.cloud, self._radii = cloud, dict[int, Floats]()
        # The copies of a point count as one heavier point, unless they are all that there is.
        self._weight, self.points = census.typical_total, census.distinct
        self.resolution = float(census.steps.max())  # shorter distances tell of rounding
        if census.distinct < 3 * FEWEST and census.usual_copies >= FEWEST:
            self._weight = census.typical_weight / census.usual_copies
            self.points, self.resolution = cloud.total, 0

    def best(self) -> Summits:
        """The tested peaks at the number of neighbours that shows most."""
        least = FEWEST * self._bunch()  # a finer terrain would show each bunch as a peak
        if self.points * self.cloud.dims > FEW_VALUES and self.points >= 3 * MANY:
            return self._best_of_few(least)
        wanted = [k for k in NEIGHBOURS if 3 * k <= self.points]
        found, merits = list[Summits](), list[Merit]()
        for k in reversed(wanted or [min(max(self.points // 2, 2), 3)]):
            if k < least and any(shown for shown, *_ in merits):
                break
            found.append(self._tested(k))
            merits.append(_merit(found[-1]))
        # What the next number of neighbours shows too is less likely to be a fluke.
        shown = [0, *(each[0] for each in merits), 0]
        for place, (own, surest, usual) in enumerate(merits):
            merits[place] = 2 * own + min(own, max(shown[place], shown[place + 2])), surest, usual
        return found[merits.index(max(merits))]

    def _best_of_few(self, least: int) -> Summits:
        """Other terrains than the usual one are read only where it gives a reason."""
        first, others = (USUAL, (FEW, MANY)) if least <= USUAL else (MANY, (USUAL, FEW))
        best = self._tested(first)
        merit = _merit(best)
        for k in others:
            if k > first:
                wanted = best.terrain.neighbours == first and best.cut + best.merged > SETTLED
            else:
                wanted = k >= least and (best.merged > SETTLED or best.smallest < MANY)
            if wanted or not merit[0]:
                other = self._tested(k)
                if (its := _merit(other)) > merit:
                    best, merit = other, its
                del other
        return best

    def _tested(self, k: int) -> Summits:
        return Summits.beyond_chance(self.terrain(k, quiet=True))

    def terrain(self, k: int, quiet: bool = False) -> Terrain:
        """With `k` typical points in a neighbourhood. If `quiet`, its stages are not logged."""
        index, weight = self.index, self.weight_of(k)
        cloud = replace(self.cloud, log=RunLog()) if quiet else self.cloud
        enough = index.units(weight) <= index.total
        graph = span(cloud, index, weight if enough else self.weight_of(1))
        with cloud.log.stage("condense"):
            least = index.units(self.weight_of(min(max(k // 2, 3), k)))
            tree = condense(self.domain, index, graph, least if enough else MORE_THAN_ALL)
            del graph
            if not enough:
                tree.exits[:] = np.inf
            density = self._density(k)
            ladder = density.ladder
            levels, saddles = ladder.level_of(tree.exits), ladder.level_of(tree.birth)
            flatten_duplicates(tree, levels, saddles, ladder.level_of(np.array([ladder.usual]))[0])
        unit = self._weight / float(index.weight_of(np.ones(1))[0])
        return Terrain(self.domain, index, tree, density, self._keys, levels, saddles, k, unit)

    def weight_of(self, points: int) -> float:
        """Half a point short, so that rounding never asks for one more."""
        return (points - 0.5) * self._weight

    def _density(self, k: int) -> Density:
        """The dimensions are from how a radius grows with its points, after Levina and Bickel."""
        many = max(min(k, self.points), FEWEST)
        columns = self.domain.space.measured(self.cloud.dims)
        growth, expected, spread = self._growth(many // 2, many)
        dimension, dispersion = float(columns), 1.0
        if growth.any():
            mean = math.fsum(growth.tolist()) / len(growth)
            dimension = min(max(expected / mean, 0.5), columns)
            deviation = math.sqrt(math.fsum(((growth - mean) ** 2).tolist()) / len(growth))
            dispersion = max(deviation / mean * expected / spread, LEAST_DISPERSION)
        growth, expected, _ = self._growth(many, max(min(WIDER * many, self.points), many))
        median = float(np.median(growth)) if len(growth) else 0
        width = min(max(expected / median, 1), columns) if median > 0 else columns
        radii = self._radii_of(many)
        radii = radii[(radii > 0) & (radii < np.inf)]
        usual = float(np.median(radii)) if len(radii) else 0
        lowest = (usual or 1) * math.exp(-ABOVE_USUAL / max(dimension, 1))
        ladder = Ladder(max(lowest, self.resolution, np.finfo(float).tiny), dimension, usual)
        return Density(ladder, k, width, dispersion, self.weight_of(k))

    def _growth(self, few: int, many: int) -> tuple[Floats, float, float]:
        """The probes' log ratios of two radii; and their mean and deviation on an even line."""
        near, far = self._radii_of(few), self._radii_of(many)
        telling, terms = (near > 0) & (far < np.inf), 1 / np.arange(few - 1, many - 1)
        growth = np.log(far[telling]) - np.log(near[telling])
        return growth, math.fsum(terms), math.sqrt(math.fsum(terms**2))

    def _bunch(self) -> int:
        """About how many near-copies the usual point has, such as repeated measurements."""
        for size in (8, 4, 2):
            growth = self._growth(size, 2 * size)[0]
            if len(growth) and np.median(growth) > math.log(APART):
                return size
        return 1

    def _radii_of(self, points: int) -> Floats:
        if points not in self._radii:
            self._radii[points] = self.census.probes.radii(self.index, self.weight_of(points))
        return self._radii[points]


def _merit(summits: Summits) -> Merit:
    shown, surest = summits.worth()
    return shown, max(surest, DOUBTFUL), -abs(math.log(summits.terrain.neighbours / USUAL))
