"""Which rows a job clusters, and why it leaves the others out."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.base.parameters import listed
from mpi_cluster.tables.columns import Column
from mpi_cluster.tables.reading import missing_value_error, read_columns
from mpi_cluster.tables.source import Source

if TYPE_CHECKING:
    from mpi_cluster.tables.conditions import Condition

KEPT = 0
CAUSES, CAUSE = "causes", np.dtype(np.uint16)


def absent_key(key: str) -> str:
    return f"absent {key}"


@dataclass(frozen=True)
class Screening:
    source: Source
    conditions: list["Condition"]
    needed: dict[str, Column]  # a row that lacks one of these is refused or left out
    others: dict[str, Column]

    @classmethod
    def of(cls, source: Source, others: dict[str, Column] | None = None) -> "Screening":
        own = [f"{withheld} == 0" for withheld in listed(source.first.findings.withheld)]
        conditions = []
        if texts := dict.fromkeys(own + listed(source.resolved.where)):
            from mpi_cluster.tables.conditions import Condition

            conditions = [Condition.parse(text, source.schema) for text in texts]
        return cls(source, conditions, source.clustered_columns, others or {})

    @property
    def row_bytes(self) -> int:
        return sum(column.row_bytes for column in (self.needed | self.others).values())

    @property
    def skips_missing(self) -> bool:
        return self.source.resolved.missing == "skip"

    @property
    def causes(self) -> list[str]:
        """The words for causes 1, 2 and so on. A row counts under the first that it has."""
        causes = [f"failing {condition.text}" for condition in self.conditions]
        if causes and self.source.first.findings.withheld:
            causes[0] = "flagged as withheld"
        return [*causes, "with a missing value"]

    def blank(self, rows: int) -> dict[str, Array]:
        """Arrays of the form that `read` gives."""
        values = {key: column.blank(rows) for key, column in (self.needed | self.others).items()}
        absent = {absent_key(key): np.empty(rows, bool) for key in self.others}
        return {CAUSES: np.empty(rows, CAUSE)} | values | absent

    def read(self, start: int, stop: int) -> dict[str, Array]:
        """Each column by its key; each row's cause or KEPT; and where the `others` are missing."""
        tested = [condition.column for condition in self.conditions]
        needed = [*tested, *self.needed.values()]
        arrays, absent = read_columns(self.source, [*needed, *self.others.values()], start, stop)
        causes = np.zeros(stop - start, CAUSE)
        for place, condition in reversed(list(enumerate(self.conditions))):
            failing: Bools = ~(condition.holds(arrays[place][:, 0]) | absent[place])
            if failing.any():
                causes[failing] = place + 1
        lacking = [(it, rows) for it, rows in zip(needed, absent, strict=False) if rows.any()]
        for _, rows in lacking:
            causes[rows & (causes == KEPT)] = len(self.causes)
        if lacking and not self.skips_missing:
            for row in np.flatnonzero(causes == len(self.causes))[:1].tolist():
                column = next(column for column, rows in lacking if rows[row])
                raise missing_value_error(self.source, column, start + row)
        keys = [*self.needed, *self.others, *map(absent_key, self.others)]
        values = arrays[len(tested) :] + absent[len(needed) :]
        return {CAUSES: causes} | dict(zip(keys, values, strict=True))
