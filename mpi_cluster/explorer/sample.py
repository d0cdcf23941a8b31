"""Which rows the page shows: all of them, or a sample in which small clusters survive."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import LEFT_OUT, Array, Ints
from mpi_cluster.points.sampling import splitmix64
from mpi_cluster.reporting.rows import PIECE_VALUES
from mpi_cluster.reporting.stored import Stored

MEMBERS = 50  # that each cluster keeps, where there is room
RESERVE = 0.5  # the share of a sample that may go to that


def pieces(total: int, step: int = PIECE_VALUES) -> Iterator[slice]:
    return (slice(start, min(start + step, total)) for start in range(0, total, step))


def values_at(read: Callable[[slice], Array], rows: Ints) -> Array:
    """Some ascending rows of a stored column, which is read a piece at a time."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows // PIECE_VALUES)) + 1) if len(rows) else []
    parts = [read(slice(run[0], run[-1] + 1))[run - run[0]] for run in runs]
    return np.concatenate(parts) if parts else read(slice(0, 0))


@dataclass(frozen=True)
class Partition:
    """The rows as the clusters of one level, or as groups. A negative number is in none."""

    read: Callable[[slice], Array]
    sizes: Ints
    first_rows: Ints

    @classmethod
    def of(cls, read: Callable[[slice], Array], rows: int, count: int) -> "Partition":
        sizes, first_rows = np.zeros(count, np.int64), np.full(count, rows)
        for piece in pieces(rows):
            numbers = read(piece)
            members = np.flatnonzero(numbers >= 0)
            np.add.at(sizes, numbers[members], 1)
            np.minimum.at(first_rows, numbers[members], members + piece.start)
        return cls(read, sizes, first_rows)


class Sampler:
    def __init__(self, result: Stored) -> None:
        self._points, self._rows = result.points, len(result.labels)
        self.levels = [Partition.of(result.labels.__getitem__, self._rows, result.count)]
        if sweep := result.sweep:
            self.levels += [
                Partition.of(_level(sweep.labels.__getitem__, level), self._rows, count)
                for level, count in list(enumerate(sweep.clusters.tolist()))[1:]
            ]
        self.groups: Partition | None = None
        if groups := result.groups:
            self.groups = Partition.of(groups.of_row.__getitem__, self._rows, len(groups.size))

    def rows(self, size: int) -> Ints:
        """About so many, ascending. A smaller sample is a part of each larger one.

        A hash of its number gives each row an even chance, raised in a small cluster or group.
        """
        partitions = [*self.levels, *filter(None, [self.groups])] if size < self._points else []
        room = RESERVE * size / max(len(partitions), 1)
        floors = [(it, min(MEMBERS, room / max(len(it.sizes), 1))) for it in partitions]
        reserved = sum(np.minimum(it.sizes, floor).sum() for it, floor in floors)
        share = (size - reserved) / max(self._points, 1)
        chances = [(it, np.append(floor / it.sizes.clip(1), 0)) for it, floor in floors]
        found = [it.first_rows[it.sizes > 0] for it, floor in floors if floor >= 1]
        for piece in pieces(self._rows):
            lots = (splitmix64(np.arange(piece.start, piece.stop)) >> np.uint64(11)) / 2.0**53
            drawn = lots < share
            for partition, chance in chances:
                drawn |= lots < chance[partition.read(piece).clip(-1)]
            found.append(np.flatnonzero(drawn) + piece.start)
        rows: Ints = np.unique(np.concatenate([np.empty(0, np.int64), *found]))
        return rows.compress(values_at(self.levels[0].read, rows) != LEFT_OUT)


def _level(read: Callable[[tuple[int, slice]], Array], level: int) -> Callable[[slice], Array]:
    return lambda rows: read((level, rows))
