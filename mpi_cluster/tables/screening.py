"""Which rows a job clusters, and why it leaves the others out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.base.parameters import listed
from mpi_cluster.tables.columns import Column
from mpi_cluster.tables.source import Source

if TYPE_CHECKING:
    from mpi_cluster.tables.conditions import Condition

KEPT = 0
CAUSE = np.dtype(np.uint16)


@dataclass(frozen=True)
class Screening:
    source: Source
    conditions: list["Condition"]

    @classmethod
    def of(cls, source: Source) -> "Screening":
        own = [f"{withheld} == 0" for withheld in listed(source.first.findings.withheld)]
        texts = dict.fromkeys(own + listed(source.resolved.where))
        if not texts:
            return cls(source, [])
        from mpi_cluster.tables.conditions import Condition

        return cls(source, [Condition.parse(text, source.schema) for text in texts])

    @property
    def skips_missing(self) -> bool:
        return self.source.resolved.missing == "skip"

    @property
    def causes(self) -> list[str]:
        """In words, for the numbers from 1. A row counts under the first that it has."""
        causes = [f"failing {condition.text}" for condition in self.conditions]
        if self.source.first.findings.withheld:
            causes[0] = "flagged as withheld"
        return [*causes, "with a missing value"]

    def blank(self, others: Sequence[Column], rows: int) -> list[Array]:
        """Arrays of the form that `read` gives."""
        values = [column.blank(rows) for column in (*self.source.clustered_columns, *others)]
        return [np.empty(rows, CAUSE), *values, *(np.empty(rows, bool) for _ in others)]

    def read(self, others: Sequence[Column], start: int, stop: int) -> list[Array]:
        """Each row's cause or KEPT; the clustered columns; `others`; and where each is missing."""
        tested = [condition.column for condition in self.conditions]
        needed = [*tested, *self.source.clustered_columns]
        arrays, absent = self.source.read_columns([*needed, *others], start, stop)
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
                raise self.source.refusal(column, start + row)
        return [causes, *arrays[len(tested) :], *absent[len(needed) :]]
