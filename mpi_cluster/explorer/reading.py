"""The places and the cells of some rows of the input."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mpi_cluster.base.arrays import Array, Ints, Points, even_starts, point_type, starts_of
from mpi_cluster.errors import UserError
from mpi_cluster.formats.arrow_tables import common_schema, to_arrow
from mpi_cluster.formats.arrow_texts import as_texts
from mpi_cluster.formats.fields import Cells, Field, UnfitColumn
from mpi_cluster.formats.reader import Reader
from mpi_cluster.formats.text.values import typed_tables
from mpi_cluster.reporting.rows import PIECE_VALUES, pieces
from mpi_cluster.reporting.team import Team
from mpi_cluster.tables.columns import Column
from mpi_cluster.tables.reading import read_columns
from mpi_cluster.tables.source import Source
from mpi_cluster.tables.time_units import TimeUnit

MOST_DRAWN = 400_000  # which a browser still turns smoothly, and opens soon without a GPU
HOVER_COLUMNS = 40  # about as many lines as a screen has
LONGEST_LIST = 4  # values in a row of a dataset or a list, to be shown
LONGEST_CELL = 500  # characters
MOST_PLACE_BYTES = 1 << 27  # held to be projected
MOST_CELL_BYTES = 1 << 26  # more would not fit the page, however well they pack
TRIAL_ROWS = 1_000  # from which the size and the kind of the cells are judged


@dataclass(frozen=True)
class Selection:
    """The columns of the input that the page needs."""

    source: Source
    places: list[Column]  # to draw by
    own_places: bool  # whether those are the coordinates that were clustered
    shown: list[str]  # the columns to hover over
    unshown: int

    @classmethod
    def of(cls, source: Source, draw_by: Sequence[int | str]) -> "Selection":
        places = [source.schema.values(name, "--draw-by") for name in draw_by]
        fields = list(_showable(source.first, list(filter(None, source.first.names))))
        names, clustered = [it.name for it in fields], set(source.coordinates.values)
        coordinates = {it.name for it in fields if (it.stored_as, it.indices[0]) in clustered}
        # Of too many columns, the coordinates say the least.
        kept = set(sorted(names, key=coordinates.__contains__)[:HOVER_COLUMNS])
        if source.dims > HOVER_COLUMNS:
            kept -= coordinates
        shown = [name for name in names if name in kept]
        return cls(
            source, places or [source.coordinates], not places, shown, len(names) - len(kept)
        )

    def affordable_rows(self) -> int:
        trial = np.arange(min(TRIAL_ROWS, self.source.rows))
        cell_bytes = self.cells(trial)[0].nbytes / max(len(trial), 1)
        place_bytes = sum(column.row_bytes for column in self.places)
        return int(
            min(MOST_DRAWN, MOST_PLACE_BYTES / place_bytes, MOST_CELL_BYTES / max(cell_bytes, 1))
        )

    def points(self, rows: Ints) -> Points:
        """NaN in the rows that lack a place. Dates are days since 1970."""
        width = sum(column.width for column in self.places)
        kind = point_type(
            *(it.dtype if it.dtype.kind != "M" else np.dtype(float) for it in self.places)
        )
        found, first = np.empty((len(rows), width), kind), rows[0] if len(rows) else 0
        for piece in pieces(rows.max(initial=-1) + 1 - first, PIECE_VALUES // width):
            start, stop = int(first + piece.start), int(first + piece.stop)
            own = slice(*rows.searchsorted([start, stop]))
            arrays, absent = read_columns(self.source, self.places, start, stop)
            found[own] = np.hstack([_as_numbers(each[rows[own] - start]) for each in arrays])
            found[own][np.any(absent, axis=0)[rows[own] - start]] = np.nan
        return found

    def cells(self, rows: Ints) -> tuple[pa.Table, list[str]]:
        """And a warning in place of the cells, if a column that the job never read is faulty."""
        readers, tables = list(self.source.readers.values()), []
        starts = starts_of([reader.rows for reader in readers])
        try:
            for reader, start, own in zip(
                readers, starts, np.split(rows, rows.searchsorted(starts[1:-1])), strict=False
            ):
                tables += [_cells_of(reader, self.shown, own - start)] if len(own) else []
        except UnfitColumn as error:  # lists of several lengths, or bytes such as hashes
            return replace(self, shown=[it for it in self.shown if it != error.name]).cells(rows)
        except UserError as error:
            return pa.table({}), [f"The explorer does not show the rows' own columns. {error}"]
        return _joined(tables), []


@dataclass(frozen=True)
class SampledRows:
    rows: Ints
    points: Points
    cells: pa.Table
    warnings: list[str]

    def among(self, rows: Ints) -> "SampledRows":
        kept = np.isin(self.rows, rows)
        cells = self.cells.filter(to_arrow(kept)) if self.cells.num_columns else self.cells
        return replace(self, rows=self.rows[kept], points=self.points[kept], cells=cells)


def read_sample(team: Team, selection: Selection, rows: Ints) -> SampledRows:
    """On rank 0. Each rank reads a run of the rows."""
    own = rows[slice(*even_starts(len(rows), team.size)[team.rank :][:2])]
    (points,) = team.gather(selection.points(own))
    tables, warnings = [], list[str]()
    for table, own_warnings in _gathered(team, selection.cells(own)):
        tables.append(table)
        warnings = warnings or own_warnings
    selection.source.release()
    return SampledRows(rows, points, _joined([] if warnings else tables), warnings)


def _gathered(team: Team, value: Any) -> list[Any]:
    if team.size == 1:
        return [value]
    packed = np.frombuffer(pickle.dumps(value), np.uint8)
    (every,), (sizes,) = team.gather(packed), team.gather(np.array([len(packed)]))
    return [pickle.loads(part.data) for part in np.split(every, sizes.cumsum())[:-1]]


def _as_numbers(values: Array) -> Array:
    if values.dtype.kind != "M":
        return values
    return np.asarray((values - np.datetime64(0, "s")) / np.timedelta64(1, "D"))


def _showable(reader: Reader, names: list[str]) -> Iterator[Field]:
    for name in names:
        with suppress(UserError):  # as where several have this name
            field = reader.field(name)
            if (field.text or field.dtype is not None) and 0 < field.width <= LONGEST_LIST:
                yield field


def _cells_of(reader: Reader, names: list[str], rows: Ints) -> pa.Table:
    """A text file is read as it is spelt, since its first rows need not tell of the later ones."""
    stored = list(_showable(reader, names))
    parts: dict[Field, list[pa.Array]] = {reader.as_text(field): [] for field in stored}
    for together in reader.passes(list(parts)) if parts else []:
        for first, batch in reader.read(together, int(rows[0]), int(rows[-1]) + 1):
            own = rows[slice(*rows.searchsorted([first, first + len(batch[0])]))] - first
            for field, cells in zip(together, batch, strict=True):
                parts[field].append(_taken(field, cells, own))
    columns = list(map(pa.concat_arrays, parts.values()))
    if reader.decimal:
        columns = next(typed_tables(lambda: iter([columns]), stored, reader.decimal)).columns
    return pa.Table.from_arrays(columns, [field.name for field in stored])


def _taken(field: Field, cells: Cells, rows: Ints) -> pa.Array:
    cells = cells[rows] if isinstance(cells, np.ndarray) else cells.take(to_arrow(rows))
    if field.text:
        try:
            return pc.utf8_slice_codeunits(as_texts(cells), 0, LONGEST_CELL + 1)
        except UserError:
            raise UnfitColumn(field.name, f"column {field.name} holds bytes") from None
    if unit := TimeUnit.of(field.unit):
        cells = np.ma.array(unit.dates(np.ma.filled(cells, 0)), mask=np.ma.getmaskarray(cells))
    return to_arrow(cells, field.zone)


def _joined(tables: list[pa.Table]) -> pa.Table:
    """The columns that all have."""
    tables = [table for table in tables if table.num_columns]
    if not tables:
        return pa.table({})
    common = set.intersection(*(set(table.column_names) for table in tables))
    tables = [
        it.select([name for name in tables[0].column_names if name in common]) for it in tables
    ]
    schema = common_schema([table.schema for table in tables])
    return pa.concat_tables([table.cast(schema, safe=False) for table in tables])
