"""Which rows the page shows: all of them, or a sample in which small clusters survive."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import LEFT_OUT, Array, Ints
from mpi_cluster.kernels.points.hashing import splitmix64
from mpi_cluster.reporting.rows import PIECE_VALUES, pieces, values_at
from mpi_cluster.reporting.stored import Stored
from mpi_cluster.storage.contents import Sliceable

KEPT_MEMBERS = 50  # that each cluster keeps, where there is room
RESERVED_SHARE = 0.5  # the share of a sample that may go to that


@dataclass(frozen=True)
class _Level:
    """One row of a sweep's labels."""

    labels: Sliceable
    level: int
    rows: int

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, rows: slice) -> Array:
        return self.labels[self.level, rows]


@dataclass(frozen=True)
class Membership:
    """The rows as the clusters of one level, or as groups. A negative number is in none."""

    numbers: Sliceable
    sizes: Ints
    first_rows: Ints

    @classmethod
    def of(cls, column: Sliceable, count: int) -> "Membership":
        sizes, first_rows = np.zeros(count, np.int64), np.full(count, len(column))
        for piece in pieces(len(column), PIECE_VALUES):
            numbers = column[piece]
            members = np.flatnonzero(numbers >= 0)
            np.add.at(sizes, numbers[members], 1)
            np.minimum.at(first_rows, numbers[members], members + piece.start)
        return cls(column, sizes, first_rows)


class Sampler:
    def __init__(self, result: Stored) -> None:
        self._points, self._rows = result.points, len(result.labels)
        self.levels = [Membership.of(result.labels, result.count)]
        if sweep := result.sweep:
            self.levels += [
                Membership.of(_Level(sweep.labels, level, self._rows), count)
                for level, count in list(enumerate(sweep.clusters.tolist()))[1:]
            ]
        self.groups: Membership | None = None
        if groups := result.groups:
            self.groups = Membership.of(groups.of_row, len(groups.size))

    def rows(self, size: int) -> Ints:
        """About so many, ascending. A smaller sample is a part of each larger one.

        A hash of its number gives each row an even chance, raised in a small cluster or group.
        """
        memberships = [*self.levels, *filter(None, [self.groups])] if size < self._points else []
        room = RESERVED_SHARE * size / max(len(memberships), 1)
        floors = [(it, min(KEPT_MEMBERS, room / max(len(it.sizes), 1))) for it in memberships]
        reserved = sum(np.minimum(it.sizes, floor).sum() for it, floor in floors)
        share = (size - reserved) / max(self._points, 1)
        chances = [(it, np.append(floor / it.sizes.clip(1), 0)) for it, floor in floors]
        found = [it.first_rows[it.sizes > 0] for it, floor in floors if floor >= 1]
        for piece in pieces(self._rows, PIECE_VALUES):
            draws = (splitmix64(np.arange(piece.start, piece.stop)) >> np.uint64(11)) / 2.0**53
            drawn = draws < share
            for membership, chance in chances:
                drawn |= draws < chance[membership.numbers[piece].clip(-1)]
            found.append(np.flatnonzero(drawn) + piece.start)
        rows: Ints = np.unique(np.concatenate([np.empty(0, np.int64), *found]))
        return rows.compress(values_at(self.levels[0].numbers, rows) != LEFT_OUT)
