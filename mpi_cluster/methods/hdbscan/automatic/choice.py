"""The best of a few trees, and the parameters that it gives DBSCAN and HDBSCAN."""

import math
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.probes import Probes
from mpi_cluster.domain.search import DomainIndex
from mpi_cluster.methods.hdbscan.automatic.levels import best_level, full_worth
from mpi_cluster.methods.hdbscan.automatic.peaks import MOST_LEVELS, Ladder, Peaks
from mpi_cluster.methods.hdbscan.condensed import condense
from mpi_cluster.methods.hdbscan.spanning import Spanning, span

# A small k keeps small clusters and narrow gaps, and a large one sees through noise. Each costs a
# fit, so inputs of over FEW_VALUES get only the first two.
KS = (4, 16, 8, 32)
FEW_VALUES = 1 << 16
STRICT = 2  # times the bar: a peak that clears this counts against any tree that misses it
BY_CHANCE, AT_POINTS = 0.6, 3000  # the worth that even data reaches; with fewer points, less
PLAIN_CORES = 0.95  # the share of the points that is core where nothing stands out
DIGITS = 4
TINY = 1e-3  # of the points


@dataclass(frozen=True)
class Reading:
    """What one tree shows."""

    min_samples: int
    peaks: Peaks
    level: int
    worth: float
    possible: float  # the worth of all that this tree and finer ones show

    @property
    def merit(self) -> float:
        """Chance peaks rarely stand at one level together, so holding all that is shown counts."""
        held = self.worth / max(self.possible, self.worth) if self.worth else 0
        return self.worth * held**2

    @property
    def eps(self) -> float:
        return self.peaks.ladder.distance_of(self.level)


