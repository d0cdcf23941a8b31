"""The input of a job: surveyed once, then read by any rank, any columns and rows at a time."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Ints, point_type, starts_of
from mpi_cluster.base.parameters import listed
from mpi_cluster.errors import UserError
from mpi_cluster.formats.crs import common_crs
from mpi_cluster.formats.fields import Field
from mpi_cluster.formats.files import checksum, expand, naming
from mpi_cluster.formats.reader import Reader
from mpi_cluster.formats.registry import HDF5, Format, format_of, reader_of
from mpi_cluster.formats.settings import BY_FILE, InputSettings
from mpi_cluster.points.cloud import ROLES
from mpi_cluster.tables.columns import Column, CountedDates, FileColumn, Piece, Scaled
from mpi_cluster.tables.schema import Schema

POINTS = "points"  # the coordinates' key among the roles
CHECKSUM_BYTES = 1 << 24  # up to which reading an input once more takes no time to speak of


@dataclass(frozen=True, kw_only=True)
class Source:
    """A plan for reading, which can be sent to other ranks."""

    resolved: InputSettings
    format: Format
    readers: dict[str, Reader]  # of each path that has points, in row order
    file_rows: dict[str, int]  # of every file, with a folder as its files
    coordinates: Column
    notes: list[str]
    crs: str | None  # the files' coordinate system
    box: tuple[float, ...]  # a snapshot's side for each coordinate
    partial: bool  # whether a snapshot's header tells of more particles than these
    weights: Column | None = None
    group: Column | None = None
    time: Column | None = None
    height: Column | None = None

    @classmethod
    def survey(cls, settings: InputSettings) -> Self:
        """Check all that needs no point to be held. Text is read, to count its rows."""
        files = expand(listed(settings.path))
        for column, count in Counter(str(it) for it in settings.columns or []).items():
            if count > 1:
                raise UserError(f"input.columns has {column} twice. To stress it, use input.scale.")
        found = format_of(files, settings)
        parts = reader_of(found).open_parts(files, settings)
        readers, file_rows = parts.readers, dict[str, int]()
        for path in files:
            members = readers[path].members() if path in readers else []
            file_rows |= {str(each.path): each.rows for each in members} or {path: 0}
        crs = common_crs({path: each.findings.crs for path, each in readers.items()})
        points = Schema(readers).coordinates(parts.settings.columns)
        if isinstance(settings.scale, list) and len(settings.scale) != points.width:
            raise UserError(
                f"input.scale has {len(settings.scale)} factors, but the points have "
                f"{points.width} columns. Give one factor for each."
            )
        return cls(
            resolved=replace(parts.settings, path=files[0] if len(files) == 1 else files),
            format=found,
            readers=readers,
            file_rows=file_rows,
            coordinates=replace(points, dtype=point_type(points.dtype)),
            notes=parts.notes,
            crs=crs,
            box=parts.box,
            partial=parts.partial,
        )._with_roles()

    @property
    def schema(self) -> Schema:
        return Schema(self.readers, self.resolved.date_order)

    @property
    def first(self) -> Reader:
        return next(iter(self.readers.values()))

    @property
    def files(self) -> list[str]:
        return list(self.file_rows)

    @property
    def rows(self) -> int:
        return sum(self.file_rows.values())

    @property
    def dims(self) -> int:
        return self.coordinates.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.coordinates.dtype

    @property
    def column_names(self) -> list[str]:
        """Of the coordinates."""

        def name(field: Field, index: int) -> str:
            if not self.first.named:
                return f"column {index if field.array else field.name}"
            return field.name if field.width == 1 else f"{field.name}[{index}]"

        return [name(it, index) for it in self.coordinates.first_fields for index in it.indices]

    @property
    def column_units(self) -> list[str]:
        return [it.unit for it in self.coordinates.first_fields for _ in it.indices]

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    @property
    def roles(self) -> dict[str, Column]:
        return {role: column for role in ROLES if (column := getattr(self, role))}

    @property
    def clustered_columns(self) -> dict[str, Column]:
        return {POINTS: self.coordinates} | self.roles

    def noting(self, note: str) -> Self:
        return replace(self, notes=[*self.notes, note])

    def scaled(self) -> Self:
        """With coordinates that are multiplied by `input.scale` as they are read, as angles are."""
        if not isinstance(self.resolved.scale, list):
            return self
        return replace(self, coordinates=Scaled.of(self.coordinates, self.resolved.scale))

    def described(self, name: int | str, key: str, as_dates: bool) -> Column:
        """A column for statistics. One that is a coordinate is in the coordinates' unit."""
        column = self.schema.values(name, key)
        if isinstance(column, CountedDates) and not as_dates:
            return self.schema.numbers(name, key)
        points = self.coordinates
        if isinstance(points, Scaled) and set(column.values) <= set(points.values):
            factors = [points.factors[points.values.index(it)] for it in column.values]
            return Scaled.of(column, factors)
        return column

    def reversed(self) -> Self:
        """With its coordinates, each a column of its own, in the opposite order."""
        given = self.resolved
        scale = given.scale[::-1] if isinstance(given.scale, list) else given.scale
        fields = {path: each[::-1] for path, each in self.coordinates.fields.items()}
        return replace(
            self,
            resolved=replace(given, columns=listed(given.columns)[::-1], scale=scale),
            coordinates=replace(self.coordinates, fields=fields),
        )

    def _with_roles(self) -> Self:
        """With the columns that its settings name."""
        schema, given = self.schema, self.resolved
        kinds = {"group": self._group, "time": schema.times}  # the others are plain numbers
        columns: dict[str, Any] = {
            role: kinds.get(role, schema.weights)(name, f"input.{role}")
            for role in ROLES
            if (name := getattr(given, role)) is not None
        }
        return replace(self, **columns)

    def _group(self, name: Any, key: str) -> Column:
        """A lone file's own column `file` counts."""
        if name != BY_FILE:
            return self.schema.names(name, key)
        if len(self.files) == 1:
            with suppress(UserError):
                return self.schema.names(name, key)
        starts = starts_of(list(self.file_rows.values()))
        return FileColumn(name=BY_FILE, dtype=starts.dtype, fields={}, starts=starts)

    # Reading

    def read_columns(
        self, columns: Sequence[Column], start: int, stop: int
    ) -> tuple[list[Array], list[Bools]]:
        """Rows `start` to `stop`, counted through all files: (rows, width) for each column.

        And the rows that lack its value, where what was read means nothing.
        """
        arrays = [
            it.read(start, stop) if isinstance(it, FileColumn) else it.blank(stop - start)
            for it in columns
        ]
        absent = [np.zeros(stop - start, bool) for _ in columns]  # no memory until a row is marked
        for path, first, rows in self._files_with(start, stop):
            wanted: dict[Field, list[tuple[int, Array]]] = {}
            for place, column in enumerate(columns):
                for field, target in column.targets(path, arrays[place]) if column.fields else ():
                    wanted.setdefault(field, []).append((place, target))
            for piece in self._pieces(path, list(wanted), rows):
                low = first + piece.row - start
                own = slice(low, low + len(piece.cells))
                for place, target in wanted[piece.field]:
                    for lacking in _put(columns[place], piece, target[own]):
                        absent[place][own] |= lacking
        return arrays, absent

    def texts_at(self, column: Column, rows: Ints) -> list[bytes]:
        """A few cells of a column of text, in any order. A missing one is empty."""
        order, found = np.argsort(rows), [b""] * len(rows)
        rows = rows[order]
        span = (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 0)
        for path, first, own in self._files_with(*span):
            for piece in self._pieces(path, list(column.fields[path]), own):
                start = first + piece.row
                low, high = rows.searchsorted([start, start + len(piece.cells)])
                for place, row in zip(order[low:high], rows[low:high] - start, strict=True):
                    found[place] = _spelt(piece.cells[row])
        return found

    def refusal(self, column: Column, row: int) -> UserError:
        """For a row that lacks the column's value."""
        ((path, _, rows),) = self._files_with(row, row + 1)
        targets = dict(column.targets(path, column.blank(1)))
        pieces = list(self._pieces(path, list(targets), rows))
        piece = next((it for it in pieces if _put(column, it, targets[it.field])), pieces[0])
        return UserError(
            f"Row {piece.row} (counting from 0) of {piece.place} is missing: "
            f"{self.readers[path].why_missing(piece.field, piece.row)}. Remove or fill such rows, "
            "or set input.missing: skip."
        )

    def refuse_unstored(self) -> None:
        """Refuse the missing rows that are known without reading."""
        for path, first, _ in self._files_with(0, self.rows):
            found = {
                row: column
                for column in reversed(self.clustered_columns.values())
                for field in column.fields.get(path, ())
                if (row := self.readers[path].first_unstored(field)) is not None
            }
            if found:
                raise self.refusal(found[min(found)], first + min(found))

    def release(self) -> None:
        """Let go of what was kept for reading on."""
        for reader in self.readers.values():
            reader.release()
        if arrow := sys.modules.get("pyarrow"):
            arrow.default_memory_pool().release_unused()

    def _files_with(self, start: int, stop: int) -> Iterator[tuple[str, int, range]]:
        """Each path, its first row among all, and which of its own rows these are."""
        first = 0
        for path, reader in self.readers.items():
            if rows := range(max(start - first, 0), min(stop - first, reader.rows)):
                yield path, first, rows
            first += reader.rows

    def _pieces(self, path: str, fields: list[Field], rows: range) -> Iterator[Piece]:
        reader = self.readers[path]
        with naming(path):
            for together in reader.passes(fields) if fields else []:
                needed = list(dict.fromkeys([*together, *(it.mask for it in together if it.mask)]))
                for row, batch in reader.read(needed, rows.start, rows.stop):
                    cells = dict(zip(needed, batch, strict=True))
                    for field in together if len(batch[0]) else []:
                        mask = cells[field.mask] if field.mask else None
                        if mask is not None:
                            mask = np.asarray(mask.reshape(len(mask), -1).any(axis=1))
                        yield Piece(path, field, row, cells[field], mask)

    # Knowing the files again

    def fingerprint(self) -> str:
        """A checksum of small inputs, which survives copying; of large ones, sizes and times."""
        size, by_content, total = self._bytes(), self.known_by_content, 0
        for path in self._files_read():
            total = checksum(path, by_content, total)
        return f"{self.rows}x{self.dims}-{size}-{total:08x}"

    def part_checksums(self) -> tuple[bool, list[int]]:
        """Whether they are of content, and one for each file. Empty ones are never read."""
        small = self.known_by_content
        return small, [checksum(path, small and rows > 0) for path, rows in self.file_rows.items()]

    @property
    def known_by_content(self) -> bool:
        return self._bytes() <= CHECKSUM_BYTES

    def _bytes(self) -> int:
        return sum(Path(path).stat().st_size for path in self._files_read())

    def _files_read(self) -> list[str]:
        """Stored results have fingerprints without the HDF5 parts that hold no points."""
        return list(self.readers) if self.format == HDF5 else self.files


def _spelt(cell: Any) -> bytes:
    """Of NumPy's or Arrow's."""
    value = cell.as_py() if hasattr(cell, "as_py") else cell
    return bytes(value) if isinstance(value, bytes) else str(value or "").encode()


def _put(column: Column, piece: Piece, target: Array) -> list[Bools]:
    """Returns each set of its rows that are missing."""
    found = column.put(piece, target), piece.masked
    return [rows for rows in found if rows is not None and rows.any()]
