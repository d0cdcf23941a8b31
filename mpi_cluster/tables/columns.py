"""Columns through all the files of an input, and how each kind turns cells into values."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mpi_cluster.base.arrays import EXACT_INTEGERS, Array, Bools, Ints, first_rounded, starts_of
from mpi_cluster.errors import UserError
from mpi_cluster.formats.fields import Cells, Field
from mpi_cluster.tables.names import NameCoder
from mpi_cluster.tables.time_units import TimeUnit

if TYPE_CHECKING:
    from mpi_cluster.tables.dates import DateFormat

FEW_COLUMNS = 4  # up to so many are copied one by one, since NumPy is slow on short rows


@dataclass(frozen=True)
class Piece:
    """Some rows of one field."""

    path: str
    field: Field
    row: int  # the first, in its file
    cells: Cells
    masked: Bools | None = None  # the rows that its mask marks as missing

    @property
    def place(self) -> str:
        return f"{self.field.stored_as} in {self.path}"


@dataclass(frozen=True, kw_only=True)
class Column:
    """Numbers or dates, as they are stored: one for each row, or several."""

    name: str  # its last part, where it is a path
    dtype: np.dtype[Any]  # to read them as
    fields: dict[str, tuple[Field, ...]]  # by file
    zone: str | None = None  # of dates, which are then read in UTC

    @property
    def first_fields(self) -> tuple[Field, ...]:
        return next(iter(self.fields.values()))

    @property
    def values(self) -> tuple[Hashable, ...]:
        """A key for each of a row's values, by which to tell whether columns overlap."""
        return tuple((it.stored_as, index) for it in self.first_fields for index in it.indices)

    @property
    def width(self) -> int:
        return sum(each.width for each in self.first_fields)

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    def blank(self, rows: int) -> Array:
        return np.empty((rows, self.width), self.dtype)

    def targets(self, path: str, values: Array) -> Iterable[tuple[Field, Array]]:
        """One file's fields, each with its own columns of `values`."""
        edges = starts_of([each.width for each in self.fields[path]])[1:-1]
        return zip(self.fields[path], np.split(values, edges, axis=1), strict=True)

    def put(self, piece: Piece, target: Array) -> Bools | None:
        """Fill a (rows, width) array. Returns the rows that are missing, where there may be any."""
        values, absent = _unmasked(piece.cells.reshape(target.shape))
        if target.dtype.kind == "f":
            _require_exact(values, piece)
        elif values.dtype.kind == "f":  # as LAS and pandas have gaps among whole numbers
            values = _whole(values, piece)
        if target.shape[1] > FEW_COLUMNS or (
            values.flags.c_contiguous and target.flags.c_contiguous
        ):
            target[:] = values
        else:
            for place, column in enumerate(values.T):
                target[:, place] = column
        return absent


@dataclass(frozen=True, kw_only=True)
class Scaled(Column):
    factors: list[float]

    @classmethod
    def of(cls, column: Column, factors: list[float]) -> "Scaled":
        return cls(name=column.name, dtype=np.dtype(float), fields=column.fields, factors=factors)

    def put(self, piece: Piece, target: Array) -> Bools | None:
        absent = super().put(piece, target)
        target *= dict(self.targets(piece.path, np.array([self.factors])))[piece.field]
        return absent


@dataclass(frozen=True, kw_only=True)
class CountedDates(Column):
    """Dates that are stored as numbers, in a unit that each file states for itself."""

    units: dict[str, TimeUnit]  # by file

    @property
    def steps(self) -> list[str]:
        return list(dict.fromkeys(unit.step for unit in self.units.values()))

    def put(self, piece: Piece, target: Array) -> Bools | None:
        values, absent = _unmasked(piece.cells.reshape(target.shape))
        target[:] = self.units[piece.path].dates(values)
        return _either(absent, np.isnat(target).any(axis=1))


@dataclass(frozen=True, kw_only=True)
class TextDates(Column):
    """Dates, or times of day, that are stored as text."""

    date_format: "DateFormat"

    def put(self, piece: Piece, target: Array) -> Bools | None:
        target[:, 0] = self.date_format.instants(piece.cells, piece.row, piece.place)
        return np.isnat(target[:, 0])


@dataclass(frozen=True, kw_only=True)
class DayAndClock(Column):
    """Dates from two columns. Each is added as it comes, since they may be read apart."""

    day: Column
    clock: Column  # on the first day of 1970

    @property
    def width(self) -> int:
        return 1

    def blank(self, rows: int) -> Array:
        return np.zeros((rows, 1), self.dtype)

    def targets(self, path: str, values: Array) -> Iterable[tuple[Field, Array]]:
        return ((field, values) for field in self.fields[path])

    def put(self, piece: Piece, target: Array) -> Bools | None:
        part = self.day if piece.field in self.day.fields[piece.path] else self.clock
        values = part.blank(len(target))
        absent = part.put(piece, values)
        values[absent if absent is not None else slice(0)] = 0
        dates = values.astype(self.dtype)
        if part is self.day:
            for row in np.flatnonzero(dates.astype("M8[D]") != values.astype("M8[us]"))[:1]:
                raise UserError(
                    f"Row {piece.row + row} (counting from 0) of {piece.place} is "
                    f"{values[row, 0]}, which is no plain day from 1678 to 2261. If the column has "
                    "times of day, give it alone as input.time."
                )
        target += dates.view("m8[ns]")
        return absent


@dataclass(frozen=True, kw_only=True)
class Names(Column):
    """Text, as a code for each row."""

    coder: NameCoder

    def put(self, piece: Piece, target: Array) -> Bools | None:
        target[:, 0], absent = self.coder.codes(piece.cells)
        return absent


@dataclass(frozen=True, kw_only=True)
class FileColumn(Column):
    """Each row's file, by its place among them."""

    starts: Ints  # each file's first row, then the total

    @property
    def width(self) -> int:
        return 1

    def read(self, start: int, stop: int) -> Array:
        rows = np.diff(self.starts.clip(start, stop))
        return np.arange(len(rows)).repeat(rows)[:, None]


def _unmasked(cells: Any) -> tuple[Array, Bools | None]:
    """The cells with zeros for masked values, and the rows with a masked or non-finite one."""
    absent = None
    if hasattr(cells, "mask"):  # asking np.ma would load it
        cells, absent = cells.filled(np.zeros((), cells.dtype)), cells.mask.any(axis=1)
    if cells.dtype.kind in "fM" and not (finite := np.isfinite(cells)).all():
        absent = _either(absent, ~finite.all(axis=1))
    return cells, absent


def _either(some: Bools | None, others: Any) -> Bools:
    return np.asarray(others if some is None else some | others)


def _require_exact(values: Array, piece: Piece) -> None:
    """Refuse integers that float64 would round, which would move points without a word."""
    if place := first_rounded(values):
        raise UserError(
            f"Row {piece.row + place[0]} (counting from 0) of {piece.place} holds {values[place]}, "
            "which float64 cannot hold exactly. Subtract an offset or use a coarser unit; if it is "
            "an identifier, leave it out with input.columns."
        )


def _whole(values: Array, piece: Piece) -> Array:
    values = np.nan_to_num(values, posinf=0, neginf=0)
    if (np.abs(values) > EXACT_INTEGERS).any() or (values % 1).any():
        raise UserError(
            f"Column {piece.place} has long whole numbers beside gaps or fractions, so they cannot "
            "be read exactly. Fill or mend it."
        )
    return values
