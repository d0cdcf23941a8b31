"""Sets of indices as runs: an array with a (start, stop) row for each, ascending and apart."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mpi_cluster.base.arrays import Ints, starts_of

Runs: TypeAlias = Ints
Patch: TypeAlias = tuple[Runs, ...]  # the cells of a dataset that lie in these runs on each axis

ENDLESS = 2**62


def union(*pairs: ArrayLike) -> Runs:
    """Of (start, stop) pairs in any order, which may overlap or be empty."""
    arrays = [np.asarray(each, np.int64).reshape(-1, 2) for each in pairs]
    runs = np.concatenate([np.empty((0, 2), np.int64), *arrays])
    runs = runs[runs[:, 0] < runs[:, 1]]
    if not len(runs):
        return runs
    starts, stops = np.sort(runs, axis=0).T
    apart = starts[1:] > stops[:-1]
    return np.column_stack([starts[np.r_[True, apart]], stops[np.r_[apart, True]]])


def complement(runs: Runs, length: int = ENDLESS) -> Runs:
    return union(np.minimum(np.r_[0, runs.ravel(), length], length))


def intersection(one: Runs, other: Runs) -> Runs:
    return complement(union(complement(one), complement(other)))


def size(runs: Runs) -> int:
    return int(np.diff(runs).sum())


def holds(runs: Runs, index: int) -> bool:
    return bool(np.searchsorted(runs.ravel(), index, "right") % 2)


def carried(runs: Runs, origin: Runs, image: Runs) -> Runs:
    """Where `runs` go if the n-th index of `origin` goes to the n-th of `image`."""
    runs = intersection(runs, origin)
    before, image_before = starts_of(np.diff(origin)[:, 0]), starts_of(np.diff(image)[:, 0])
    home = np.searchsorted(origin[:, 0], runs[:, :1], "right") - 1
    ordinals = np.minimum(runs - origin[home, 0] + before[home], image_before[-1])
    home = np.searchsorted(image_before, ordinals, "right") - 1
    places = ordinals - image_before[home] + np.r_[image[:, 0], ENDLESS][home]
    return intersection(union(places), image)


def whole_patch(shape: tuple[int, ...]) -> Patch:
    return tuple(union([0, length]) for length in shape)
