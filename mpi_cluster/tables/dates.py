"""Dates that are stored as text. Where they can be read in two ways, the user is asked.

Arrow reads ISO 8601. Any other cell is split into its day, its clock and its ending, and only the
few distinct days and endings are read in Python.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.errors import UserError
from mpi_cluster.formats.arrow_texts import as_texts, filled, texts_of
from mpi_cluster.formats.fields import Cells
from mpi_cluster.points.times import INSTANTS, YEARS, YEARS_TOLD

HEAD_CELLS = 1000  # among which a column shows whether it holds dates
FIRST_SHORT_YEAR = 1969  # as POSIX reads two digits
MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    spelling: number
    for number, name in enumerate(MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
# These patterns match text in lower case.
CELL = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(?P<day>\d{8}|(?:\d{1,4}|[a-z]+)[-/. ]+(?:\d\d?|[a-z]+)[-/., ]+\d{1,4})"
    r"(?:[t_, ]+(?P<hour>\d\d?)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)"
    r"(?:[.,](?P<fraction>\d{1,9})0*)?)?)?)?(?P<ending>(?:\D.*)?)$"
)
ENDING = re.compile(
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<zone>(?:z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?(?: utc)?)?)"
)
ISO_ZONE = r"(Z|[-+][\d:]+)$"
CLOCK = re.compile(r"\d\d?:\d\d")
NAIVE = 1 << 20  # stands for no time zone, since no offset has so many minutes
FIRST_DAY = "1970-01-01 "
NO_CLOCK = "which is not a time of day like 08:30:00. Mend it"
NO_DATE = "which is not a date like 2024-05-17 or 2024-05-17 08:30:00+02:00. Mend it"


class NoDates(UserError):
    pass


class _Unreadable(ValueError):
    """Its message continues a sentence that quotes the cell."""


@dataclass(frozen=True)
class DateFormat:
    zone: str | None  # the first date's offset
    order: str | None  # of days that are only numbers, and do not start with a long year
    as_written: bool = False  # if so, each date keeps its own clock, and its offset is dropped
    clocks: bool = False  # if so, they are times of day, and are read as those of FIRST_DAY

    @classmethod
    def of(
        cls, pieces: Iterable[Cells], name: str, order: str | None, clocks: bool = False
    ) -> "DateFormat":
        """Find a column's format from its cells, reading only as far as the order is in doubt."""
        offset: int | None = None
        orders, doubtful = set(ORDERS), None
        for cells in filter(len, (filled(as_texts(piece)).drop_null() for piece in pieces)):
            if offset is None:
                head = _split(_dated(cells[:HEAD_CELLS], clocks))
                offset = _first_offset(head, name, cells[0].as_py(), clocks)
                if order or not any(map(_has_open_order, _distinct(head, "day"))):
                    break
            for day in filter(_has_open_order, _distinct(_split(cells), "day")):
                readings = _readings(day)
                orders = orders & set(readings) or orders  # a misfit is refused by its row, later
                if len({readings[each] for each in orders & set(readings)}) > 1:
                    doubtful = doubtful or day
            if len(orders) == 1:
                break
        if doubtful and len(orders) > 1:
            raise UserError(f"Column {name} has {doubtful}, {_doubt(sorted(orders))}.")
        if len(orders) < len(ORDERS):
            order = min(orders)
        return cls(_zone_name(offset), order, clocks=clocks)

    def instants(self, cells: Cells, first_row: int, name: str) -> Array:
        """Parse cells, with NaT for missing ones. Zoned dates are in UTC, unless `as_written`."""
        cells = as_texts(cells)
        with suppress(pa.ArrowInvalid):
            return self._from_iso(cells)
        cells = filled(cells)
        present = np.flatnonzero(_integers(cells.is_valid()))
        cells, instants = cells.drop_null(), np.full(len(cells), "NaT", INSTANTS)
        with suppress(pa.ArrowInvalid):
            instants[present] = self._from_iso(cells)
            return instants
        faults: list[tuple[int, str]] = []
        instants[present] = self._assembled(_split(_dated(cells, self.clocks)), faults)
        if faults:
            place, fault = min(faults, key=lambda each: each[0])
            fault = NO_CLOCK if self.clocks and fault == NO_DATE else fault
            raise UserError(
                f"Row {first_row + present[place]} (counting from 0) of {name} is "
                f"{cells[place].as_py()[:60]!r}, {fault}."
            )
        return instants

    def _from_iso(self, cells: pa.Array) -> Array:
        cells = _dated(cells, self.clocks)
        stamps = cells.cast(pa.timestamp("ns", self.zone and "UTC"))
        if self.as_written:
            stamps = pc.replace_substring_regex(cells, ISO_ZONE, "").cast(pa.timestamp("ns"))
        if not stamps.null_count:  # to_numpy would load pandas
            return _integers(stamps).view(INSTANTS)
        return np.asarray(stamps.to_numpy(zero_copy_only=False))

    def _assembled(self, parts: dict[str, pa.Array], faults: list[tuple[int, str]]) -> Array:
        def refuse(rows: Bools, fault: str) -> None:
            faults.extend((int(row), fault) for row in np.flatnonzero(rows)[:1])

        def looked_up(part: str, read: Callable[[str], Any], blank: Any) -> Array:
            coded, values = parts[part].dictionary_encode(), []
            codes, refused = _integers(coded.indices), False
            for place, text in enumerate(coded.dictionary.to_pylist()):
                try:
                    values.append(read(text))
                except _Unreadable as fault:
                    values.append(blank)
                    if not refused:  # the dictionary is in the order of the rows
                        refuse(codes == place, str(fault))
                    refused = True
            return np.asarray(np.array(values, np.int64)[codes])

        days = looked_up("day", lambda text: _day(text, self.order), 0)
        half, offset = looked_up("ending", _ending, (-1, 0)).T
        hour, minute, second = (
            _integers(pc.utf8_lpad(parts[each], 1, "0")) for each in ("hour", "minute", "second")
        )
        refuse((hour > np.where(half < 0, 23, 12)) | (minute > 59) | (second > 59), NO_DATE)
        refuse(
            (offset == NAIVE) == bool(self.zone),
            f"which has {'no' if self.zone else 'a'} time zone, unlike the first date of its "
            "column. Give all of them a zone, or none",
        )
        hour = np.where(half < 0, hour, hour % 12 + half)
        minutes = (days * 24 + hour) * 60 + minute
        if self.zone and not self.as_written:
            minutes -= offset
        fraction = _integers(pc.utf8_rpad(parts["fraction"], 9, "0"))
        return np.asarray((minutes * 60 + second) * 10**9 + fraction).view(INSTANTS)


