"""Labelled points to draw, a piece at a time, from files or from a rank's memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpi_cluster.base.arrays import LEFT_OUT, Array, Ints, Points
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.storage.contents import Sliceable

PIECE_VALUES = 1 << 21


class Piece(NamedTuple):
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

    def pieces(self) -> Iterator[Piece]:
        step, held, done = PIECE_VALUES // max(self.dims, 4), len(self.labels), self.first
        for start in range(0, held, step):
            rows = slice(start, min(start + step, held))
            points, labels = self.points(rows), np.asarray(self.labels[rows])
            groups = None if self.groups is None else self.groups[rows]
            if held > self.total:
                kept = np.flatnonzero(labels != LEFT_OUT)
                points, labels = points.take(kept, axis=0), labels[kept]
                groups = None if groups is None else groups[kept]
            if len(points):
                yield Piece(np.arange(done, done := done + len(points)), points, labels, groups)
