"""Long columns, and labelled points to draw, a piece at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpi_cluster.base.arrays import LEFT_OUT, Array, Ints, Points
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.storage.contents import Sliceable

PIECE_VALUES = 1 << 21  # 16 MB of float64
LOOKUP_VALUES = 1 << 16  # the most that are read for the sake of one


def pieces(total: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, total)) for start in range(0, total, step))


def values_at(column: Sliceable, rows: Ints | Sequence[int]) -> Array:
    """`column[rows]`, where rows that lie close together are read at once."""
    blank, (distinct, places) = column[:0], np.unique(rows, return_inverse=True)
    step = max(LOOKUP_VALUES // max(math.prod(blank.shape[1:]), 1), 1)
    runs = np.split(distinct, np.flatnonzero(np.diff(distinct // step)) + 1)
    parts = [column[run[0] : run[-1] + 1][run - run[0]] for run in runs if len(run)]
    return np.concatenate(parts)[places] if parts else blank


class PointBatch(NamedTuple):
    numbers: Ints  # among all the points that were not left out
    points: Points
    labels: Array
    groups: Array | None


@dataclass(frozen=True)
class Rows:
    total: int  # on all ranks, less any that were left out
    dims: int
    points: Callable[[slice], Points]
    labels: Sliceable | range  # of the rows that are read here, with any that were left out
    groups: Sliceable | None = None
    first: int = 0  # the points on lower ranks

    @classmethod
    def of_cloud(cls, cloud: Cloud, labels: Array) -> "Rows":
        points = cloud.points.__getitem__
        return cls(cloud.total, cloud.dims, points, labels, cloud.groups, cloud.first_row)

    def pieces(self) -> Iterator[PointBatch]:
        step, held, done = PIECE_VALUES // max(self.dims, 4), len(self.labels), self.first
        for rows in pieces(held, step):
            points, labels = self.points(rows), np.asarray(self.labels[rows])
            groups = None if self.groups is None else self.groups[rows]
            if held > self.total:
                kept = np.flatnonzero(labels != LEFT_OUT)
                points, labels = points.take(kept, axis=0), labels[kept]
                groups = None if groups is None else groups[kept]
            if len(points):
                yield PointBatch(
                    np.arange(done, done := done + len(points)), points, labels, groups
                )
