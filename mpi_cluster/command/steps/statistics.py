"""`output.statistics`: more columns for the cluster table, from other columns of the input."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats
from mpi_cluster.base.wording import counted
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.reading import ColumnValues, Share
from mpi_cluster.command.settings import Config
from mpi_cluster.command.steps.base import Step
from mpi_cluster.command.steps.shapes import shape_bytes
from mpi_cluster.errors import UserError
from mpi_cluster.tables.columns import Column, Names
from mpi_cluster.tables.source import Source

KEY, WEIGHTS = "output.statistics", "output.average_by"
MODE_BYTES = 100  # measured, for each point
OF_TEXT, OF_DATES = {"mode", "at_peak"}, {"min", "max", "mode", "at_peak"}


@dataclass(frozen=True)
class StatisticsStep(Step):
    stage = "statistics"

    described: dict[str, Column]
    wanted: dict[str, list[str]]  # by the same keys
    weights: dict[str, Column]  # empty, or under WEIGHTS
    late: bool  # whether columns of numbers wait until the method has freed its memory
    rereads: bool

    @classmethod
    def planned(cls, config: Config, source: Source) -> Self | None:
        described, wanted, weights = {}, {}, {}
        for name, some in (config.output.statistics or {}).items():
            key = f"{KEY}.{name!r}"
            described[key], wanted[key] = _column(source, name, set(some)), some
        names = (f"{described[key].name}_{each}" for key, some in wanted.items() for each in some)
        for name, count in Counter(names).items():
            if count > 1:
                raise UserError(f"{KEY} has two columns that would both give {name}. Keep one.")
        if config.output.average_by is not None:
            weights[WEIGHTS] = source.schema.weights(config.output.average_by, WEIGHTS)
            if not has_average(wanted.values()):
                raise UserError(f"{WEIGHTS} needs a mean or a std in {KEY}. Add one.")
        late, texts = source.first.seeks_columns, any(map(_is_text, described.values()))
        return cls(described, wanted, weights, late, late or texts) if wanted else None

    @property
    def columns(self) -> dict[str, Column]:
        return self.weights if self.late else self._numbers | self.weights

    @property
    def _numbers(self) -> dict[str, Column]:
        """With dates. Text is always read late, and only as far as it is needed."""
        return {key: column for key, column in self.described.items() if not _is_text(column)}

    def bytes_per_point(self, point_bytes: int) -> float:
        wanted = {name for some in self.wanted.values() for name in some}
        sizes = [column.row_bytes for column in self._numbers.values()]
        read = sum(sizes) * self.late + max(sizes, default=0)  # one at a time may be copied
        return read + max(
            shape_bytes(point_bytes) * ("at_peak" in wanted), MODE_BYTES * ("mode" in wanted)
        )

    def check(self, share: Share) -> None:
        for key, (cells, absent) in share.values(self.weights).items():
            share.cloud.refuse_rows(
                (cells[:, 0] < 0) & ~absent,
                f"has a negative {self.weights[key].name}, so that cannot be {key}. Mend it, or "
                "name another column.",
            )

    def run(self, outcome: Outcome) -> None:
        columns = self._numbers | self.weights
        values, weights = outcome.share.values(columns), None
        for key, each in values.items():
            _note_absent(outcome, columns[key], each.absent)
        if given := values.get(WEIGHTS):
            weights = np.where(given.absent, 0, given.cells[:, 0])
        sums = ClusterSums(outcome.cloud, outcome.clustering.labels, outcome.clustering.count)
        for key, column in self.described.items():
            wanted = self.wanted[key]
            if key in values:
                found = _of_numbers(outcome, sums, column, values[key], wanted, weights)
            else:
                found = _of_text(outcome, column, wanted)
            for statistic in wanted:
                name = f"{column.name}_{statistic}"
                outcome.columns[name], outcome.zones[name] = found[statistic], column.zone


def has_average(wanted: Iterable[list[str]]) -> bool:
    """Whether `output.average_by` would bear on any of some columns' statistics."""
    return any({"mean", "std"} & set(some) for some in wanted)


def _is_text(column: Column) -> bool:
    return isinstance(column, Names)


def _column(source: Source, name: int | str, wanted: set[str]) -> Column:
    stored = source.schema.first_field(name, KEY)
    if wanted <= OF_TEXT and (stored.text or stored.zero_padded):
        return source.schema.names(name, KEY)
    column = source.described(name, KEY, wanted <= OF_DATES)
    if column.dtype.kind == "M" and not wanted <= OF_DATES:
        raise UserError(
            f"{KEY}: {column.name} holds dates, which have only min, max, mode and at_peak."
        )
    return column


def _of_numbers(
    outcome: Outcome,
    sums: ClusterSums,
    column: Column,
    values: ColumnValues,
    wanted: list[str],
    weights: Floats | None,
) -> dict[str, Array]:
    from mpi_cluster.clusters.statistics import PeriodicAxes, statistics_of, with_gaps

    periods, coordinates = outcome.space.circles(sums.cloud.dims), outcome.share.source.coordinates
    wrapping = {v: a for a, v in enumerate(coordinates.values) if np.isfinite(periods[a])}
    axes = {at: wrapping[v] for at, v in enumerate(column.values) if v in wrapping}
    circles = PeriodicAxes(axes, periods, outcome.table) if axes and sums.count else None
    found = statistics_of(sums, *values, [it for it in wanted if it != "at_peak"], weights, circles)
    if "at_peak" in wanted:
        shapes = outcome.shapes
        filled = (shapes.peak_rows >= 0) & ~shapes.at_peak(values.absent)
        found["at_peak"] = with_gaps(sums.cloud.comm, shapes.at_peak(values.cells), filled[:, None])
    return {name: cells[:, 0] if column.width == 1 else cells for name, cells in found.items()}


def _of_text(outcome: Outcome, column: Column, wanted: list[str]) -> dict[str, Array]:
    from mpi_cluster.command.steps.text_statistics import commonest_texts, texts_at_peaks

    found = {"at_peak": texts_at_peaks(outcome, column)} if "at_peak" in wanted else {}
    if "mode" in wanted:
        found["mode"], absent = commonest_texts(outcome, column)
        _note_absent(outcome, column, absent)
    return found


def _note_absent(outcome: Outcome, column: Column, absent: Bools) -> None:
    if count := outcome.cloud.comm.total(int(np.count_nonzero(absent))):
        rows = counted(count, "row")
        outcome.cloud.log.note(f"The statistics pass over {rows} with no {column.name}.")
