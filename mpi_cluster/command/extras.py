"""The columns that a job reads for its outputs alone, and what it makes of them by cluster."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from mpi_cluster.base.arrays import EXACT_INTEGERS, Array, Bools, Ints
from mpi_cluster.base.wording import counted
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.clusters.table import ClusterTable
from mpi_cluster.command.settings import OutputSettings
from mpi_cluster.errors import UserError
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space
from mpi_cluster.tables.columns import Column
from mpi_cluster.tables.source import Source


@dataclass(frozen=True)
class Values:
    """This rank's clustered rows of a column."""

    cells: Array  # (rows, width)
    absent: Bools


@dataclass(frozen=True)
class ExtraValues:
    """Those of the columns of `Extras`."""

    described: list[Values]
    average_by: Values | None
    ids: Values | None


@dataclass(frozen=True)
class Extras:
    described: list[tuple[Column, list[str]]] = field(default_factory=list)  # and its statistics
    average_by: Column | None = None
    ids: Column | None = None
    late: bool = False  # whether the described columns wait until the method has freed its memory

    @classmethod
    def of(cls, output: OutputSettings, source: Source) -> "Extras":
        key = "output.statistics"
        described = [
            (source.described(name, key, set(wanted) <= {"min", "max"}), wanted)
            for name, wanted in (output.statistics or {}).items()
        ]
        for column, wanted in described:
            if column.dtype.kind == "M" and set(wanted) - {"min", "max"}:
                raise UserError(f"{key}: {column.name} holds dates, which have only min and max.")
        for name, count in Counter(f"{c.name}_{s}" for c, some in described for s in some).items():
            if count > 1:
                raise UserError(f"{key} has two columns that would both give {name}. Keep one.")
        weights = ids = None
        if output.average_by is not None:
            weights = source.schema.weights(output.average_by, "output.average_by")
            if not any({"mean", "std"} & set(wanted) for _, wanted in described):
                raise UserError(f"output.average_by needs a mean or a std in {key}. Add one.")
        if not isinstance(output.members, bool):
            ids = source.schema.single(output.members, "output.members")
        return cls(described, weights, ids, source.first.seeks_columns)

    @property
    def early_columns(self) -> list[Column]:
        """Those read with the points."""
        described = [] if self.late else [column for column, _ in self.described]
        return [*described, *filter(None, [self.average_by, self.ids])]

    def named(self, early: list[Values]) -> ExtraValues:
        """From the values of `early_columns`."""
        rest = early.copy()
        ids, weights = (rest.pop() if column else None for column in (self.ids, self.average_by))
        return ExtraValues(rest, weights, ids)

    @property
    def late_columns(self) -> list[Column]:
        return [column for column, _ in self.described if self.late]

    @property
    def zones(self) -> dict[str, str]:
        return {f"{c.name}_{s}": c.zone for c, some in self.described for s in some if c.zone}

    def check(self, cloud: Cloud, values: ExtraValues, rows: Ints | range) -> None:
        """Before the clustering. `rows` are this rank's, as numbered in the input. Collective."""
        faults = []
        if self.average_by and (weights := values.average_by):
            negative = (weights.cells[:, 0] < 0) & ~weights.absent
            faults.append((negative, f"a negative {self.average_by.name}", "output.average_by"))
        if self.ids and values.ids:
            faults.append((values.ids.absent, f"no {self.ids.name}", "output.members"))
        for faulty, what, key in faults:
            with cloud.comm.agreeing():
                for row in np.flatnonzero(faulty)[:1]:
                    raise UserError(
                        f"Row {rows[row]} (counting from 0) has {what}, so that cannot be {key}. "
                        "Mend it, or name another column."
                    )

    def statistics(
        self,
        cloud: Cloud,
        clustering: Clustering,
        table: ClusterTable,
        values: ExtraValues,
        coordinates: Column,
        space: Space,
    ) -> dict[str, Array]:
        """This rank's slice of each, by its name in the result. Collective."""
        from mpi_cluster.clusters.statistics import Circles, statistics_of

        sums, found = ClusterSums(cloud, clustering.labels, clustering.count), {}
        periods, weights = space.circles(cloud.dims), None
        wrapping = {v: a for a, v in enumerate(coordinates.values) if np.isfinite(periods[a])}
        if given := values.average_by:
            weights = np.where(given.absent, 0, given.cells[:, 0])
        described = [column for column, _ in self.described]
        pairs = zip([*described, self.average_by], [*values.described, given], strict=True)
        for column, each in pairs:
            if column and each and (absent := cloud.comm.total(int(np.count_nonzero(each.absent)))):
                rows = counted(absent, "row")
                cloud.log.note(f"The statistics pass over {rows} with no {column.name}.")
        for (column, wanted), each in zip(self.described, values.described, strict=True):
            axes = {at: wrapping[v] for at, v in enumerate(column.values) if v in wrapping}
            circles = Circles(axes, periods, table) if axes and clustering.count else None
            own = statistics_of(sums, each.cells, each.absent, wanted, weights, circles)
            for name, cells in own.items():
                found[f"{column.name}_{name}"] = cells[:, 0] if column.width == 1 else cells
        return found

    def members(
        self,
        cloud: Cloud,
        clustering: Clustering,
        table: ClusterTable,
        values: ExtraValues,
        rows: Ints | range,
    ) -> dict[str, Array]:
        """Collective."""
        from mpi_cluster.clusters.members import members_of

        if values.ids:
            ids = values.ids.cells[:, 0]
        else:
            ids = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        if ids.dtype.kind == "f":  # as text is read
            whole = not (ids % 1).any() and np.abs(ids).max(initial=0) <= EXACT_INTEGERS
            ids = ids if cloud.comm.total(not whole) else ids.astype(np.int64)
        return members_of(cloud.comm, clustering.labels, ids, clustering.count, table.size)
