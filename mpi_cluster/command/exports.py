"""Writing the labelled files and the cluster table. Everything here is collective."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from mpi_cluster.base.arrays import Array, label_type, starts_of
from mpi_cluster.command.plan import Plan
from mpi_cluster.command.record import Outcome
from mpi_cluster.formats.reader import Added, Records
from mpi_cluster.formats.spool import Spool
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.file_access import FileAccess
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.space import SPHERES
from mpi_cluster.storage.writer import blaming

TABLE_VALUES = 1 << 20  # in one piece


@contextmanager
def spooling(folder: Path, plan: Plan, access: FileAccess) -> Iterator[None]:
    """From the reading to the writing. It does not communicate."""
    with closing(Spool(folder)) as spool:
        if access.comm.rank == 0 or _ranks_share(plan, access):
            for original in (original for copy in plan.copies for original in copy.originals):
                original.expect_copy(spool)
        yield


def write_labelled(drafts: list[Path], plan: Plan, access: FileAccess, outcome: Outcome) -> None:
    """Where ranks may write, each of several files is written by the rank that read its middle."""
    comm, labels, copies = access.comm, outcome.labels, plan.copies
    writers = np.zeros(len(copies), np.int64)
    if _ranks_share(plan, access):
        edges, shares = starts_of([copy.rows for copy in copies]), comm.starts(len(labels))
        writers = np.searchsorted(shares[1:-1], (edges[:-1] + edges[1:]) // 2, "right")
        own = np.diff(edges.clip(*shares[comm.rank : comm.rank + 2]))
        labels = Route(comm, np.repeat(writers, own)).forward(labels)
    else:
        access = FileAccess(comm, "root")
    dtype = np.dtype(label_type(outcome.clustering.count))
    with access.feeding(labels, dtype) as take:
        for place in np.flatnonzero(writers == comm.rank):
            with blaming(str(copies[place].path)):
                record = np.dtype([(plan.config.output.label_column, dtype)])
                added = Added(record, lambda count: take(count).view(record))  # noqa: B023
                copies[place].write(drafts[place], added)


def write_table(draft: Path, plan: Plan, access: FileAccess, outcome: Outcome) -> None:
    """Rank 0 writes it, in pieces whose bounds no rank count changes."""
    columns, zones = _table_columns(plan, outcome), plan.zones
    if str(plan.config.output.table).lower().endswith(".csv"):
        columns = {name: _brief(access.comm, each) for name, each in columns.items()}
    rows = np.rec.fromarrays(columns.values(), [(n, c.dtype) for n, c in columns.items()])
    count, step = outcome.clustering.count, max(TABLE_VALUES // len(columns), 1)
    with FileAccess(access.comm, "root").feeding(rows, rows.dtype) as take:
        if access.comm.rank == 0:
            from mpi_cluster.formats.arrow_tables import from_arrays

            pieces = (take(min(step, count - done)) for done in range(0, max(count, 1), step))
            tables = (from_arrays({n: each[n] for n in columns}, zones) for each in pieces)
            with blaming(str(plan.config.output.table)):
                _write_tables(draft, tables, plan, list(columns))


def _brief(comm: Comm, column: Array) -> Array:
    """Dates with no more digits than some of them need: a spreadsheet reads three at most."""
    for unit in ("s", "ms", "us") if column.dtype.kind == "M" else ():
        shorter = column.astype(f"M8[{unit}]")
        if not comm.total(not np.array_equal(shorter, column, equal_nan=True)):
            return shorter
    return column


def _ranks_share(plan: Plan, access: FileAccess) -> bool:
    return access.io == "all" and len(plan.copies) > 1 and access.comm.size > 1


def _write_tables(draft: Path, tables: Records, plan: Plan, names: list[str]) -> None:
    from mpi_cluster.formats.arrow_tables import write_csv, write_parquet
    from mpi_cluster.formats.geojson import write_geojson

    suffix = Path(str(plan.config.output.table)).suffix.lower()
    if suffix == ".csv":
        write_csv(draft, tables)
    elif suffix == ".parquet":
        write_parquet(draft, tables, None)
    else:
        latitude, longitude = [name for name in names if name.startswith("centroid_")][:2]
        write_geojson(draft, tables, latitude, longitude, SPHERES[plan.space.metric][0])


def _table_columns(plan: Plan, outcome: Outcome) -> dict[str, Array]:
    table = outcome.table
    axes = [name.removeprefix("column ") for name in plan.source.column_names]

    def flat(name: str, values: Array, endings: list[str]) -> Iterator[tuple[str, Array]]:
        if values.ndim == 1:
            yield name, values
        else:
            yield from zip((f"{name}_{each}" for each in endings), values.T, strict=False)

    columns = {"cluster": table.first + np.arange(len(table.size)), "size": table.size}
    columns |= outcome.origins
    for name in ("centroid", "lower", "upper"):
        columns.update(flat(name, getattr(table, name), axes))
    for name, values in outcome.statistics.items():
        columns.update(flat(name, values, list(map(str, range(int(np.prod(values.shape[1:])))))))
    return columns
