"""The columns that the labelled files gain: the labels, and those of `output.columns`."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import LEFT_OUT, Array, label_type
from mpi_cluster.clusters.clustering import BY_ROW
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.settings import LEVELS, Config
from mpi_cluster.errors import UserError
from mpi_cluster.methods import methods_that

KEY = "output.columns"


@dataclass(frozen=True)
class AddedColumns:
    labels: list[str]  # a name for each level
    others: list[str]  # of BY_ROW

    @classmethod
    def of(cls, config: Config) -> "AddedColumns":
        """Refuses those that the method will not give."""
        method, label, wanted = config.method, config.output.label_column, config.output.columns
        others = [name for name in wanted or () if name != LEVELS]
        for name in others:
            if name not in method.gives:
                raise UserError(
                    f"{KEY} has {name}, which method {method.name} does not give. Remove it, or "
                    f"use another method: {methods_that('gives', name)}."
                )
        if label in others:
            raise UserError(f"output.label_column and {KEY} both have {label}. Change the first.")
        levels = method.levels if LEVELS in (wanted or ()) else 1
        if not levels:
            raise UserError(
                f"{KEY} has {LEVELS}, but no key of the method is a list of values. Give several, "
                "as in --eps 1 2 4, or remove it."
            )
        return cls([label, *(f"{label}_{level}" for level in range(2, levels + 1))], others)

    @property
    def names(self) -> list[str]:
        return [*self.labels, *self.others]

    def records(self, outcome: Outcome) -> Array:
        """One for each row that this rank read."""
        clustering, by_row = outcome.clustering, outcome.clustering.row_columns
        levels = dict(zip(self.labels, [clustering, *clustering.sweep[1:]], strict=False))
        layout = [(name, np.dtype(label_type(each.count))) for name, each in levels.items()]
        layout += [(name, by_row[BY_ROW[name]].dtype) for name in self.others]
        records = np.empty(len(clustering.labels), layout)
        left_out = np.zeros((), layout)
        for name, each in levels.items():
            records[name], left_out[name] = each.labels, LEFT_OUT
        for name in self.others:
            records[name] = by_row[BY_ROW[name]]
        return outcome.share.kept.restored(records, left_out)
