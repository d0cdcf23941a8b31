"""DBSCAN from its definition, over all pairs, sharing no code with the package."""

import numpy as np


def reduced_distances(a, b, metric="euclidean", periodic=None):
    """Summed in float64, in column order; Euclidean ones stay squared."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    total = np.zeros((len(a), len(b)))
    periods = periodic if isinstance(periodic, list) else [periodic] * a.shape[1]
    with np.errstate(over="ignore"):
        for axis, period in enumerate(periods):
            gap = np.abs(a[:, axis, None] - b[None, :, axis])
            if period:
                gap = np.minimum(gap % period, period - gap % period)
            if metric == "chebyshev":
                total = np.maximum(total, gap)
            else:
                total += gap * gap if metric == "euclidean" else gap
    return total


def in_reach(a, b, eps, metric="euclidean", periodic=None):
    return reduced_distances(a, b, metric, periodic) <= (
        eps * eps if metric == "euclidean" else eps
    )


def labels_of_graph(near, min_samples, weights=None):
    core = (near.sum(axis=1) if weights is None else near @ weights) >= min_samples
    labels, count = np.full(len(near), -1), 0
    for seed in np.flatnonzero(core):
        if labels[seed] >= 0:
            continue
        frontier = [seed]
        while len(frontier):
            reached = near[frontier].any(axis=0) & (labels < 0)
            labels[reached] = count
            frontier = np.flatnonzero(reached & core)
        count += 1
    return labels, core


def brute_dbscan(points, eps, min_samples, metric="euclidean", periodic=None, weights=None):
    return labels_of_graph(in_reach(points, points, eps, metric, periodic), min_samples, weights)
