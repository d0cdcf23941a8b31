"""A rank's share of the input, less the rows that the job leaves out. Everything is collective."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Ints, even_starts
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.table import ClusterTable
from mpi_cluster.command.extras import ExtraValues, Values
from mpi_cluster.command.grouping import as_written, own_names
from mpi_cluster.command.plan import Plan
from mpi_cluster.errors import UserError
from mpi_cluster.parallel.file_access import FileAccess
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.groups import Coded, Groups
from mpi_cluster.points.times import as_times
from mpi_cluster.tables.columns import Names
from mpi_cluster.tables.screening import KEPT


@dataclass(frozen=True)
class Share:
    cloud: Cloud
    extras: ExtraValues
    read: range  # the rows of the input
    kept: Bools | None  # which of them are in the cloud; None for all
    left_out: dict[str, int]  # on all ranks, by cause
    groups: Groups | None = None

    @property
    def rows(self) -> Ints | range:
        """Of the input, for each point."""
        return self.read if self.kept is None else self.read.start + np.flatnonzero(self.kept)

    def restored(self, values: Array, others: int) -> Array:
        """From a value for each point to one for each row read."""
        if self.kept is None:
            return values
        restored = np.full((len(self.read), *values.shape[1:]), others, values.dtype)
        restored[self.kept] = values
        return restored

    @contextmanager
    def naming_input_rows(self) -> Iterator[None]:
        """A method refuses a row, on all ranks alike, by its number among those that it got."""
        try:
            yield
        except UserError as error:
            named = re.match(r"Row (\d+)", str(error))
            if not named or not self.left_out:
                raise
            own = int(named[1]) - self.cloud.first_row
            row = self.cloud.comm.total(self.rows[own] if 0 <= own < len(self.cloud.points) else 0)
            raise UserError(f"Row {row}{str(error)[named.end() :]}") from None


def read_share(
    plan: Plan, access: FileAccess, log: RunLog, threads: int, known: Groups | None = None
) -> Share:
    """Its groups are numbered anew, unless they are `known` from other points."""
    source, screening, comm = plan.source, plan.screening, access.comm
    starts = even_starts(source.rows, comm.size)
    causes, arrays, names = _deal(plan, access, starts)
    source.release()
    kept, counts = None, np.zeros(len(screening.causes) + 1, np.int64)
    if causes.any():
        kept = causes == KEPT
        counts = np.bincount(causes[~kept], minlength=len(counts))
    left_out = dict(zip(screening.causes, comm.sum(counts)[1:].tolist(), strict=True))
    left_out = {cause: count for cause, count in left_out.items() if count}
    points = _only(kept, arrays).pop(0)
    weights, group, times = (
        arrays.pop(0)[:, 0] if each else None
        for each in (source.weights, source.group, source.time)
    )
    cloud = Cloud(points, comm, comm.starts(len(points)), threads, log, weights)
    cloud = replace(cloud, breakpoints=plan.config.parallel.breakpoints, names=source.column_names)
    extras = plan.extras.named(_as_values(arrays))
    share = Share(cloud, extras, range(*starts[comm.rank : comm.rank + 2]), kept, left_out)
    if times is not None:
        with share.naming_input_rows():
            cloud = replace(cloud, times=as_times(comm, cloud.first_row, times))
    if source.group and group is not None:
        column = Coded.of(group) if names is None else Coded.among(names, group)
        if isinstance(source.group, Names) and source.group.coder.decimal:
            column = as_written(access, column, source.group.coder.decimal)
        known, numbers = (
            (known, known.numbers_of(comm, column)) if known else Groups.of(comm, column)
        )
        cloud = replace(cloud, groups=numbers)
    plan.space.check_box(source.box, cloud)
    plan.extras.check(cloud, extras, share.rows)
    return replace(share, cloud=cloud, groups=known)


def _deal(plan: Plan, access: FileAccess, starts: Ints) -> tuple[Array, list[Array], Array | None]:
    """As `Screening.read`; and, for groups of text, the names that their codes stand for."""
    screening, others, group = plan.screening, plan.extras.early_columns, plan.source.group
    coder, names = group.coder if isinstance(group, Names) else None, []

    def read(start: int, stop: int) -> list[Array]:
        arrays = screening.read(others, start, stop)
        names.extend([coder.take_names()] if coder else [])
        return arrays

    causes, *arrays = access.deal(starts, read, partial(screening.blank, others))
    return causes, arrays, own_names(access, names) if coder else None


def summed_up(
    plan: Plan, access: FileAccess, share: Share, clustering: Clustering, table: ClusterTable
) -> dict[str, Array]:
    """The statistics that are asked for. The members go into the clustering's tables."""
    extras, stage = plan.extras, share.cloud.log.stage
    found, statistics = (share.cloud, clustering, table), {}
    if extras.described:
        with stage("statistics"):
            values = share.extras
            if extras.late:
                values = replace(values, described=_read_late(plan, access, share))
            statistics = extras.statistics(*found, values, plan.source.coordinates, plan.space)
    if plan.config.output.members is not False:
        with stage("members"):
            clustering.tables["members"] = extras.members(*found, share.extras, share.rows)
    return statistics


def _read_late(plan: Plan, access: FileAccess, share: Share) -> list[Values]:
    """The values of the late columns, for the share's points."""
    source, columns = plan.source, plan.extras.late_columns

    def read(start: int, stop: int) -> list[Array]:
        arrays, missing = source.read_columns(columns, start, stop)
        return [*arrays, *missing]

    def blank(rows: int) -> list[Array]:
        return [*(each.blank(rows) for each in columns), *(np.empty(rows, bool) for _ in columns)]

    arrays = access.deal(even_starts(source.rows, access.comm.size), read, blank)
    return _as_values(_only(share.kept, arrays))


def _only(kept: Bools | None, arrays: list[Array]) -> list[Array]:
    """In place, so that each array is freed before the next is copied."""
    if kept is not None:
        for place in range(len(arrays)):
            arrays[place] = arrays[place].compress(kept, axis=0)
    return arrays


def _as_values(arrays: list[Array]) -> list[Values]:
    """From some columns, and then where each is missing."""
    return list(map(Values, arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]))
