"""How well one level of a tree, which is one eps of DBSCAN, holds the tree's peaks.

A level's *score* is the sum, over the peaks that stand apart there, of each one's confidence times
a power of the share of all points that it has gathered. A peak far beyond chance counts for a
fixed amount more, so that no cluster is too small to matter.
"""

import math
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.kernels.base.labels import number_keys
from mpi_cluster.methods.chooser.peaks import MOST_LEVELS, STEP, Peaks, confidence
from mpi_cluster.parallel.route import Route

POWER = 0.65  # under 1, so that two clusters score more than their union
BEYOND_DOUBT, BONUS = 3, 0.1  # at so many times the bar, a peak scores so much more
SAFETY = 0.7  # a level must do well this many standard errors of the density higher up too
NEARLY = 0.85  # of the best score: levels among which a background's start is looked for
WINDOW = 0.5  # of log density, on each side of a level, in which its points are counted
VALLEY = 0.2  # the dip in the root of that count that marks a background
GRADES = 16  # of confidence
QUANTUM = 2.0**-32  # scores are summed in fixed point
SPAN = MOST_LEVELS + 2


@dataclass(frozen=True)
class Level:
    level: int
    score: float


def best_level(peaks: Peaks, masses: Ints | None, unit: float) -> Level:
    """Collective."""
    comm = peaks.tree.comm
    scores = _scores(peaks, *_arrivals(peaks, masses))
    safety = SAFETY / STEP / math.sqrt(max(peaks.k - 1, 1))
    ladder = np.arange(len(scores))
    scores = (scores + np.interp(ladder + safety, ladder, scores)) / 2
    best = int(scores.argmax())

    # Above a cluster's own rim, score grows only by taking in the background. Between the two
    # few points arrive, and at twice the fewest, a point is as likely of one as of the other.
    standing = (peaks.margin > 1) & peaks.standing_at(best)
    lowest = comm.max(peaks.summit[standing].max(initial=0, keepdims=True))[0]
    poorer = np.flatnonzero(scores[:best] < NEARLY * scores[best])
    candidates = np.arange(min(max(math.ceil(lowest), poorer.max(initial=-1) + 1), best), best + 1)
    below = np.cumsum(comm.sum(_sums(peaks.levels, masses, SPAN)))
    window = round(WINDOW / STEP)
    arriving = below[np.minimum(candidates + window, SPAN - 1)]
    arriving -= np.where(candidates > window, below[np.maximum(candidates - window, 0)], 0)
    roots = np.sqrt(arriving / unit / peaks.k)  # of independent counts: their scatter is a half
    fewest = int(roots.argmin())
    clear = roots[fewest:].max() - roots[fewest] > VALLEY or not roots[fewest]
    rim = int(candidates[np.argmax(arriving // 2 <= arriving[fewest])])
    return Level(rim if clear else best, float(scores[best]))


def full_score(peaks: Peaks, strictness: float = 1, level: int | None = None) -> float:
    """If each peak had all its points: of every peak, or of those standing at `level`. Collective.

    `strictness` raises the bar.
    """
    tree, margin = peaks.tree, peaks.margin / strictness
    heads = np.arange(len(tree.parent))[tree.held]
    heads = heads[peaks.heads[heads]]
    sure, others, joined = confidence(margin[heads]), heads > 0, np.zeros(len(margin), np.int64)
    taken = (sure * tree.mass[heads]).astype(np.int64)
    np.add.at(joined, peaks.branch[tree.parent[heads[others]]], taken[others])
    own = np.maximum(tree.mass - tree.agreed(joined, "sum"), 0)[heads] / max(tree.mass[0], 1)
    sure[~others] = tree.comm.max(sure[others].max(initial=0, keepdims=True))
    values = sure * own**POWER + BONUS * confidence(margin[heads] / BEYOND_DOUBT) * others
    if level is not None:
        values *= peaks.standing_at(level)[heads]
    return tree.comm.total(int(np.rint(values / QUANTUM).astype(np.int64).sum())) * QUANTUM


def _sums(places: Array, masses: Ints | None, count: int) -> Ints:
    if masses is None:
        return np.bincount(places, minlength=count)
    sums = np.zeros(count, np.int64)
    np.add.at(sums, places, masses)
    return sums


def _arrivals(peaks: Peaks, masses: Ints | None) -> tuple[Ints, Ints, Ints]:
    """The branch, level and mass of each arrival, in that order. One rank has all of a branch's."""
    tree, comm = peaks.tree, peaks.tree.comm
    firsts = peaks.branch.astype(np.int64) * SPAN
    keys = np.maximum(
        firsts[tree.clusters] + peaks.levels, (firsts + peaks.joins_at)[tree.clusters]
    )
    keys, places = number_keys(keys)
    joining = np.arange(len(tree.parent))[tree.held]
    joining = joining[peaks.heads[joining] & (joining > 0)]
    amounts = np.concatenate([_sums(places, masses, len(keys)), tree.mass[joining]])
    keys = np.concatenate([keys, firsts[tree.parent[joining]] + peaks.birth[joining]])
    if comm.size > 1:
        route = Route(
            comm, np.where(keys < tree.shared * SPAN, keys // SPAN % comm.size, comm.rank)
        )
        keys, amounts = route.forward(keys), route.forward(amounts)
    keys, places = np.unique(keys, return_inverse=True)
    return keys // SPAN, keys % SPAN, _sums(places, amounts, len(keys))


def _scores(peaks: Peaks, branches: Ints, levels: Ints, amounts: Ints) -> Floats:
    """By level. The highest peak is as sure as the surest other that stands at that level."""
    tree, comm = peaks.tree, peaks.tree.comm
    first = np.diff(branches, prepend=-1) != 0
    heads, place = branches[first], np.cumsum(first) - 1
    gathered = np.cumsum(amounts)  # if it wraps round, the differences are still right
    gathered -= (gathered - amounts)[first][place]
    sure, root = confidence(peaks.margin[heads]), heads == 0
    bonus = BONUS * confidence(peaks.margin[heads] / BEYOND_DOUBT) * ~root
    weights = (
        sure / max(tree.mass[0], 1) ** POWER + bonus / np.maximum(tree.mass[heads], 1) ** POWER
    )
    values = np.rint(weights[place] * gathered**POWER / QUANTUM).astype(np.int64)
    ends = np.where(root, SPAN - 1, peaks.birth[heads])
    count = comm.most(np.r_[levels, ends[~root]].max(initial=0)) + 1
    ends = np.minimum(ends, count)

    changes = np.zeros((2, count + 1), np.int64)  # for the other peaks, and for the highest
    gains = values - np.where(first, 0, np.roll(values, 1))
    np.add.at(changes, (root[place].astype(np.intp), levels), gains)
    np.subtract.at(changes, (root.astype(np.intp), ends), values[np.roll(first, -1)])
    others, highest = np.cumsum(comm.sum(changes), axis=1)[:, :-1] * QUANTUM

    standing, grades = (
        np.zeros((GRADES + 1, count + 1), np.int64),
        np.rint(sure * GRADES).astype(int),
    )
    np.add.at(standing, (grades, levels[first]), ~root * 1)
    np.subtract.at(standing, (grades, ends), ~root * 1)
    present = np.cumsum(comm.sum(standing), axis=1)[:, :-1] > 0
    rivals = (present * np.arange(GRADES + 1)[:, None]).max(axis=0) / GRADES
    return np.asarray(others + rivals * highest)
