"""Which rows a job clusters, and why it leaves the others out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.base.parameters import listed
from mpi_cluster.storage.missing import first_gap
from mpi_cluster.storage.source import Column, Source

if TYPE_CHECKING:
    from mpi_cluster.storage.conditions import Condition

KEPT = 0
CAUSE = np.dtype(np.uint16)


@dataclass(frozen=True)
class Screening:
    source: Source
    conditions: list["Condition"]

    @classmethod
    def of(cls, source: Source) -> "Screening":
        own = [f"{source.withheld} == 0"] if source.withheld else []
        texts = dict.fromkeys(own + listed(source.resolved.where))
        if not texts:
            return cls(source, [])
        from mpi_cluster.storage.conditions import Condition

        return cls(source, [Condition.parse(text, source) for text in texts])

    @property
    def skips_missing(self) -> bool:
        return self.source.resolved.missing == "skip"

    @property
    def causes(self) -> list[str]:
        """In words, for the numbers from 1. A row counts under the first that it has."""
        causes = [f"failing {condition.text}" for condition in self.conditions]
        if self.source.withheld:
            causes[0] = "flagged as withheld"
        return [*causes, "with a missing value"]

    def blank(self, others: Sequence[Column], rows: int) -> list[Array]:
        """Arrays of the form that `read` gives."""
        values = [column.blank(rows) for column in (*self.source.clustered_columns, *others)]
        return [np.empty(rows, CAUSE), *values, *(np.empty(rows, bool) for _ in others)]

    def read(self, others: Sequence[Column], start: int, stop: int) -> list[Array]:
        """Each row's cause or KEPT; the clustered columns; `others`; and where each is missing."""
        clustered = self.source.clustered_columns
        tested = [condition.column for condition in self.conditions]
        arrays, missing = self.source.read_columns([*tested, *clustered, *others], start, stop)
        causes = np.zeros(stop - start, CAUSE)
        for place, condition in reversed(list(enumerate(self.conditions))):
            failing: Bools = ~(condition.holds(arrays[place][:, 0]) | missing[place].rows)
            if failing.any():
                causes[failing] = place + 1
        needed = len(tested) + len(clustered)
        lacking = [each for each in missing[:needed] if each.gaps]
        if lacking and not self.skips_missing and (first := first_gap(lacking, causes == KEPT)):
            gap, path = first
            raise gap.refusal(path, self.source.line_of(path, gap.first))
        for each in lacking:
            causes[each.rows & (causes == KEPT)] = len(self.causes)
        return [causes, *arrays[len(tested) :], *(each.rows for each in missing[needed:])]
