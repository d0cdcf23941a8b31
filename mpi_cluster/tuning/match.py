"""The eps and min_samples with which DBSCAN comes closest to a view's outline."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.arrays import Floats
from mpi_cluster.cloud import splitmix64
from mpi_cluster.kernels.sweep import Judge
from mpi_cluster.tuning.outline import Outline
from mpi_cluster.tuning.view import View

KS = (4, 6, 8, 12, 16, 24, 32, 48, 64)  # up to a third of the points
TINY_VIEW = 24  # under this, groups of three are looked for too
OUTLINES = 4  # the best supported are tried
MARGINS = {1: 0.3, 6: 0.05}  # the weight of the mean score within so many tries on each side
STRIDE = 2  # levels between tries
JUDGED = 2500  # points
LEAST_CORES = 0.1
PLAIN_K = 8  # where nothing stands out, for one cluster with:
PLAIN_CORES = 0.95


@dataclass(frozen=True)
class Match:
    level: int  # of eps
    k: float  # min_samples, in the view's typical weights
    clusters: int = 0  # in the outline; 0 where there was none to match
    score: float = 0  # the outline's evidence, times DBSCAN's agreement with it
    clarity: float = 0  # the same, from 0 to 1 whatever the number of clusters


class Matcher:
    def __init__(self, view: View) -> None:
        """The view must have a gap between two points."""
        self._view = view
        ks = [3] * (len(view) < TINY_VIEW) + [k for k in KS if 3 * k <= len(view)]
        self._sweeps = [view.swept(k) for k in ks]
        outlines = [Outline.of(view, sweep) for sweep in self._sweeps]
        outlines.sort(key=lambda outline: -outline.evidence)
        self._outlines = [each for each in outlines[:OUTLINES] if each.evidence] or outlines[:1]
        self._judge = _judge_of(view, self._outlines)

    def best(self, k: float | None = None) -> Match:
        """For any k, or for the one given, in typical weights."""
        view, outlines, judge = self._view, self._outlines, self._judge
        best, match = 0.0, self.plain(k)
        if judge is None:
            return match
        supports = np.sqrt(np.sqrt([[outline.evidence or 1] for outline in outlines]))
        for sweep in self._sweeps if k is None else [view.swept(k)]:
            first = np.quantile(sweep.cores, LEAST_CORES, method="lower")
            levels = np.arange(first, sweep.tree[-1, 2] + STRIDE, STRIDE, dtype=np.int32)
            agreement = judge.scores(sweep.tree, sweep.cores, levels)
            merits = supports * _with_margins(agreement)
            which, place = divmod(int(merits.argmax()), len(levels))
            if merits[which, place] > best:
                best, outline = merits[which, place], outlines[which]
                score = outline.evidence * agreement[which, place]
                clarity = score / (outline.separation or 1)
                match = Match(int(levels[place]), sweep.k, outline.count, score, clarity)
        return match

    def plain(self, k: float | None = None) -> Match:
        """Nearly every point core."""
        k = k or min(PLAIN_K, max(len(self._view) // 2, 2))
        return Match(int(np.quantile(self._view.level_of(k), PLAIN_CORES, method="lower")), k)


def _judge_of(view: View, outlines: list[Outline]) -> Judge | None:
    """None if the outline is all one. Light points are judged by a sample that stands for them."""
    targets = np.array([outline.target(view) for outline in outlines])
    if targets.min() == targets.max():
        return None
    stride = -(-len(view) // JUDGED)
    heavy = view.weights > stride
    rows = np.flatnonzero(heavy | (splitmix64(np.arange(len(view))) % stride == 0))
    weights = np.where(heavy, view.weights, view.weights * stride)
    return Judge(view.graph, rows, weights[rows], targets.take(rows, axis=1))


def _with_margins(scores: Floats) -> Floats:
    """Favours a level whose neighbours do well too: the whole input will differ from the view."""
    merits, count = scores.copy(), scores.shape[1]
    for reach, weight in MARGINS.items():
        window = np.clip(np.arange(count)[:, None] + np.arange(-reach, reach + 1), 0, count - 1)
        merits += weight / (2 * reach + 1) * scores[:, window].cumsum(axis=2)[:, :, -1]
    return merits
