"""Sets of indices, as arrays with a (start, stop) row for each interval, ascending and disjoint."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mpi_cluster.base.arrays import Ints, starts_of

Intervals: TypeAlias = Ints
Patch: TypeAlias = tuple[
    Intervals, ...
]  # the cells of a dataset that lie in these intervals on each axis

ENDLESS = 2**62  # beyond any index, with room to add one


def union(*pairs: ArrayLike) -> Intervals:
    """Merge (start, stop) pairs in any order, which may overlap or be empty."""
    arrays = [np.asarray(each, np.int64).reshape(-1, 2) for each in pairs]
    intervals = np.concatenate([np.empty((0, 2), np.int64), *arrays])
    intervals = intervals[intervals[:, 0] < intervals[:, 1]]
    if not len(intervals):
        return intervals
    starts, stops = np.sort(intervals, axis=0).T
    apart = starts[1:] > stops[:-1]
    return np.column_stack([starts[np.r_[True, apart]], stops[np.r_[apart, True]]])


def complement(intervals: Intervals, length: int = ENDLESS) -> Intervals:
    return union(np.minimum(np.r_[0, intervals.ravel(), length], length))


def intersection(one: Intervals, other: Intervals) -> Intervals:
    return complement(union(complement(one), complement(other)))


def size(intervals: Intervals) -> int:
    return int(np.diff(intervals).sum())


def holds(intervals: Intervals, index: int) -> bool:
    return bool(np.searchsorted(intervals.ravel(), index, "right") % 2)


def carried(intervals: Intervals, origin: Intervals, image: Intervals) -> Intervals:
    """Where `intervals` go if the n-th index of `origin` goes to the n-th of `image`."""
    intervals = intersection(intervals, origin)
    before, image_before = starts_of(np.diff(origin)[:, 0]), starts_of(np.diff(image)[:, 0])
    home = np.searchsorted(origin[:, 0], intervals[:, :1], "right") - 1
    ordinals = np.minimum(intervals - origin[home, 0] + before[home], image_before[-1])
    home = np.searchsorted(image_before, ordinals, "right") - 1
    places = ordinals - image_before[home] + np.r_[image[:, 0], ENDLESS][home]
    return intersection(union(places), image)


def whole_patch(shape: tuple[int, ...]) -> Patch:
    return tuple(union([0, length]) for length in shape)
