"""The best of a few trees of the points, each with its own min_samples."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.kernels.hdbscan.tree_passes import flagged_above
from mpi_cluster.methods.chooser.duplicates import without_duplicates
from mpi_cluster.methods.chooser.levels import best_level, full_score
from mpi_cluster.methods.chooser.peaks import Ladder, Peaks
from mpi_cluster.methods.hdbscan.condensed import condense
from mpi_cluster.methods.hdbscan.spanning import Spanning, span
from mpi_cluster.neighbours.census import Census, compacted
from mpi_cluster.neighbours.choice import index_for

# A small k keeps small clusters and narrow gaps, and a large one sees through noise. Each costs a
# fit, so inputs of over FEW_VALUES get the first two. Data as WIDE as embeddings gets the first:
# its few points are all near one another, so a larger k only merges their topics.
KS = (4, 16, 8, 32)
FEW_VALUES, WIDE = 1 << 16, 64
STRICT = 2  # times the bar: a peak that clears this counts against any tree that misses it
BY_CHANCE, AT_POINTS = 0.6, 3000  # the score that even data reaches; with fewer points, less


@dataclass(frozen=True)
class Reading:
    """What one tree shows."""

    min_samples: int
    peaks: Peaks
    level: int
    score: float
    possible: float  # the score of all that this tree and finer ones show

    @property
    def merit(self) -> float:
        """Chance peaks rarely stand at one level together, so holding all that is shown counts."""
        held = self.score / max(self.possible, self.score) if self.score else 0
        return self.score * held**2

    @property
    def eps(self) -> float:
        return self.peaks.ladder.distance_of(self.level)


class Chooser:
    """Every method is collective."""

    def __init__(self, domain: Domain, given: int | None) -> None:
        """With a `given` min_samples, only that tree is read."""
        self.census = census = Census(domain)
        self.domain = compacted(domain, given or max(KS), census)
        self.index = index_for(self.domain)
        self.quiet_cloud = replace(domain.cloud, log=RunLog())  # its stages are part of choosing
        self.unit, distinct = self.index.units(census.typical_weight), census.distinct
        ks = _ks(distinct, domain.cloud.dims)
        wanted = [given] if given else [census.in_weight(k) for k in ks]
        self.finest = wanted[0]
        graph = span(self.quiet_cloud, self.index, self.finest)
        self.graphs = [replace(graph, cores=graph.cores.copy())]  # for HDBSCAN to take
        self._levelled = without_duplicates(domain, census, self.index, graph.cores)
        self.has_duplicates = self._levelled is not None
        self._seen, self._seen_index = self._levelled or (self.domain, self.index)
        self._radii: dict[float, Floats] = {}
        self.floor = self._least_distance()
        # Few points prove little, and give chance little room: there the best guess is taken.
        proof = min(distinct / AT_POINTS, 1)
        self.least_score, self._least_margin = BY_CHANCE * math.sqrt(proof), (1 + proof) / 4
        self._surely_shown = 0.0
        self.first = self.best = self._read(self.finest, None if self.has_duplicates else graph)
        del graph
        for min_samples in (each for each in dict.fromkeys(wanted) if each != self.finest):
            self.best = max(self.best, self._read(min_samples), key=lambda it: it.merit)
        self.stands_out = self.best.score >= self.least_score
        self.all_duplicates = not self.stands_out and distinct**2 <= domain.cloud.total
        if self.all_duplicates and not given:
            self.finest, self.graphs = 2, []

    def sureness(self) -> Floats:
        """For the row at the very top of each peak, that peak's margin; for other rows, 0."""
        peaks, tree = self.best.peaks, self.best.peaks.tree
        branches, tops = peaks.branch[tree.clusters], np.full(len(tree.parent), np.inf)
        np.minimum.at(tops, branches, tree.exits)
        on_top = tree.exits == tree.agreed(tops, "min")[branches]
        margins = np.where(on_top, peaks.margin[branches], 0)
        margins = self._seen_index.local.by_row(margins)
        if self._levelled:
            # Many duplicates of a point are no peak in these trees, yet they are not chance.
            large = self._levelled[0].copies > max(KS) * self.census.usual_copies
            margins[large] = np.maximum(margins[large], STRICT)
        return self._seen.to_rows(margins)

    def share_held(self) -> float:
        """Of the score of the peaks that are beyond doubt, how much stands at the best level."""
        # Leniently, since another tree may be surer of the same peaks.
        kept = full_score(self.best.peaks, 1 / STRICT, self.best.level)
        return min(kept / self._surely_shown, 1) if self._surely_shown else 1.0

    def share_in_whole_groups(self, eps: float) -> float:
        """Of the points, those that `eps` gathers round their own group's highest peak."""
        peaks, tree, masses = self.best.peaks, self.best.peaks.tree, self._seen_index.local.weights
        if not tree.grouped:
            return 0.0
        level = peaks.ladder.level_of(np.array([eps]))[0]
        parted = peaks.heads & ~tree.roots & (peaks.birth > level)
        whole = (peaks.levels <= level) & (flagged_above(tree.parent, parted) < 0)[tree.clusters]
        mass = int(whole.sum() if masses is None else masses[whole].sum())
        return tree.comm.total(mass) / max(self._seen_index.total, 1)

    def _read(self, min_samples: int, graph: Spanning | None = None) -> Reading:
        index, weight = self._seen_index, self.census.typical_weight
        k, graph = min_samples / weight, graph or span(self.quiet_cloud, index, min_samples)
        tree = condense(self._seen, index, graph, index.units(max(3, k / 2) * weight))
        ladder = Ladder(self.floor, self._dimension(k), float(np.median(self.radii(min_samples))))
        peaks = Peaks.of(tree, ladder, k, self.unit, index.local.weights, self._least_margin)
        level = best_level(peaks, index.local.weights, self.unit)
        self._surely_shown = max(self._surely_shown, full_score(peaks, STRICT))
        possible = max(self._surely_shown, full_score(peaks))
        return Reading(min_samples, peaks, level.level, level.score, possible)

    def radii(self, weight: float) -> Floats:
        """Of the probes, among the points that the trees are of."""
        if weight not in self._radii:
            self._radii[weight] = self.census.probes.radii(self._seen_index, weight)
        return self._radii[weight]

    def _least_distance(self) -> float:
        """Under it, distances tell of rounding or of copies, and not of density."""
        radii = np.concatenate([self.radii(self.finest), self.census.gaps])
        radii = radii[(radii > 0) & (radii < math.inf)]
        return max(self.census.resolution, float(radii.min()) / 2 if len(radii) else 1.0)

    def _dimension(self, k: float) -> float:
        """From how the radius grows between k / 2 and k points, as Levina and Bickel have it."""
        many = max(round(min(k, self.census.distinct)), KS[0])
        few, weight = many // 2, self.census.typical_weight
        near, far = self.radii(few * weight), self.radii(many * weight)
        telling = (near > self.floor) & (far < math.inf)
        growth = math.fsum(np.log(far[telling] / near[telling])) / max(telling.sum(), 1)
        expected = math.fsum(1 / np.arange(few - 1, many - 1))
        return float(np.clip(expected / growth if growth else math.inf, 0.5, self.quiet_cloud.dims))


def _ks(distinct: int, dims: int) -> list[int]:
    count = len(KS) if distinct * dims <= FEW_VALUES else 2 if dims < WIDE else 1
    return [k for k in KS[:count] if 3 * k <= distinct] or [min(max(distinct // 2, 2), 3)]
