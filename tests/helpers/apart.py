"""References for groups, times and halos, from all pairs."""

import numpy as np
from reference import in_reach, labels_of_graph


def brute_apart(points, eps, min_samples, groups=None, times=None, window=0, periodic=None):
    """DBSCAN's labels, where neighbours also share a group and a window of time."""
    near = in_reach(points, points, eps, periodic=periodic)
    if groups is not None:
        near &= np.asarray(groups)[:, None] == np.asarray(groups)
    if times is not None:
        near &= abs(times[:, None] - times) <= window
    return labels_of_graph(near, min_samples)[0]


def by_first_row(labels, least=1):
    """Without the clusters under `least` rows, and numbered by their first rows."""
    names, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
    kept = (names >= 0) & (sizes >= least)
    numbers = np.full(len(names), -1)
    numbers[kept] = firsts[kept].argsort().argsort()
    return numbers[names.searchsorted(labels)]


def each_alone(groups, labels_of):
    """From the labels of each group's rows to labels that are unique across groups."""
    labels = np.full(len(groups), -1)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        own = labels_of(rows)
        labels[rows] = np.where(own < 0, -1, own + labels.max() + 1)
    return by_first_row(labels)
