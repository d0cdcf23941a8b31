"""`output.members`: each cluster's rows, or their identifiers, in the result."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mpi_cluster.base.arrays import EXACT_INTEGERS
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.reading import Share
from mpi_cluster.command.settings import Config
from mpi_cluster.command.steps.base import Step
from mpi_cluster.tables.columns import Column
from mpi_cluster.tables.source import Source

KEY = "output.members"


@dataclass(frozen=True)
class Members(Step):
    stage = "members"

    ids: Column | None  # or else the rows' numbers
    stored: bool = True  # or else they are only read, for the tracks

    @classmethod
    def planned(cls, config: Config, source: Source) -> Self | None:
        name = config.output.members
        if isinstance(name, bool):
            return cls(None) if name else None
        return cls(source.schema.single(name, KEY), bool(config.output.path))

    @property
    def columns(self) -> dict[str, Column]:
        return {KEY: self.ids} if self.ids else {}

    def check(self, share: Share) -> None:
        if self.ids:
            share.cloud.refuse_rows(
                share.held[KEY].absent,
                f"has no {self.ids.name}, so that cannot be {KEY}. Mend it, or name another "
                "column.",
            )

    def run(self, outcome: Outcome) -> None:
        from mpi_cluster.clusters.members import members_of

        if not self.stored:
            return
        share, comm, clustering = outcome.share, outcome.cloud.comm, outcome.clustering
        ids = share.held[KEY].cells[:, 0] if self.ids else share.kept.rows(share.cloud)
        if ids.dtype.kind == "f":  # as text is read
            whole = not (ids % 1).any() and np.abs(ids).max(initial=0) <= EXACT_INTEGERS
            ids = ids if comm.total(not whole) else ids.astype(np.int64)
        outcome.sliced["members"] = members_of(
            comm, clustering.labels, ids, clustering.count, outcome.table.size
        )
