"""Embedded points that may be directions without their float64 copy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points
from mpi_cluster.kernels.points.hashing import first_equal, point_keys

PIECE_VALUES = 1 << 17  # a megabyte of float64, which stays in cache


@dataclass(frozen=True)
class Vectors:
    """With `divisors`, a row's first `divided` columns stand for themselves over its divisor."""

    points: Points
    divisors: Floats | None = None
    divided: int = 0

    def __len__(self) -> int:
        return len(self.points)

    def moved(self, move: Callable[[Array], Array]) -> "Vectors":
        """With the rows that `move` makes of any column."""
        divisors = None if self.divisors is None else move(self.divisors)
        return Vectors(move(self.points), divisors, self.divided)

    def take(self, rows: Array) -> "Vectors":
        return self.moved(lambda column: column.take(rows, axis=0))

    def plain(self) -> Points:
        """The points that they stand for."""
        if self.divisors is None:
            return self.points
        points = self.points.astype(np.float64)
        points[:, : self.divided] /= self.divisors[:, None]
        return points

    def exact(self, rows: Array) -> Floats:
        return self.take(rows).plain().astype(np.float64, copy=False)

    def pieces(self, count: int, values: int = PIECE_VALUES) -> list[slice]:
        """So many rows in runs, each short enough for its float64 copy to stay in cache."""
        step = -(-values // self.points.shape[1])
        return [slice(start, start + step) for start in range(0, max(count, 1), step)]

    def keys(self, threads: int) -> Array:
        """`point_keys` of the points that they stand for."""
        return point_keys(self.points, threads, self.divisors, self.divided)

    def first_equal(self, keys: Array) -> Ints:
        """For each row, the first that stands for the same point. `keys` are their hashes."""
        return first_equal(self.points, keys, self.divisors, self.divided)
