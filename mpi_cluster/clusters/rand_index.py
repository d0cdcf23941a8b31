"""How well two labellings of the same few points agree."""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats


def adjusted_rand_index(ours: Array, theirs: Array, weights: Floats | None = None) -> float:
    """With pairs drawn with replacement. `weights` are whole, so no order changes their sums."""
    ours, theirs = (np.unique(each, return_inverse=True)[1] for each in (ours, theirs))
    joint = np.unique(ours * len(theirs) + theirs, return_inverse=True)[1]
    first, second, both = (_share_of_pairs(each, weights) for each in (ours, theirs, joint))
    room = (first + second) / 2 - first * second
    return (both - first * second) / room if room > 0 else 1.0


def _share_of_pairs(labels: Array, weights: Floats | None) -> float:
    """That have one label. It adds in order of size, since the labels' own may follow the ranks."""
    sums = np.bincount(labels, weights, minlength=1)
    return float(np.sort(np.square(sums / max(sums.sum(), 1))).cumsum()[-1])
