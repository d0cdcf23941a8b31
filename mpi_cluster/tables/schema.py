"""From a user's name for a column to that column in all files, which must agree about it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from mpi_cluster.errors import UserError
from mpi_cluster.formats.fields import Cells, Field
from mpi_cluster.formats.files import naming
from mpi_cluster.formats.reader import Reader
from mpi_cluster.points.times import INSTANTS
from mpi_cluster.tables.columns import Column, CountedDates, DayAndClock, Names, TextDates
from mpi_cluster.tables.names import CODE, NameCoder
from mpi_cluster.tables.time_units import TimeUnit

Name: TypeAlias = int | str
Fields: TypeAlias = dict[str, tuple[Field, ...]]  # by file

SPELLINGS = {"m": "met(er|re)s?", "km": "kilomet(er|re)s?", "deg": "degrees?_?(n|e|north|east)?"}


@dataclass(frozen=True)
class Schema:
    """Each method takes the `key` of the setting that names the column, for its messages."""

    readers: dict[str, Reader]
    date_order: str | None = None

    def coordinates(self, names: Sequence[Name] | None) -> Column:
        fields = {}
        with naming("input.columns"):
            for path, reader in self.readers.items():
                with naming(path):
                    fields[path] = tuple(reader.coordinates(names))
            return _as_stored(fields)

    def values(self, name: Name, key: str) -> Column:
        """Numbers or dates, one for each row or several. Text is read as dates."""
        with naming(key):
            fields = self._fields(name)
            return self._text_dates(fields) if _first(fields).text else _numbers_or_dates(fields)

    def single(self, name: Name, key: str) -> Column:
        return single(self.values(name, key), key)

    def numbers(self, name: Name, key: str) -> Column:
        """A column of numbers as they are stored, even where their unit makes them dates."""
        with naming(key):
            fields = self._fields(name)
            if not _first(fields).numeric:
                held = "text" if _first(fields).dtype is None else "dates"
                raise UserError(f"Column {name} does not hold numbers, but {held}. Name another.")
            return _as_stored(fields)

    def weights(self, name: Name, key: str) -> Column:
        """One number for each row, as float64."""
        return replace(single(self.numbers(name, key), key), dtype=np.dtype(np.float64))

    def names(self, name: Name, key: str) -> Column:
        """A column that names groups: codes if it holds text, or else its values."""
        with naming(key):
            stored = self._fields(name)
            fields = self._as_text(stored)
            if not _first(fields).text:
                return single(_numbers_or_dates(fields), key)
            decimal = next(iter(self.readers.values())).decimal
            coder = NameCoder(decimal if _first(stored).numeric else None)
            return Names(name=_name(fields), dtype=CODE, fields=fields, coder=coder)

    def first_field(self, name: Name, key: str) -> Field:
        with naming(key):
            return _first(self._fields(name))

    def is_text(self, name: Name, key: str) -> bool:
        """Whether it is stored as text, as numbers are in a text table."""
        return _first(self.texts(name, key)).text

    def texts(self, name: Name, key: str) -> Fields:
        """The fields as they are written, where they are stored so."""
        with naming(key):
            return self._as_text(self._fields(name))

    def times(self, names: Name | list[Name], key: str) -> Column:
        """The times in one column, or in one of days and one of times of day."""
        if not isinstance(names, list):
            return self.single(names, key)
        with naming(key):
            days, clocks = (self._fields(name) for name in names)
            as_digits = _first(days).numeric and not TimeUnit.of(_first(days).unit)  # 20240517
            is_text = _first(days).text or as_digits
            day = self._text_dates(self._as_text(days)) if is_text else _numbers_or_dates(days)
            clocks = self._as_text(clocks)
            if day.zone or day.width != 1 or not _first(clocks).text or days == clocks:
                raise UserError(
                    f"{names[0]} must hold days with no time zone, and {names[1]} times of day "
                    "like 08:30:00. Name such columns, in that order."
                )
            clock = self._text_dates(clocks, clocks=True)
        return DayAndClock(
            name=f"{day.name} and {clock.name}",
            dtype=INSTANTS,
            fields={path: day.fields[path] + clock.fields[path] for path in days},
            zone=clock.zone,
            day=day,
            clock=clock,
        )

    def _fields(self, name: Name) -> Fields:
        fields: Fields = {}
        for path, reader in self.readers.items():
            with naming(path):
                field = reader.field(name)
                if field.dtype is None and not field.text:
                    raise UserError(f"Column {name} does not hold numbers, dates or text.")
            fields[path] = (field,)
        return fields

    def _as_text(self, fields: Fields) -> Fields:
        found: Fields = {path: (self.readers[path].as_text(it),) for path, (it,) in fields.items()}
        _require_one_kind(found)
        return found

    def _text_dates(self, fields: Fields, clocks: bool = False) -> Column:
        from mpi_cluster.tables.dates import DateFormat  # loads Arrow

        def pieces() -> Iterator[Cells]:
            for path, own in fields.items():
                with naming(path):
                    yield from (cells for _, (cells,) in self.readers[path].read(own))

        _require_one_kind(fields)
        name = _name(fields)
        date_format = DateFormat.of(pieces(), name, self.date_order, clocks)
        return TextDates(
            name=name, dtype=INSTANTS, fields=fields, zone=date_format.zone, date_format=date_format
        )


def single(column: Column, key: str) -> Column:
    if column.width != 1:
        raise UserError(f"{key} must be one column; {column.name} has {column.width}.")
    return column


def _first(fields: Fields) -> Field:
    return next(iter(fields.values()))[0]


def _name(fields: Fields) -> str:
    return _first(fields).name.replace("/", "_")


def _numbers_or_dates(fields: Fields) -> Column:
    units = {path: unit for path, (it,) in fields.items() if (unit := TimeUnit.of(it.unit))}
    if len(units) < len(fields):
        return _as_stored(fields)
    _require_one_width(fields)
    dtype = np.result_type(*{unit.dtype for unit in units.values()})
    return CountedDates(name=_name(fields), dtype=dtype, fields=fields, units=units)


def _as_stored(fields: Fields) -> Column:
    _require_one_kind(fields)
    _require_one_width(fields)
    _require_one_unit(fields)
    dtype = np.result_type(*{field.dtype for own in fields.values() for field in own})
    return Column(name=_name(fields), dtype=dtype, fields=fields, zone=_first(fields).zone)


def _require_one_kind(fields: Fields) -> None:
    every = (field for own in fields.values() for field in own)
    if len({(it.text, it.numeric, it.text or not it.zone) for it in every}) > 1:
        raise UserError(f"The files differ in what {_name(fields)} holds, or in its time zone.")


def _require_one_width(fields: Fields) -> None:
    paths = {tuple(each.width for each in own): path for path, own in fields.items()}
    for path, own in fields.items():
        for empty in (each for each in own if not each.width):
            raise UserError(f"The lists in column {empty.name} of {path} are empty. Name another.")
    if len(paths) > 1:
        examples = " but ".join(
            f"{sum(widths)} in {path}" for widths, path in list(paths.items())[:2]
        )
        raise UserError(
            f"The files differ in their number of columns: {examples}. Pick the same ones or, if "
            "an HDF5 file has them as (columns, rows), set input.transpose."
        )


def _require_one_unit(fields: Fields) -> None:
    """A file that states none contradicts no other."""
    for same in zip(*fields.values(), strict=True):
        stated = {
            _plain(field.unit): f"{field.unit} in {path}"
            for path, field in zip(fields, same, strict=True)
            if field.unit
        }
        if len(stated) > 1:
            raise UserError(
                f"The files differ in the unit of {same[0].name}: "
                f"{' but '.join(list(stated.values())[:2])}. Convert them to one, or cluster each "
                "by itself."
            )


def _plain(unit: str) -> TimeUnit | str:
    known = (short for short, words in SPELLINGS.items() if re.fullmatch(words, unit.lower()))
    return TimeUnit.of(unit) or next(known, unit)
