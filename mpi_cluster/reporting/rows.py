"""Labelled points to draw, a piece at a time, from files or from a rank's memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import LEFT_OUT, Array, Ints, Points
from mpi_cluster.points.cloud import Cloud

PIECE_VALUES = 1 << 21


@dataclass(frozen=True)
class Rows:
    total: int  # on all ranks, less any that were left out
    dims: int
    points: Callable[[int, int], Points]  # from, to
    labels: Callable[[int, int], Array]
    held: int  # the rows to read here, with any that were left out
    first: int = 0  # the points on lower ranks

    @classmethod
    def of_cloud(cls, cloud: Cloud, labels: Array) -> "Rows":
        points, first = cloud.points, cloud.first_row
        return cls(
            cloud.total,
            cloud.dims,
            lambda a, b: points[a:b],
            lambda a, b: labels[a:b],
            len(points),
            first,
        )

    def pieces(self) -> Iterator[tuple[Ints, Points, Array]]:
        """Points and labels, with their numbers among those that were not left out."""
        step, done = PIECE_VALUES // max(self.dims, 4), self.first
        for start in range(0, self.held, step):
            stop = min(start + step, self.held)
            points, labels = self.points(start, stop), self.labels(start, stop)
            if self.held > self.total:
                points, labels = points[labels != LEFT_OUT], labels[labels != LEFT_OUT]
            if len(points):
                yield np.arange(done, done := done + len(points)), points, labels
