"""The eps and min_samples with which DBSCAN comes closest to a view's outline."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.kernels.dbscan.sweep import Judge
from mpi_cluster.methods.dbscan.automatic.sample import Sample, Sweep
from mpi_cluster.methods.dbscan.automatic.sample_clusters import (
    SampleClusters,
    likely_outlines,
    single_outlines,
)
from mpi_cluster.points.sampling import splitmix64

KS = (4, 6, 8, 12, 16, 24, 32, 48, 64)  # up to a third of the points
TINY_VIEW = 24  # under this, groups of three are looked for too
STEADY_K = 16  # with less, a view that is thinned this much may owe its gaps to chance:
THIN = 1.5
MARGINS = {1: 0.3, 6: 0.05}  # the weight of the mean score within so many tries on each side
STRIDE = 2  # levels between tries
JUDGED = 2500  # points
LEAST_CORES = 0.1
CHANCE_PER_POINT = 2e-4  # the clarity that views without structure reach, up to:
MOST_BY_CHANCE = 0.6
PLAIN_K = 8  # where nothing stands out, for one cluster with:
PLAIN_CORES = 0.95


@dataclass(frozen=True)
class Match:
    level: int  # of eps
    k: float  # min_samples, in the view's typical weights
    outline: SampleClusters
    agreement: float = 0

    @property
    def score(self) -> float:
        return self.outline.evidence * self.agreement

    @property
    def clarity(self) -> float:
        """The score, from 0 to 1 whatever the number of clusters."""
        return self.score / (self.outline.separation or 1)


class Matcher:
    """Finds `match`. If chance would give one as clear, the view is taken as one cluster."""

    def __init__(self, view: Sample, copies: float) -> None:
        """The whole cloud is `copies` times the part in view, which has a gap between points."""
        self.view, self._copies = view, copies
        ks = [3] * (len(view) < TINY_VIEW) + [k for k in KS if 3 * k <= len(view)]
        sweeps = [view.swept(k) for k in ks]
        steady = [sweep for sweep in sweeps if sweep.k >= STEADY_K or view.thinning < THIN]
        self._sweeps = steady or sweeps
        self._outlines = likely_outlines(view, sweeps) or single_outlines(view)
        self.match = self._best(self._sweeps, None)
        by_chance = min(CHANCE_PER_POINT * len(view), MOST_BY_CHANCE)
        if self.match.clarity < by_chance and not any(each.sure for each in self._outlines):
            self._outlines = single_outlines(view)
            self.match = self._best(self._sweeps, None)

    def match_for(self, k: float) -> Match:
        return self._best([self.view.swept(k)], k)

    def _best(self, sweeps: list[Sweep], k: float | None) -> Match:
        outlines = self._outlines
        judge = _judge_of(self.view, outlines, self._copies)
        if judge is None:
            return self._plain(k)
        supports = np.sqrt(np.sqrt([[each.trust * each.evidence or 1] for each in outlines]))
        tries = [_levels_to_try(sweep) for sweep in sweeps]
        scores = [judge.scores(it.tree, it.cores, at) for it, at in zip(sweeps, tries, strict=True)]
        merits = [supports * _with_margins(each) for each in scores]
        while True:
            best = int(np.argmax([each.max() for each in merits]))
            which, place = divmod(int(merits[best].argmax()), len(tries[best]))
            if merits[best][which, place] <= 0:
                return self._plain(k)
            sweep, level = sweeps[best], int(tries[best][place])
            if self.view.confirms(sweep, level):
                return Match(level, sweep.k, outlines[which], scores[best][which, place])
            for index, levels in enumerate(tries):  # a gap is narrower than it looked
                scores[index][:, levels >= level] = 0
                merits[index] = supports * _with_margins(scores[index]) * (levels < level)

    def _plain(self, k: float | None) -> Match:
        """Nearly every point core."""
        k = k or min(PLAIN_K, max(len(self.view) // 2, 2))
        level = np.quantile(self.view.level_of(k), PLAIN_CORES, method="lower")
        return Match(int(level), k, self._outlines[0])


def _levels_to_try(sweep: Sweep) -> Array:
    first = np.quantile(sweep.cores, LEAST_CORES, method="lower")
    return np.arange(first, sweep.tree[-1, 2] + STRIDE, STRIDE, dtype=np.int32)


def _judge_of(view: Sample, outlines: list[SampleClusters], copies: float) -> Judge | None:
    """None if the outline is all one. Light points are judged by a sample that stands for them."""
    targets = np.array([outline.labels for outline in outlines])
    if targets.min() == targets.max():
        return None
    stride = -(-len(view) // JUDGED)
    heavy = view.weights > stride
    rows = np.flatnonzero(heavy | (splitmix64(np.arange(len(view))) % stride == 0))
    weights = np.where(heavy, view.weights, view.weights * stride)
    return Judge(view.graph, rows, weights[rows], targets.take(rows, axis=1), copies)


def _with_margins(scores: Floats) -> Floats:
    """Favours a level whose neighbours do well too: the whole input will differ from the view."""
    merits, count = scores.copy(), scores.shape[1]
    for reach, weight in MARGINS.items():
        window = np.clip(np.arange(count)[:, None] + np.arange(-reach, reach + 1), 0, count - 1)
        merits += weight / (2 * reach + 1) * scores[:, window].cumsum(axis=2)[:, :, -1]
    return merits
