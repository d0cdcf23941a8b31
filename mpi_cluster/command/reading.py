"""A rank's share of the input, less the rows that the job leaves out. Everything is collective."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, even_starts
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.command.grouping import as_written, own_names
from mpi_cluster.parallel.file_access import FileAccess
from mpi_cluster.points.cloud import ROLES, Cloud
from mpi_cluster.points.groups import Coded, Groups
from mpi_cluster.points.left_out import Kept
from mpi_cluster.points.times import as_times
from mpi_cluster.tables.columns import Column, Names
from mpi_cluster.tables.screening import CAUSES, KEPT, Screening, absent_key
from mpi_cluster.tables.source import POINTS, Source

TEXT_KEY = "text"  # under which `Share.names` reads its column


class ColumnValues(NamedTuple):
    """Of a column, for this rank's points."""

    cells: Array  # (rows, width)
    absent: Bools


@dataclass(frozen=True)
class Share:
    source: Source
    access: FileAccess
    cloud: Cloud
    kept: Kept
    left_out: dict[str, int]  # on all ranks, by cause
    groups: Groups | None
    held: dict[str, ColumnValues]  # the other columns that were read with the points

    def values(self, columns: Mapping[str, Column]) -> dict[str, ColumnValues]:
        """By the same keys. Those that are not held are read now."""
        late = {key: column for key, column in columns.items() if key not in self.held}
        arrays = _deal(Screening(self.source, [], {}, late), self.access)[0] if late else {}
        found = self.held | _values(arrays, late, self.kept)
        return {key: found[key] for key in columns}

    def names(self, column: Column) -> tuple[Coded, Bools]:
        """Of a column of text, which is read now; and the points that have none."""
        arrays, names = _deal(Screening(self.source, [], {}, {TEXT_KEY: column}), self.access)
        codes, absent = _values(arrays, {TEXT_KEY: column}, self.kept)[TEXT_KEY]
        return _coded(column, codes[:, 0], names, self.access), absent


def read_share(
    screening: Screening, access: FileAccess, log: RunLog, threads: int, known: Groups | None = None
) -> Share:
    """Its groups are numbered anew, unless they are `known` from other points."""
    source, comm = screening.source, access.comm
    arrays, names = _deal(screening, access)
    source.release()
    causes = arrays.pop(CAUSES)
    first = int(even_starts(source.rows, comm.size)[comm.rank])
    kept = Kept(causes == KEPT if causes.any() else None, first)
    counts = np.bincount(causes[np.flatnonzero(causes)], minlength=len(screening.causes) + 1)
    left_out = dict(zip(screening.causes, comm.sum(counts)[1:].tolist(), strict=True))
    left_out = {cause: count for cause, count in left_out.items() if count}

    # Each array is popped, so that it is freed before the next is copied.
    points = kept.only(arrays.pop(POINTS))
    cloud = Cloud(points, comm, comm.starts(len(points)), threads, log, names=source.column_names)
    roles = {role: kept.only(arrays.pop(role))[:, 0] for role in source.roles}
    if source.time:
        with kept.naming_input_rows(cloud):
            roles["time"] = as_times(comm, cloud.first_row, roles["time"])
    if source.group:
        column = _coded(source.group, roles["group"], names, access)
        known, roles["group"] = (
            (known, known.numbers_of(comm, column)) if known else Groups.of(comm, column)
        )
    columns: dict[str, Any] = {ROLES[role]: each for role, each in roles.items()}
    held = _values(arrays, screening.others, kept)
    return Share(source, access, replace(cloud, **columns), kept, left_out, known, held)


def _deal(screening: Screening, access: FileAccess) -> tuple[dict[str, Array], Array | None]:
    """As `Screening.read`; and, for groups of text, the names that their codes stand for."""
    group = screening.needed.get("group") or screening.others.get(TEXT_KEY)
    coder, names = group.coder if isinstance(group, Names) else None, []

    def read(start: int, stop: int) -> dict[str, Array]:
        arrays = screening.read(start, stop)
        names.extend([coder.take_names()] if coder else [])
        return arrays

    starts = even_starts(screening.source.rows, access.comm.size)
    return access.deal(starts, read, screening.blank), own_names(access, names) if coder else None


def _values(
    arrays: dict[str, Array], keys: Mapping[str, Column], kept: Kept
) -> dict[str, ColumnValues]:
    return {
        key: ColumnValues(kept.only(arrays.pop(key)), kept.only(arrays.pop(absent_key(key))))
        for key in keys
    }


def _coded(group: Column, cells: Array, names: Array | None, access: FileAccess) -> Coded:
    column = Coded.of(cells) if names is None else Coded.among(names, cells)
    if isinstance(group, Names) and group.coder.decimal:
        return as_written(access, column, group.coder.decimal)
    return column