def _dated(cells: pa.Array, clocks: bool) -> pa.Array:
    return pc.binary_replace_slice(cells, 0, 0, FIRST_DAY) if clocks else cells


def _split(cells: pa.Array) -> dict[str, pa.Array]:
    """Split cells into the named groups of CELL, which are empty where a cell is no date."""
    found = pc.extract_regex(pc.ascii_lower(cells), CELL)
    parts = zip(found.type, found.flatten(), strict=True)
    empty = texts_of([""]).cast(cells.type)[0]
    return {field.name: part.fill_null(empty) for field, part in parts}


def _distinct(parts: dict[str, pa.Array], name: str) -> list[str]:
    return list(parts[name].unique().to_pylist())


def _first_offset(head: dict[str, pa.Array], name: str, first: str, clocks: bool) -> int:
    for day, ending in zip(head["day"].to_pylist(), head["ending"].to_pylist(), strict=True):
        if day and ENDING.fullmatch(ending):
            return _ending(ending)[1]
    if clocks:
        raise NoDates(f"Column {name} starts with {first[:60]!r}, {NO_CLOCK}, or name another.")
    with_days = f"Name the column of days too, as in time: [day, {name}]"
    cure = with_days if CLOCK.match(first) else "Name another"
    held = "dates" if first.isdecimal() else "numbers or dates"
    raise NoDates(
        f"Column {name} does not hold {held} like 2024-05-17 or 2024-05-17 "
        f"08:30:00+02:00: it starts with {first[:60]!r}. {cure}."
    )


def _zone_name(offset: int | None) -> str | None:
    if offset is None or offset == NAIVE:
        return None
    return f"{'+-'[offset < 0]}{abs(offset) // 60:02}:{abs(offset) % 60:02}" if offset else "UTC"


def _ending(text: str) -> tuple[int, int]:
    """The hours that AM or PM adds, or -1; and the zone's offset."""
    if not (found := ENDING.fullmatch(text)):
        raise _Unreadable(NO_DATE)
    offset = 60 * int(found["hours"] or 0) + int(found["minutes"] or 0)
    offset *= -1 if found["sign"] == "-" else 1
    return {"a": 0, "p": 12}.get(found["half"], -1), offset if found["zone"] else NAIVE


def _has_open_order(day: str) -> bool:
    """Whether day, month and year could be in any order. Those who write dots put the day first."""
    return bool(re.fullmatch(r"\d\d?[-/ ]+\d\d?[-/ ]+\d+", day))


def _readings(day: str) -> dict[str, int]:
    readings = {}
    for order in ORDERS:
        with suppress(_Unreadable):
            readings[order] = _day(day, order)
    return readings


def _day(text: str, order: str | None) -> int:
    """The number of days since 1970."""
    parts = [text[:4], text[4:6], text[6:]] if text.isdecimal() else re.findall(r"\w+", text)
    if len(parts) != 3:
        raise _Unreadable(NO_DATE)
    if parts[0].isalpha():
        order = "mdy"
    elif len(parts[0]) == 4:
        order = "ymd"
    elif parts[1].isalpha():
        order = "ymd" if order == "ymd" else "dmy"
    elif order is None and _has_open_order(text):
        if len(days := set((readings := _readings(text)).values())) == 1:
            return days.pop()
        raise _Unreadable(_doubt(sorted(readings)) if readings else NO_DATE)
    order = order or "dmy"
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    try:
        long_year = FIRST_SHORT_YEAR + (int(year) - FIRST_SHORT_YEAR) % 100
        found = date(
            long_year if len(year) == 2 else int(year), MONTHS.get(month) or int(month), int(day)
        )
    except ValueError:
        raise _Unreadable(
            f"which is no date with the {ORDERS[order]}. Mend it, or set input.date_order"
        ) from None
    if found.year not in YEARS:
        raise _Unreadable(f"which is not {YEARS_TOLD}. Mend it")
    return (found - date(1970, 1, 1)).days


def _doubt(orders: list[str]) -> str:
    return (
        f"which is ambiguous: it may have the {' or the '.join(ORDERS[each] for each in orders)}. "
        f"Set input.date_order to {' or '.join(orders)}"
    )


def _integers(cells: pa.Array) -> Array:
    return np.from_dlpack(cells.cast(pa.int64()))
