"""`output.statistics`: more columns for the cluster table, from other columns of the input."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from mpi_cluster.base.wording import counted
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.reading import Share
from mpi_cluster.command.settings import Config
from mpi_cluster.command.steps.base import Step
from mpi_cluster.errors import UserError
from mpi_cluster.tables.columns import Column
from mpi_cluster.tables.source import Source

KEY, WEIGHTS = "output.statistics", "output.average_by"


@dataclass(frozen=True)
class Statistics(Step):
    stage = "statistics"

    described: dict[str, Column]
    wanted: dict[str, list[str]]  # by the same keys
    weights: dict[str, Column]  # empty, or under WEIGHTS
    rereads: bool  # the described columns then wait until the method has freed its memory

    @classmethod
    def planned(cls, config: Config, source: Source) -> Self | None:
        described, wanted, weights = {}, {}, {}
        for name, some in (config.output.statistics or {}).items():
            key, extremes = f"{KEY}.{name!r}", set(some) <= {"min", "max"}
            described[key], wanted[key] = source.described(name, KEY, extremes), some
            if described[key].dtype.kind == "M" and not extremes:
                name = described[key].name
                raise UserError(f"{KEY}: {name} holds dates, which have only min and max.")
        names = (f"{described[key].name}_{each}" for key, some in wanted.items() for each in some)
        for name, count in Counter(names).items():
            if count > 1:
                raise UserError(f"{KEY} has two columns that would both give {name}. Keep one.")
        if config.output.average_by is not None:
            weights[WEIGHTS] = source.schema.weights(config.output.average_by, WEIGHTS)
            if not any({"mean", "std"} & set(some) for some in wanted.values()):
                raise UserError(f"{WEIGHTS} needs a mean or a std in {KEY}. Add one.")
        return cls(described, wanted, weights, source.first.seeks_columns) if wanted else None

    @property
    def columns(self) -> dict[str, Column]:
        return self.weights if self.rereads else self.described | self.weights

    def check(self, share: Share) -> None:
        for key, (cells, absent) in share.values(self.weights).items():
            share.cloud.refuse_rows(
                (cells[:, 0] < 0) & ~absent,
                f"has a negative {self.weights[key].name}, so that cannot be {key}. Mend it, or "
                "name another column.",
            )

    def run(self, outcome: Outcome) -> None:
        from mpi_cluster.clusters.statistics import Circles, statistics_of

        cloud, clustering = outcome.cloud, outcome.clustering
        columns = self.described | self.weights
        values, weights = outcome.share.values(columns), None
        for key, each in values.items():
            if absent := cloud.comm.total(int(np.count_nonzero(each.absent))):
                rows = counted(absent, "row")
                cloud.log.note(f"The statistics pass over {rows} with no {columns[key].name}.")
        if given := values.get(WEIGHTS):
            weights = np.where(given.absent, 0, given.cells[:, 0])
        sums = ClusterSums(cloud, clustering.labels, clustering.count)
        periods, coordinates = outcome.space.circles(cloud.dims), outcome.share.source.coordinates
        wrapping = {v: a for a, v in enumerate(coordinates.values) if np.isfinite(periods[a])}
        for key, column in self.described.items():
            axes = {at: wrapping[v] for at, v in enumerate(column.values) if v in wrapping}
            circles = Circles(axes, periods, outcome.table) if axes and clustering.count else None
            found = statistics_of(sums, *values[key], self.wanted[key], weights, circles)
            for statistic, cells in found.items():
                name = f"{column.name}_{statistic}"
                outcome.columns[name] = cells[:, 0] if column.width == 1 else cells
                outcome.zones[name] = column.zone
