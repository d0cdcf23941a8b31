"""The clusters of a view as one would draw them, free of DBSCAN's single density threshold."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.kernels.dbscan.sweep import basins
from mpi_cluster.methods.dbscan.automatic.sample import Sample, Sweep

BEST = 4  # of the outlines, one for each k, so many are tried
STRICT = 1.5  # times the scatter by chance, which halves every prominence
SECOND_CHOICE = 0.7  # the trust in a strict outline, or in a faint background
SURE = 3  # a prominence that chance does not reach in a basin of so many points:
SURE_MASS = 30

LEAST_K = 8  # for the background's density
BAND = 0.4  # half a band of the histogram, in doublings of the neighbours
LEAST_KINK = 1.5  # in square roots of counts, so three standard deviations
PLAIN_KINK = 1.3  # the outer bands' geometric mean over the inner one; under it, a kink is faint
MOST_TIES = 0.1  # the share of points at their basin's median level, short of a lattice


@dataclass(frozen=True)
class SampleClusters:
    k: int
    labels: Array  # 0 for the background, then the basins
    count: int = 1
    separation: float = 0  # the share of pairs of points that are in different basins
    evidence: float = 0  # the same, with each basin discounted by the doubt that it is real
    sure: bool = False  # whether two basins are beyond doubt
    trust: float = 1


def likely_outlines(view: Sample, sweeps: list[Sweep]) -> list[SampleClusters]:
    """The best supported first. Empty where no sweep shows two basins."""

    def ranked(scatter: float) -> list[SampleClusters]:
        drawn = [_basins_of(view, sweep, scatter) for sweep in sweeps]
        return sorted((each for each in drawn if each.evidence), key=lambda each: -each.evidence)

    drawn = ranked(1)[:BEST] + [replace(each, trust=SECOND_CHOICE) for each in ranked(STRICT)[:1]]
    return [variant for outline in drawn for variant in _with_backgrounds(view, outline)]


def single_outlines(view: Sample) -> list[SampleClusters]:
    """One cluster, in its background if it has one."""
    return _with_backgrounds(view, SampleClusters(LEAST_K, np.ones(len(view), np.int64)))[:1]


def _basins_of(view: Sample, sweep: Sweep, scatter: float) -> SampleClusters:
    k = int(sweep.k)
    names, heights = basins(sweep.tree, sweep.cores, view.weights, scatter * view.spreads(k), k)
    is_name = names == np.arange(len(names))
    labels = np.cumsum(is_name)[names]
    masses, heights = np.bincount(labels, view.weights)[1:], np.maximum(heights[is_name], 1)
    shares = masses / math.fsum(masses)
    apart = shares * (1 - shares)
    evidence = math.fsum(apart * (1 - 1 / (heights * heights)))
    sure = np.count_nonzero((heights > SURE) & (masses >= SURE_MASS)) > 1
    return SampleClusters(k, labels, len(masses), math.fsum(apart), evidence, bool(sure))


def _with_backgrounds(view: Sample, outline: SampleClusters) -> list[SampleClusters]:
    """The outline less its background. A faint one gives a second, less trusted outline."""
    for k, kink in ((LEAST_K, PLAIN_KINK), (outline.k, PLAIN_KINK), (outline.k, 1)):
        background = _background(view, outline.labels, max(k, LEAST_K), kink)
        if background.any():
            less = replace(outline, labels=np.where(background, 0, outline.labels))
            faint = kink < PLAIN_KINK
            return [outline, replace(less, trust=less.trust * SECOND_CHOICE)] if faint else [less]
    return [outline]


def _background(view: Sample, labels: Array, k: int, kink: float) -> Bools:
    """The points beyond a kink in the histogram of levels, each taken from its basin's median.

    In a cluster's own tail, that histogram falls ever faster. Where it flattens out again, points
    of another density have taken over.
    """
    levels, sizes = view.level_of(k).astype(np.int32), np.bincount(labels)
    ordered = levels[np.lexsort((levels, labels))]
    excess = levels - ordered[np.cumsum(sizes) - (sizes + 1) // 2][labels]
    if view.weighted and np.mean(excess == 0) > MOST_TIES:  # a lattice's levels are all kinks
        return np.zeros(len(view), np.bool_)
    half = int(BAND * np.median(view.spreads(k))) + 1
    edges = np.arange(excess.max() + 1) + half * np.array([[-3], [-1], [1], [3]])
    below, within, above = np.diff(np.searchsorted(np.sort(excess), edges, "right"), axis=0)
    kinks = np.sqrt(np.sqrt(below * above)) - np.sqrt(kink * within)
    return np.asarray((excess > kinks.argmax()) & (kinks.max() > LEAST_KINK))
