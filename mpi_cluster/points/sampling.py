"""Rows chosen by a hash of their number, and rows that repeat."""

import numpy as np

from mpi_cluster.base.arrays import Ints, Points
from mpi_cluster.kernels.points.hashing import first_equal, point_keys, splitmix64


def hashed_rows(total: int, size: int, start: int = 0, stop: int | None = None) -> Ints:
    """Ascending: one row from each of `size` equal runs, so that no order of the rows fools it.

    Only those from `start` to `stop` are worked out.
    """
    stop = total if stop is None else stop
    if size >= total:
        return np.arange(start, stop)
    runs = np.arange(start * size // total, min(stop * size // total + 1, size) + 1)
    edges = runs * (total // size) + runs * (total % size) // size
    offsets = splitmix64(runs[:-1]) % np.diff(edges).astype(np.uint64)
    rows: Ints = edges[:-1] + offsets.astype(np.int64)
    return rows[np.searchsorted(rows, start) : np.searchsorted(rows, stop)]


def first_copies(points: Points) -> Ints:
    """For each row, the first row that equals it."""
    points = np.ascontiguousarray(points)
    return first_equal(points, point_keys(points, 1))
