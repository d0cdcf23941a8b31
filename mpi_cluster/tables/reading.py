"""Reading any columns and rows of an input. Rows are counted through all of its files."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Ints
from mpi_cluster.errors import UserError
from mpi_cluster.formats.fields import Field
from mpi_cluster.formats.files import naming
from mpi_cluster.tables.columns import Column, FileColumn, Piece
from mpi_cluster.tables.source import Source


def read_columns(
    source: Source, columns: Sequence[Column], start: int, stop: int
) -> tuple[list[Array], list[Bools]]:
    """A (rows, width) array for each column; and for each, the rows whose value is missing."""
    arrays = [
        it.read(start, stop) if isinstance(it, FileColumn) else it.blank(stop - start)
        for it in columns
    ]
    absent = [np.zeros(stop - start, bool) for _ in columns]  # no memory until a row is marked
    for path, first, rows in _files_with(source, start, stop):
        wanted: dict[Field, list[tuple[int, Array]]] = {}
        for place, column in enumerate(columns):
            for field, target in column.targets(path, arrays[place]) if column.fields else ():
                wanted.setdefault(field, []).append((place, target))
        for piece in _pieces(source, path, list(wanted), rows):
            low = first + piece.row - start
            own = slice(low, low + len(piece.cells))
            for place, target in wanted[piece.field]:
                for lacking in _put(columns[place], piece, target[own]):
                    absent[place][own] |= lacking
    return arrays, absent


def read_texts(source: Source, column: Column, rows: Ints) -> list[bytes]:
    """A few cells of a column of text, in any order. A missing one is empty."""
    order, found = np.argsort(rows), [b""] * len(rows)
    rows = rows[order]
    span = (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 0)
    for path, first, own in _files_with(source, *span):
        for piece in _pieces(source, path, list(column.fields[path]), own):
            start = first + piece.row
            low, high = rows.searchsorted([start, start + len(piece.cells)])
            for place, row in zip(order[low:high], rows[low:high] - start, strict=True):
                found[place] = _as_bytes(piece.cells[row])
    return found


def missing_value_error(source: Source, column: Column, row: int) -> UserError:
    """An error that names the row's file, its field, and why the value counts as missing."""
    ((path, _, rows),) = _files_with(source, row, row + 1)
    targets = dict(column.targets(path, column.blank(1)))
    pieces = list(_pieces(source, path, list(targets), rows))
    piece = next((it for it in pieces if _put(column, it, targets[it.field])), pieces[0])
    return UserError(
        f"Row {piece.row} (counting from 0) of {piece.place} is missing: "
        f"{source.readers[path].why_missing(piece.field, piece.row)}. Remove or fill such rows, "
        "or set input.missing: skip."
    )


def refuse_unstored(source: Source) -> None:
    """Refuse the missing rows that are known without reading."""
    for path, first, _ in _files_with(source, 0, source.rows):
        found = {
            row: column
            for column in reversed(source.clustered_columns.values())
            for field in column.fields.get(path, ())
            if (row := source.readers[path].first_unstored(field)) is not None
        }
        if found:
            raise missing_value_error(source, found[min(found)], first + min(found))


def _files_with(source: Source, start: int, stop: int) -> Iterator[tuple[str, int, range]]:
    """Each path, its first row among all, and which of its own rows these are."""
    first = 0
    for path, reader in source.readers.items():
        if rows := range(max(start - first, 0), min(stop - first, reader.rows)):
            yield path, first, rows
        first += reader.rows


def _pieces(source: Source, path: str, fields: list[Field], rows: range) -> Iterator[Piece]:
    reader = source.readers[path]
    with naming(path):
        for together in reader.passes(fields) if fields else []:
            for row, batch, masks in reader.read_with_masks(together, rows.start, rows.stop):
                for field, cells, mask in zip(together, batch, masks, strict=True):
                    if len(cells):
                        yield Piece(path, field, row, cells, mask)


def _as_bytes(cell: Any) -> bytes:
    """A cell of NumPy's or Arrow's text."""
    value = cell.as_py() if hasattr(cell, "as_py") else cell
    return bytes(value) if isinstance(value, bytes) else str(value or "").encode()


def _put(column: Column, piece: Piece, target: Array) -> list[Bools]:
    """Fill `target`. Returns the missing rows, by each rule that finds some."""
    found = column.put(piece, target), piece.masked
    return [rows for rows in found if rows is not None and rows.any()]
