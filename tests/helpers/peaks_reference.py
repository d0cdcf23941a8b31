"""The method `peaks` from its definition, on a full matrix of distances.

It is given the scale of the levels and the bar, which come from a sample, and the keys for ties.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse.csgraph import connected_components

from mpi_cluster.methods.peaks import background as rule


@dataclass(eq=False)
class Branch:
    points: np.ndarray
    birth: float
    children: list = field(default_factory=list)

    def all(self):
        return [self, *(each for child in self.children for each in child.all())]


def tree_of(edges, weights, least):
    """The root, and each point's exit. The diagonal of `edges` is where a point first exists."""
    exits = np.empty(len(edges))

    def grown(points, birth):
        branch = Branch(points, birth)
        for level in np.unique(edges[np.ix_(points, points)])[::-1]:
            exits[points] = np.minimum(level, birth)
            linked = edges[np.ix_(points, points)] < level
            parts = connected_components(linked, directed=False)[1]
            parts = [points[(parts == it) & linked.diagonal()] for it in np.unique(parts)]
            parts = [part for part in parts if weights[part].sum() >= least]
            if len(parts) != 1:
                branch.children = [grown(part, level) for part in parts]
                break
            points = parts[0]
        return branch

    # Only the levels of a spanning tree matter, so the edges are first lowered to their minimax.
    for middle in range(len(edges)):
        edges = np.minimum(edges, np.maximum(edges[:, middle, None], edges[middle]))
    return grown(np.arange(len(edges)), math.inf), exits


def contrast(branch, levels, weights, level_of):
    def excess(each):
        heights = levels.astype(float)
        for child in each.children:
            heights[child.points] = level_of(child.birth)
        own = weights[each.points] @ (level_of(each.birth) - heights[each.points])
        return own + max(map(excess, each.children), default=0)

    return excess(branch) / weights[branch.points].sum()


def peaks_of(root, stands):
    """The peaks, and the greatest branches that do not stand."""

    def forks(branch):
        return any(sum(map(stands, each.children)) > 1 for each in branch.all())

    def peaks(branch):
        if not forks(branch):
            return [branch]
        return [peak for child in filter(stands, branch.children) for peak in peaks(child)]

    standing = filter(stands, root.all())
    return peaks(root), [it for each in standing for it in each.children if not stands(it)]


def beyond_chance(root, contrasts, weights, unit, relief):
    found = 1
    for _ in range(8):
        passed = {}
        for each in root.all():
            points = max(weights[each.points].sum() / unit, 1)
            surprise = max(math.log(max(weights.sum() / unit, 1) / points / found), 0)
            bar = relief.bar(np.array([points]), np.array([surprise]))[0]
            passed[each] = each.birth == math.inf or contrasts[each] * relief.step > bar
        standing = {each for each in passed if any(passed[it] for it in each.all())}
        found, before = len(peaks_of(root, standing.__contains__)[0]), found
        if found <= before:
            break
    return standing.__contains__


def climb(distances, keys, exits, peaks, bumps):
    """Each point's peak, and its exit once the bumps are levelled."""
    owners, levelled = np.full(len(exits), -1), exits.copy()
    together = {point: [point] for point in range(len(exits))}
    for bump in bumps:
        levelled[bump.points] = bump.birth
        together |= dict.fromkeys(bump.points.tolist(), bump.points)
    for number, peak in enumerate(peaks):
        owners[peak.points] = number
    for point in np.argsort(levelled).tolist():
        if owners[point] < 0:
            higher = np.flatnonzero(levelled < levelled[point])
            steps = distances[np.ix_(together[point], higher)].min(axis=0)
            owners[point] = owners[higher[np.lexsort((keys[higher], steps))[0]]]
    return owners, levelled


def quantile(values, weights, share):
    order = np.argsort(values)
    return values[order][np.argmax(np.cumsum(weights[order]) >= share * weights.sum())]


