"""A point set whose rows lie, in order, across the ranks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints, Points
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.errors import RowError
from mpi_cluster.kernels.base.columns import column_bounds
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.sampling import hashed_rows
from mpi_cluster.points.vectors import Vectors

# The roles that a column can have beside the coordinates: each one's key, and its field of `Cloud`.
ROLES = {"weights": "weights", "group": "groups", "time": "times", "height": "heights"}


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
    names: Sequence[str] = ()  # of the columns, where they have any
    groups: Ints | None = None  # numbered from 0 over all ranks; no cluster spans two
    times: Array | None = None  # datetime64[ns], int64 or float64
    heights: Floats | None = None  # to climb in place of the density; never scaled
    # Only where `Space.embed` was asked to be lazy: see `Vectors`.
    divisors: Floats | None = None
    divided: int = 0

    @classmethod
    def of(cls, points: Points, comm: Comm | None = None, threads: int = 1) -> "Cloud":
        """Just points. Without `comm` it is this process's alone."""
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

    @property
    def columns(self) -> dict[str, Array]:
        """Those that it has, by role."""
        columns = {role: getattr(self, name) for role, name in ROLES.items()}
        return {role: column for role, column in columns.items() if column is not None}

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lowest and highest value of each column over all ranks. Collective at first use."""
        return self.comm.extremes(*column_bounds(self.points, self.threads))

    @property
    def vectors(self) -> Vectors:
        return Vectors(self.points, self.divisors, self.divided)

    def group_count(self) -> int:
        """At least 1. Collective."""
        return 1 if self.groups is None else self.comm.most(self.groups.max(initial=0)) + 1

    def with_points(self, points: Points) -> "Cloud":
        """The same rows in other coordinates."""
        return self if points is self.points else replace(self, points=points, divisors=None)

    def plain(self) -> "Cloud":
        """With the points that its `vectors` stand for."""
        return self.with_points(self.vectors.plain())

    def part(self, rows: Array, weighted: bool = True) -> "Cloud":
        """The plain cloud of some of each rank's rows. Collective."""
        columns: dict[str, Any] = {ROLES[role]: each[rows] for role, each in self.columns.items()}
        if not weighted:
            columns["weights"] = None
        part = self.with_points(self.vectors.take(rows).plain())
        return replace(part, starts=self.comm.starts(len(rows)), **columns)

    def bare_part(self, rows: Array) -> "Cloud":
        """Just those points, still lazily embedded, with a log of their own. Collective."""
        vectors = self.vectors.take(rows)
        part = Cloud.of(vectors.points, self.comm, self.threads)
        return replace(part, divisors=vectors.divisors, divided=vectors.divided)

    def refuse_rows(self, faulty: Bools, fault: str) -> None:
        """Raise `RowError` on every rank, for the first faulty row of any. Collective."""
        with self.comm.agreeing():
            if faulty.any():
                raise RowError(self.first_row + int(faulty.argmax()), f"(counting from 0) {fault}")

    def sample_rows(self, size: int) -> Ints:
        """This rank's local rows in a sample of `size` rows that no rank count changes."""
        first = self.first_row
        return hashed_rows(self.total, size, first, first + len(self.points)) - first

    def sample(self, size: int) -> Points:
        """The points of `sample_rows`, the same on every rank."""
        return self.comm.concatenate(self.vectors.take(self.sample_rows(size)).plain())