class Chooser:
    """Every method is collective."""

    def __init__(
        self, domain: Domain, probes: Probes, given: int | None, keep_graph: bool = False
    ) -> None:
        """With a `given` min_samples, only that tree is read."""
        self.domain, self.probes = domain, probes
        self.index = DomainIndex(domain)
        self._cloud = replace(domain.cloud, log=RunLog())  # its stages are all part of choosing
        self._unit = self.index.units(probes.typical_weight)
        distinct = probes.distinct
        ks = [
            k
            for k in KS[: 2 if distinct * domain.cloud.dims > FEW_VALUES else None]
            if 3 * k <= distinct
        ]
        wanted = (
            [given]
            if given
            else [self._in_weight(k) for k in ks or [min(max(distinct // 3, 2), 3)]]
        )
        self.finest = wanted[0]
        self._floor = self._least_distance()
        # Few points prove little, and give chance little room: there the best guess is taken.
        proof = min(distinct / AT_POINTS, 1)
        self._least_worth, self._least_margin = BY_CHANCE * math.sqrt(proof), (1 + proof) / 4
        self.graphs: list[Spanning] = []  # that of the finest tree, if it is to be kept
        self._keep_graph, self._surely_shown = keep_graph, 0.0
        readings = (self._read(min_samples) for min_samples in dict.fromkeys(wanted))
        self.first = next(readings)
        self.best = self.first
        for reading in readings:
            self.best = max(self.best, reading, key=lambda it: it.merit)
        self.stands_out = self.best.worth >= self._least_worth
        self.in_piles = not self.stands_out and distinct**2 <= domain.cloud.total
        if self.in_piles and not given:
            self.finest, self.graphs = 2, []

    def for_dbscan(self, eps: float | None, min_samples: int | None) -> tuple[float, int]:
        """Fills in whichever is None."""
        space, best = self.domain.space, self.best
        if self.in_piles:  # so each is a cluster
            gaps = self.probes.gaps
            found, k = (float(gaps.min()) / 2 if len(gaps) else 1.0), min_samples or 2
        elif self.stands_out:
            found, k = best.eps, best.min_samples
        else:
            k = min_samples or self._in_weight(min(KS[1], max(self.probes.distinct // 3, 2)))
            found = max(
                float(np.quantile(self._radii(k), PLAIN_CORES, method="lower")), self._floor
            )
        if eps is None:
            rounded = float(Context(DIGITS, ROUND_CEILING).create_decimal(repr(min(found, 1e150))))
            return min(rounded, min(space.periods or [math.inf]) / 2), k
        if self.in_piles:
            return eps, k
        # With the user's eps, keep the share of the points that is core.
        share = np.mean(self._radii(k) <= found) * PLAIN_CORES
        counts = self.probes.ask(lambda asker: self.index.counts(asker, space.reduced(eps)))
        needed = float(np.quantile(self.index.weight_of(counts), 1 - share, method="lower"))
        return eps, max(round(min(needed, 2**61)), self._in_weight(2))

    def min_cluster_size(self) -> int:
        """Half the smaller side of the least split that is likelier real than chance."""
        peaks, weight = self.best.peaks, self.probes.typical_weight
        tree, points = peaks.tree, self.index.total / self._unit
        heads = np.arange(len(tree.parent))[tree.held]
        heads = heads[(heads > 0) & peaks.heads[heads] & (peaks.margin[heads] > 1)]
        sides = np.minimum(tree.mass[heads], tree.mass[tree.parent[heads]] - tree.mass[heads])
        sides = tree.comm.concatenate(sides) / self._unit
        # Past twice the root of the points, a cluster that the tree hides would be lost as well.
        size = 2 * math.sqrt(points)
        if len(sides) and self.stands_out:
            typical = np.quantile(sides, 0.5, weights=sides, method="inverted_cdf")
            by_chance = min(1.5 * math.log(points), typical / 2)  # groups this small abound
            size = min(size, max(sides.min() / 2, by_chance))
        return 2 if self.in_piles else max(round(min(size * weight, 2**61)), 2)

    def least_split(self, min_cluster_size: int) -> float:
        """A cluster_selection_epsilon, where stability alone would shatter clusters; or 0."""
        peaks = self.first.peaks
        tree, comm = peaks.tree, peaks.tree.comm
        clear = [it.eps for it in (self.first, self.best) if it.worth >= self._least_worth]
        piled = (tree.death < self._floor) & ((tree.death == 0) | bool(self.probes.resolution))
        if self.in_piles:
            return 0.0
        if comm.total(int(piled.sum())):  # whose stability has no bound
            return min(clear, default=self._floor)
        if not clear or self.index.units(min_cluster_size) > TINY * self.index.total:
            return 0.0
        # Many small chance clusters can outweigh the large one that they lie in.
        real = peaks.birth[peaks.heads & (peaks.margin > STRICT)].min(initial=MOST_LEVELS)
        return min(*clear, peaks.ladder.distance_of(-comm.max(np.array([-real]))[0] - 1))

    def sureness(self) -> Floats:
        """For the row at the very top of each peak, that peak's margin; for other rows, 0."""
        peaks, tree = self.best.peaks, self.best.peaks.tree
        branches, tops = peaks.branch[tree.clusters], np.full(len(tree.parent), np.inf)
        np.minimum.at(tops, branches, tree.exits)
        on_top = tree.exits == tree.agreed(tops, "min")[branches]
        margins = np.where(on_top, peaks.margin[branches], 0)
        return self.domain.to_rows(self.index.local.by_row(margins))

    def share_held(self) -> float:
        """Of the worth of the peaks that are beyond doubt, how much stands at the best level."""
        kept = full_worth(self.best.peaks, level=self.best.level)
        return min(kept / self._surely_shown, 1) if self._surely_shown else 1.0

    def _read(self, min_samples: int) -> Reading:
        index, weight = self.index, self.probes.typical_weight
        k, graph = min_samples / weight, span(self._cloud, index, min_samples)
        if self._keep_graph and min_samples == self.finest:
            self.graphs.append(replace(graph, cores=graph.cores.copy()))
        tree = condense(self.domain, index, graph, index.units(max(3, k / 2) * weight))
        ladder = Ladder(self._floor, self._dimension(k))
        peaks = Peaks.of(tree, ladder, k, self._unit, index.local.weights, self._least_margin)
        level = best_level(peaks, index.local.weights, self._unit)
        self._surely_shown = max(self._surely_shown, full_worth(peaks, STRICT))
        possible = max(self._surely_shown, full_worth(peaks))
        return Reading(min_samples, peaks, level.level, level.worth, possible)

    def _in_weight(self, k: float) -> int:
        return max(round(min(k * self.probes.typical_weight, 2**61)), 1)

    def _radii(self, weight: float) -> Floats:
        return self.probes.radii(self.index, weight)

    def _least_distance(self) -> float:
        """Under it, distances tell of rounding or of copies, and not of density."""
        radii = np.concatenate([self._radii(self.finest), self.probes.gaps])
        radii = radii[(radii > 0) & (radii < math.inf)]
        return max(self.probes.resolution, float(radii.min()) / 2 if len(radii) else 1.0)

    def _dimension(self, k: float) -> float:
        """From how the radius grows between k / 2 and k points, as Levina and Bickel have it."""
        many = max(round(min(k, self.probes.distinct)), KS[0])
        few, weight = many // 2, self.probes.typical_weight
        near, far = self._radii(few * weight), self._radii(many * weight)
        telling = (near > self._floor) & (far < math.inf)
        growth = math.fsum(np.log(far[telling] / near[telling])) / max(telling.sum(), 1)
        expected = math.fsum(1 / np.arange(few - 1, many - 1))
        return float(np.clip(expected / growth if growth else math.inf, 0.5, self._cloud.dims))
