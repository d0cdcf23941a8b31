"""What a method returns."""

from dataclasses import dataclass, field
from typing import Any

from mpi_cluster.base.arrays import Array, Bools

# What a method may give for each row: its name in `output.columns`, and in `row_columns`.
BY_ROW = {"core": "core", "probability": "probabilities", "outlier_score": "outlier_scores"}
ASSIGNED = "assigned"  # in `by_row`: the rows that were noise before `noise: assign`


@dataclass
class Clustering:
    """A method's answer. Only `labels`, `core`, `by_row` and `tables` differ between ranks."""

    labels: Array  # int32 or int64: 0 to count - 1, each in use on some rank, or NOISE
    count: int
    core: Bools | None = None
    by_row: dict[str, Array] = field(default_factory=dict)  # other values for this rank's rows
    tables: dict[str, dict[str, Array]] = field(default_factory=dict)  # this rank's slice of each
    chosen: dict[str, Any] = field(default_factory=dict)  # keys' values that repeat these labels
    facts: dict[str, Any] = field(default_factory=dict)  # other scalars, for /method's attrs
    found: dict[str, Array] = field(default_factory=dict)  # for /method's datasets, input units
    labelled: tuple[str, ...] = ()  # which of `found` hold cluster labels, to renumber with them
    layout: dict[str, Array] = field(default_factory=dict)  # histograms and blocks, for /run
    # One for each listed value, whose `chosen` has that value. All else above is the first one's.
    sweep: list["Clustering"] = field(default_factory=list)

    @property
    def row_columns(self) -> dict[str, Array]:
        """`by_row`, with `core`."""
        return ({} if self.core is None else {"core": self.core}) | self.by_row
