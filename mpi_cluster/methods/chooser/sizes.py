"""HDBSCAN's min_cluster_size and cluster_selection_epsilon, from a chooser. Collective."""

import math

import numpy as np

from mpi_cluster.methods.chooser.choice import STRICT, Chooser
from mpi_cluster.methods.chooser.peaks import MOST_LEVELS

TINY = 1e-3  # of the points: chance clusters this small can together outweigh their parent


def min_cluster_size(chooser: Chooser) -> int:
    """Half the smaller side of the least split that is likelier real than chance."""
    if chooser.all_duplicates:
        return 2
    peaks, tree = chooser.best.peaks, chooser.best.peaks.tree
    points = max(tree.mass[0] / chooser.unit, 1)
    heads = np.arange(len(tree.parent))[tree.held]
    heads = heads[(heads > 0) & peaks.heads[heads] & (peaks.margin[heads] > 1)]
    sides = np.minimum(tree.mass[heads], tree.mass[tree.parent[heads]] - tree.mass[heads])
    sides = tree.comm.concatenate(sides) / chooser.unit
    # Past twice the root of the points, a cluster that the tree hides would be lost as well.
    groups = max(tree.comm.total(int(tree.roots[tree.held].sum())) - 1, 1)
    size = min(2 * math.sqrt(points), points / groups / 2)
    if len(sides) and chooser.stands_out:
        typical = np.quantile(sides, 0.5, weights=sides, method="inverted_cdf")
        by_chance = min(1.5 * math.log(points), typical / 2)  # groups this small abound
        size = min(size, max(sides.min() / 2, by_chance))
    return max(chooser.census.in_weight(size), 2)


def least_split(chooser: Chooser, least_size: int) -> float:
    """A cluster_selection_epsilon, where stability alone would shatter clusters; or 0.

    Duplicates are stable without bound.
    """
    if chooser.all_duplicates:
        return 0.0
    peaks, index = chooser.first.peaks, chooser.index
    tree = peaks.tree
    repeated = tree.comm.total(chooser.has_duplicates or bool((tree.death < chooser.floor).any()))
    if not repeated and index.units(least_size) > TINY * index.total:
        return 0.0
    clear = [it.eps for it in (chooser.first, chooser.best) if it.score >= chooser.least_score]
    real = peaks.heads & (peaks.margin > STRICT)  # their splits must stay
    lowest = int(tree.comm.min(peaks.birth[real].min(initial=MOST_LEVELS, keepdims=True))[0])
    found = min(*clear, peaks.ladder.distance_of(lowest - 1)) if clear else 0.0
    return max(found, chooser.floor if repeated else 0.0)
