"""Writing the labelled files and the cluster table. Everything here is collective."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mpi_cluster.base.arrays import Array, starts_of
from mpi_cluster.command.added_columns import AddedColumns
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.formats.reader import Added, Records
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.file_access import FileAccess
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.space import SPHERES
from mpi_cluster.storage.writer import blaming

if TYPE_CHECKING:
    from mpi_cluster.tables.copies import Copy

TABLE_VALUES = 1 << 20  # in one piece
BY_AXIS = ("centroid", "lower", "upper")


@contextmanager
def spooling(drafts: list[Path], copies: list["Copy"], access: FileAccess) -> Iterator[None]:
    """From the reading to the writing. It does not communicate."""
    with ExitStack() as stack:
        if drafts and (access.comm.rank == 0 or _ranks_share(copies, access)):
            from mpi_cluster.formats.spool import Spool

            spool = stack.enter_context(closing(Spool(drafts[0].parent)))
            for original in (original for copy in copies for original in copy.originals):
                original.expect_copy(spool)
        yield


def write_labelled(
    drafts: list[Path], copies: list["Copy"], added: AddedColumns, outcome: Outcome
) -> None:
    """Where ranks may write, each of several files is written by the rank that read its middle."""
    comm, access, records = outcome.cloud.comm, outcome.share.access, added.records(outcome)
    writers = np.zeros(len(copies), np.int64)
    if _ranks_share(copies, access):
        edges, shares = starts_of([copy.rows for copy in copies]), comm.starts(len(records))
        writers = np.searchsorted(shares[1:-1], (edges[:-1] + edges[1:]) // 2, "right")
        own = np.diff(edges.clip(*shares[comm.rank : comm.rank + 2]))
        records = Route(comm, np.repeat(writers, own)).forward(records)
    else:
        access = FileAccess(comm, "root")
    with access.feeding(records, records.dtype) as take:
        for place in np.flatnonzero(writers == comm.rank):
            with blaming(str(copies[place].path)):
                copies[place].write(drafts[place], Added(records.dtype, take))


def write_table(draft: Path, name: str, outcome: Outcome) -> None:
    """Rank 0 writes it, in pieces whose bounds no rank count changes."""
    comm, columns, suffix = outcome.cloud.comm, _table_columns(outcome), Path(name).suffix.lower()
    if suffix == ".csv":
        columns = {name: _brief(comm, each) for name, each in columns.items()}
    rows = np.rec.fromarrays(columns.values(), [(n, c.dtype) for n, c in columns.items()])
    count, step = outcome.clustering.count, max(TABLE_VALUES // len(columns), 1)
    with FileAccess(comm, "root").feeding(rows, rows.dtype) as take:
        if comm.rank == 0:
            from mpi_cluster.formats.arrow_tables import from_arrays

            zones = {name: zone for name, zone in outcome.zones.items() if zone}
            pieces = (take(min(step, count - done)) for done in range(0, max(count, 1), step))
            tables = (from_arrays({n: each[n] for n in columns}, zones) for each in pieces)
            with blaming(name):
                _write_tables(draft, suffix, tables, outcome.space.metric, list(columns))


def _brief(comm: Comm, column: Array) -> Array:
    """Dates with no more digits than some of them need: a spreadsheet reads three at most."""
    for unit in ("s", "ms", "us") if column.dtype.kind == "M" else ():
        shorter = column.astype(f"M8[{unit}]")
        if not comm.total(not np.array_equal(shorter, column, equal_nan=True)):
            return shorter
    return column


def _ranks_share(copies: list["Copy"], access: FileAccess) -> bool:
    return access.io == "all" and len(copies) > 1 and access.comm.size > 1


def _write_tables(draft: Path, suffix: str, tables: Records, metric: str, names: list[str]) -> None:
    from mpi_cluster.formats.arrow_tables import write_csv, write_parquet
    from mpi_cluster.formats.geojson import write_geojson

    if suffix == ".csv":
        write_csv(draft, tables)
    elif suffix == ".parquet":
        write_parquet(draft, tables, None)
    else:
        latitude, longitude = [name for name in names if name.startswith("centroid_")][:2]
        write_geojson(draft, tables, latitude, longitude, SPHERES[metric][0])


def _table_columns(outcome: Outcome) -> dict[str, Array]:
    """With a column for each axis or value of the wide ones."""
    axes = [name.removeprefix("column ") for name in outcome.cloud.names]
    columns = {"cluster": outcome.table.first + np.arange(len(outcome.table.size))}
    for name, values in outcome.cluster_columns.items():
        if values.ndim == 1:
            columns[name] = values
            continue
        endings = axes if name in BY_AXIS else range(values.shape[1])
        columns.update(zip((f"{name}_{each}" for each in endings), values.T, strict=True))
    return columns
