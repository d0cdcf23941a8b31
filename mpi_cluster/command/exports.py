"""Writing the labelled files, the cluster table and the outlines. Everything here is collective."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, starts_of
from mpi_cluster.clusters.table import MOST_TABLED_AXES
from mpi_cluster.command.added_columns import AddedColumns
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.errors import UserError
from mpi_cluster.formats.reader import Added, Tables
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.file_access import FileAccess
from mpi_cluster.parallel.order import to_rank_0
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.space import SPHERES
from mpi_cluster.storage.writer import blaming
from mpi_cluster.tables.map_axes import MapAxes

if TYPE_CHECKING:
    import pyarrow as pa

    from mpi_cluster.tables.labelled import LabelledCopy

TABLE_VALUES = 1 << 20  # in one piece, so that rank 0 never holds the whole table
BY_AXIS = ("centroid", "lower", "upper", "peak")


@contextmanager
def spooling(
    drafts: list[Path], copies: list["LabelledCopy"], access: FileAccess
) -> Iterator[None]:
    """Let readers keep what they decode until the copies are written. It does not communicate."""
    with ExitStack() as stack:
        if drafts and (access.comm.rank == 0 or _ranks_share(copies, access)):
            from mpi_cluster.formats.spool import Spool

            spool = stack.enter_context(closing(Spool(drafts[0].parent)))
            for original in (original for copy in copies for original in copy.originals):
                original.expect_copy(spool)
        yield


def write_labelled(
    drafts: list[Path], copies: list["LabelledCopy"], added: AddedColumns, outcome: Outcome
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
    comm, columns, suffix = outcome.cloud.comm, _table_columns(outcome), Path(name).suffix.lower()
    if outcome.cloud.dims > MOST_TABLED_AXES:
        outcome.cloud.log.note(
            f"With over {MOST_TABLED_AXES} coordinates the table has no centroids or corners. "
            "They go into the result file, output.path."
        )
    if suffix == ".csv":
        columns = {name: _shortest_dates(comm, each) for name, each in columns.items()}
    pieces = (_as_arrow(outcome, columns, rows) for rows in _pieces(outcome, len(columns)))
    with _written_by_rank_0(comm, name, pieces):
        if comm.rank == 0:
            _write_tables(draft, suffix, pieces, outcome.space.metric, list(columns))


def write_outlines(draft: Path, name: str, outcome: Outcome) -> None:
    comm, columns, source = outcome.cloud.comm, _table_columns(outcome), outcome.share.source
    metric = outcome.space.metric
    axes = MapAxes.of(source, metric in SPHERES)
    counts, corners = outcome.shapes.outlines(axes.north_first)
    starts = starts_of(counts)

    def piece(rows: slice) -> tuple["pa.Table", Ints, Floats]:
        own = counts[rows], corners[starts[rows.start] : starts[rows.stop]]
        found = [to_rank_0(comm, len(each)).forward(each) for each in own]
        return _as_arrow(outcome, columns, rows), found[0], found[1]

    pieces = map(piece, _pieces(outcome, len(columns)))
    with _written_by_rank_0(comm, name, pieces):
        if comm.rank == 0:
            from mpi_cluster.formats.geojson import write_geojson
            from mpi_cluster.formats.outlines import Outlines, write_geoparquet

            half_turn = SPHERES[metric][0] if metric in SPHERES else None
            drawn = ((table, Outlines.of(n, xy, half_turn)) for table, n, xy in pieces)
            if name.lower().endswith(".geojson"):
                write_geojson(draft, ((table, each.as_geojson()) for table, each in drawn))
            else:
                write_geoparquet(draft, drawn, axes.projjson())


def _pieces(outcome: Outcome, width: int) -> Iterator[slice]:
    """This rank's rows in each piece of the table. No rank count changes the pieces' bounds."""
    table, step = outcome.table, max(TABLE_VALUES // width, 1)
    for start in range(-table.first, max(outcome.clustering.count, 1) - table.first, step):
        yield slice(*np.clip([start, start + step], 0, len(table.size)).tolist())


def _as_arrow(outcome: Outcome, columns: dict[str, Array], rows: slice) -> "pa.Table":
    """All ranks' rows on rank 0, and None on the others."""
    comm, own = outcome.cloud.comm, {name: each[rows] for name, each in columns.items()}
    if comm.size > 1:
        records = np.rec.fromarrays(own.values(), [(name, it.dtype) for name, it in own.items()])
        arrived = to_rank_0(comm, len(records)).forward(records)
        own = {name: arrived[name] for name in own}
    if comm.rank != 0:
        return None
    from mpi_cluster.formats.arrow_tables import from_arrays

    return from_arrays(own, {name: zone for name, zone in outcome.zones.items() if zone})


@contextmanager
def _written_by_rank_0(comm: Comm, name: str, pieces: Iterator[object]) -> Iterator[None]:
    """Making a piece is collective, so every rank makes them all, even after a fault."""
    fault = None
    try:
        with blaming(name):
            yield
    except UserError as error:
        fault = error
    for _ in pieces:
        pass
    with comm.agreeing():
        if fault is not None:
            raise fault


def _shortest_dates(comm: Comm, column: Array) -> Array:
    """Dates with no more digits than some of them need: a spreadsheet reads three at most."""
    for unit in ("s", "ms", "us") if column.dtype.kind == "M" else ():
        shorter = column.astype(f"M8[{unit}]")
        if not comm.total(not np.array_equal(shorter, column, equal_nan=True)):
            return shorter
    return column


def _ranks_share(copies: list["LabelledCopy"], access: FileAccess) -> bool:
    return access.io == "all" and len(copies) > 1 and access.comm.size > 1


def _write_tables(draft: Path, suffix: str, tables: Tables, metric: str, names: list[str]) -> None:
    from mpi_cluster.formats.geojson import points_of, write_geojson
    from mpi_cluster.formats.table_files import write_csv, write_parquet

    if suffix == ".csv":
        write_csv(draft, tables)
    elif suffix == ".parquet":
        write_parquet(draft, tables, None)
    else:
        latitude, longitude = [name for name in names if name.startswith("centroid_")][:2]
        place = latitude, longitude, SPHERES[metric][0]
        write_geojson(draft, ((table, points_of(table, *place)) for table in tables))


def _table_columns(outcome: Outcome) -> dict[str, Array]:
    """With a column for each axis or value of the wide ones. Many axes are left to the result."""
    axes = [name.removeprefix("column ") for name in outcome.cloud.names]
    own = outcome.cluster_columns
    columns = {"cluster": outcome.table.first + np.arange(len(outcome.table.size))}
    for name, values in own.items():
        if values.ndim == 1:
            columns[name] = values
        elif name not in BY_AXIS or len(axes) <= MOST_TABLED_AXES:
            endings = axes if name in BY_AXIS else range(values.shape[1])
            for ending, column in zip(endings, values.T, strict=True):
                flat = f"{name}_{ending}"  # an image has an axis `row`, and peak_row is taken
                columns[flat + "_" * (flat in own)] = column
    return columns
