"""A point set whose rows lie, in order, across the ranks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.kernels.base.columns import column_bounds
from mpi_cluster.parallel.comm import Comm


@dataclass(frozen=True)
class Cloud:
    """This rank's rows, with what it needs to work on them. Methods never write to `points`."""

    points: Points
    comm: Comm
    starts: Ints  # each rank's first global row, then the total
    threads: int
    log: RunLog
    weights: Floats | None = None
    scale: Floats | None = None  # factors already applied to the columns
    breakpoints: dict[int, list[float]] | None = None  # the user's cuts, in input units

    @classmethod
    def of(cls, points: Points, comm: Comm | None = None, threads: int = 1) -> "Cloud":
        """A plain cloud. Without `comm` it is this process's alone."""
        comm = comm or Comm()
        return cls(points, comm, comm.starts(len(points)), threads, RunLog())

    @property
    def total(self) -> int:
        return int(self.starts[-1])

    @property
    def first_row(self) -> int:
        return int(self.starts[self.comm.rank])

    @property
    def dims(self) -> int:
        return int(self.points.shape[1])

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lowest and highest value of each column over all ranks. Collective at first use."""
        lower, upper = column_bounds(self.points, self.threads)
        return self.comm.min(lower), self.comm.max(upper)

    def with_points(self, points: Points) -> "Cloud":
        """The same rows in other coordinates."""
        return self if points is self.points else replace(self, points=points)

    def sample_rows(self, size: int) -> Ints:
        """This rank's local rows in a sample of `size` rows that no rank count changes.

        The sample has one hashed row from each of `size` equal runs of rows.
        """
        if size >= self.total:
            return np.arange(len(self.points))
        runs = np.arange(size + 1)
        edges = runs * (self.total // size) + runs * (self.total % size) // size
        offsets = splitmix64(runs[:-1]) % np.diff(edges).astype(np.uint64)
        rows = edges[:-1] + offsets.astype(np.int64) - self.first_row
        mine: Ints = rows[(rows >= 0) & (rows < len(self.points))]
        return mine

    def sample(self, size: int) -> Points:
        """The points of `sample_rows`, the same on every rank."""
        return self.comm.concatenate(self.points.take(self.sample_rows(size), axis=0))


def splitmix64(values: Array) -> Array:
    """Steele, Lea and Flood's mixing function: consecutive integers to well-spread uint64."""
    mixed = (values.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))
