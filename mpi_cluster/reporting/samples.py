"""Samples of a few clusters or groups, picked by a hash of the rows."""

import numpy as np

from mpi_cluster.base.arrays import Array, Ints, Points
from mpi_cluster.kernels.points.hashing import splitmix64
from mpi_cluster.reporting.team import Team


class Samples:
    """Of the sets with these `keys` and `sizes`: all their points, or about `most` of each."""

    def __init__(self, keys: Ints, sizes: Ints, most: int, dims: int) -> None:
        self._keys, self._shares, self._room = keys, most / sizes, 2 * most * len(keys)
        self._parts: list[list[Array]] = [
            [np.empty(0, np.int64), np.empty((0, dims)), np.empty(0, np.int64)]
        ]

    def pick(self, numbers: Ints, keys: Array) -> tuple[Ints, Ints]:
        """The rows of a piece that are in a sample, and the place of each one's set."""
        rows, order = np.flatnonzero(np.isin(keys, self._keys)), np.argsort(self._keys)
        owners = order[np.searchsorted(self._keys, keys[rows], sorter=order)]
        draws = splitmix64(numbers[rows]) / 2.0**64
        drawn = np.flatnonzero(draws < self._shares[owners])[: self._room]
        self._room -= len(drawn)
        return rows[drawn], owners[drawn]

    def keep(self, owners: Ints, projected: Points, labels: Array) -> None:
        self._parts.append([owners, projected, labels])

    def gather(self, team: Team) -> None:
        """Bring every rank's to rank 0, in row order."""
        self._parts = [team.gather(*map(np.concatenate, zip(*self._parts, strict=True)))]

    def of(self, place: int) -> tuple[Points, Ints]:
        """The projected points and the labels of one, once gathered."""
        ((owners, projected, labels),) = self._parts
        rows = np.flatnonzero(owners == place)
        return projected.take(rows, axis=0), labels[rows]
