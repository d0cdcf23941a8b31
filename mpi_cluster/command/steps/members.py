"""`output.members`: each cluster's rows, or their identifiers, in the result."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mpi_cluster.base.arrays import EXACT_INTEGERS, Array, Bools
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.reading import Share
from mpi_cluster.command.settings import Config
from mpi_cluster.command.steps.base import Step
from mpi_cluster.points.groups import Groups
from mpi_cluster.tables.columns import Column, Names
from mpi_cluster.tables.source import Source

KEY = "output.members"
LISTING_BYTES = 64  # measured, for each point


@dataclass(frozen=True)
class MembersStep(Step):
    stage = "members"

    ids: Column | None  # or else the rows' numbers
    stored: bool = True  # or else they are only read, for the tracks
    rereads: bool = False

    @classmethod
    def planned(cls, config: Config, source: Source) -> Self | None:
        if config.output.members is False:
            return None
        ids = identifier_column(config, source)
        return cls(ids, bool(config.output.path), isinstance(ids, Names))

    @property
    def columns(self) -> dict[str, Column]:
        """Text is read late."""
        return {KEY: self.ids} if self.ids and not isinstance(self.ids, Names) else {}

    def bytes_per_point(self, point_bytes: int) -> float:
        return LISTING_BYTES * self.stored

    def check(self, share: Share) -> None:
        for column in self.columns.values():
            _refuse_absent(share, column, share.held[KEY].absent)

    def run(self, outcome: Outcome) -> None:
        from mpi_cluster.clusters.members import member_lists

        if not self.stored:
            return
        share, comm, clustering = outcome.share, outcome.cloud.comm, outcome.clustering
        ids, texts = identifiers(share, self.ids)
        if ids.dtype.kind == "f":  # as text is read
            whole = not (ids % 1).any() and np.abs(ids).max(initial=0) <= EXACT_INTEGERS
            ids = ids if comm.total(not whole) else ids.astype(np.int64)
        members = member_lists(comm, clustering.labels, ids, clustering.count, outcome.table.size)
        if texts is not None:
            members["ids"] = texts.names_of(comm, members["ids"])
        outcome.sliced["members"] = members


def identifier_column(config: Config, source: Source) -> Column | None:
    """Of numbers, dates or text; None where the rows' numbers serve."""
    name = config.output.members
    if isinstance(name, bool):
        return None
    stored = source.schema.first_field(name, KEY)
    if stored.zero_padded:
        return source.schema.names(name, KEY)
    if not stored.text:
        return source.schema.single(name, KEY)
    from mpi_cluster.tables.dates import NoDates  # it loads Arrow

    try:
        return source.schema.single(name, KEY)
    except NoDates:
        return source.schema.names(name, KEY)


def identifiers(share: Share, column: Column | None) -> tuple[Array, Groups | None]:
    """One for each point. Text comes as numbers, with the names that they stand for. Collective."""
    if column is None:
        return share.kept.rows(share.cloud), None
    if not isinstance(column, Names):
        return share.held[KEY].cells[:, 0], None
    coded, absent = share.names(column)
    with share.kept.naming_input_rows(share.cloud):
        _refuse_absent(share, column, absent)
    texts, numbers = Groups.of(share.cloud.comm, coded)
    return numbers, texts


def _refuse_absent(share: Share, column: Column, absent: Bools) -> None:
    fault = f"has no {column.name}, so that cannot be {KEY}. Mend it, or name another column."
    share.cloud.refuse_rows(absent, fault)