def background(levels, weights, free, tops, unit, relief, tested):
    """Its level, or None."""
    order = np.argsort(levels)
    ascending, mass = levels[order], (weights * free)[order]
    kept = mass.sum() - max(rule.SPARSEST * mass.sum(), unit * relief.k / 2)
    if kept < unit * relief.k:
        return None
    mass = np.diff(np.minimum(np.cumsum(mass), kept), prepend=0)
    volumes = mass * np.exp((ascending - ascending.max()) * relief.step)
    lower, level, upper = (quantile(ascending, volumes, share) for share in (0.25, 0.5, 0.75))
    depth = level - quantile(np.rint(tops), np.ones(len(tops)), 0.5)
    unevenness = (upper - lower) * relief.step / 1.35 / relief.scatter
    if level * relief.step <= (dimension := relief.ladder.dimension) * math.log(rule.RESOLVED):
        return None
    if depth * relief.step <= rule.LEAST_DEPTH:
        is_even = unevenness < rule.MOST_UNEVEN and kept >= rule.LEAST_EVEN * unit * relief.k
        return level if len(tops) == 1 and tested and is_even else None
    low, not_high = 3 * (level - levels) <= depth, 3 * (level - levels) <= 2 * depth
    crowding = weights[low & free].sum() / (weights[not_high & ~low].sum() + unit)
    evidence = crowding * depth * relief.step * min(2 / dimension, 1) / max(unevenness, 1)
    return level if evidence > rule.EVIDENCE else None


def in_order(labels):
    numbers = {-1: -1}
    return np.array([numbers.setdefault(each, len(numbers) - 1) for each in labels.tolist()])


def by_density(distances, keys, weights, k, prominence, unit, relief):
    def level_of(distance):
        return int(relief.ladder.level_of(np.array([distance]))[0])

    order = np.argsort(distances, axis=1)
    enough = np.argmax(np.cumsum(weights[order], axis=1) >= (k - 0.5) * unit, axis=1)
    cores = np.sort(distances, axis=1)[np.arange(len(keys)), enough]
    edges = np.maximum(distances, np.maximum.outer(cores, cores))
    root, exits = tree_of(edges, weights, (min(max(k // 2, 3), k) - 0.5) * unit)
    levels = np.array([level_of(each) for each in exits])
    for branch in root.all():  # children come later, and overwrite
        piled = branch.points[exits[branch.points] == 0]
        levels[piled] = min(level_of(relief.ladder.usual), level_of(branch.birth))
    contrasts = {each: contrast(each, levels, weights, level_of) for each in root.all()}

    def is_prominent(each):
        rise = (level_of(each.birth) - levels[each.points].min()) * relief.step
        return each is root or rise >= prominence

    tested = prominence == "auto"
    stands = beyond_chance(root, contrasts, weights, unit, relief) if tested else is_prominent
    peaks, bumps = peaks_of(root, stands)
    owners, levelled = climb(distances, keys, exits, peaks, bumps)
    tops = [min(level_of(b.birth) - contrasts[b] for b in p.all() if stands(b)) for p in peaks]
    free = np.ones(len(keys), bool)
    for peak in peaks if len(peaks) > 1 else ():
        free[peak.points] = False
    plateau = background(levels, weights, free, np.array(tops), unit, relief, tested)
    for number, top in enumerate(tops):
        own = owners == number
        if plateau is None:
            lower, upper = (quantile(levels[own], weights[own], it) for it in (0.25, 0.75))
            noise = levels > upper + 3 * max(upper - lower, relief.scatter / relief.step)
        else:
            flat = np.where(levelled > exits, list(map(level_of, levelled)), levels)
            noise = flat > plateau - min(rule.RISE * (plateau - top), rule.MOST_RISE / relief.step)
            noise |= (plateau - top) * relief.step <= rule.LEAST_DEPTH
        owners[own & noise] = -1
    return in_order(owners)


def by_heights(distances, keys, heights, k, prominence):
    """Of distinct points."""
    depths, linked = heights.max() - heights, np.zeros(distances.shape, bool)
    for point, row in enumerate(distances):
        linked[point, np.lexsort((keys, row))[:k]] = True
    edges = np.where(linked | linked.T, np.maximum.outer(depths, depths), math.inf)
    root, exits = tree_of(edges, np.ones(len(keys)), 1)
    found = peaks_of(root, lambda it: it.birth - exits[it.points].min() >= prominence * (1 - 1e-9))
    return in_order(climb(distances, keys, exits, *found)[0])
