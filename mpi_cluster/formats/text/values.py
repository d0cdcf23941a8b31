"""What the cells of a text table's columns stand for: numbers, dates, or only their text."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mpi_cluster.base.arrays import EXACT_INTEGERS
from mpi_cluster.errors import UserError
from mpi_cluster.formats.arrow_texts import filled
from mpi_cluster.formats.fields import Field
from mpi_cluster.formats.reader import Tables
from mpi_cluster.formats.text.cells import WHOLE, is_missing
from mpi_cluster.formats.text.layout import TextLayout

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(?P<zone>Z|[-+][\d:]+)?)?")
ZERO_PADDED = re.compile(r"0\d")
LONG = EXACT_INTEGERS // 100  # whole numbers so near float64's limit may pass it in later rows
# Cells that lose nothing as numbers, unlike 007 or a long identifier.
PLAIN_WHOLE = r"^-?(0|[1-9]\d{0,17})$"
PLAIN_NUMBER = r"^-?((0|[1-9]\d{0,14})|(0|[1-9]\d*)?%s\d+)([eE][-+]?\d+)?$"


def field_of(layout: TextLayout, place: int) -> Field:
    """A column's field, with the type that its first rows show."""
    name = layout.names[place]
    cells = [row.cells[place] for row in layout.sample if not is_missing(row.cells[place])]
    if layout.numeric[place]:
        dtype = _number_type(cells)
        padded = all(map(str.isdecimal, cells)) and any(map(ZERO_PADDED.match, cells))
        return Field(name, dtype, text=dtype is None, zero_padded=padded)
    found = list(filter(None, map(ISO_DATE.fullmatch, cells)))
    if not cells or len(found) < len(cells):
        return Field(name, None, text=True)
    return Field(name, np.dtype("M8[ns]"), "UTC" if found[0]["zone"] else None, True)


def _number_type(cells: list[str]) -> np.dtype[Any] | None:
    """float64, unless it would round whole numbers. None for those that only text can hold."""
    whole = [abs(int(cell)) for cell in cells] if all(map(WHOLE.fullmatch, cells)) else []
    if LONG < max(whole, default=0) < 2**63:
        return np.dtype(np.int64)
    # A mass in kilograms is as long as an identifier, but its digits are those of some float.
    rounded = (each for each in whole if each not in (float(each), Decimal(repr(float(each)))))
    return None if any(rounded) else np.dtype(np.float64)


def require_decoded(cells: pa.Array) -> None:
    if pc.any(pc.match_substring(cells, "\ufffd")).as_py():
        raise UserError(
            "Some of its text is in another encoding, and would be lost. Name that, as with "
            "--encoding cp1252."
        )


def typed_tables(
    batches: Callable[[], Iterator[list[pa.Array]]], fields: list[Field], decimal: str
) -> Tables:
    """A first pass finds the columns whose every cell survives as a number or a date."""
    kinds = [_candidates(field) for field in fields]
    for batch in batches():
        for left, cells in zip(kinds, batch, strict=True):
            require_decoded(cells)
            while len(left) > 1 and _converted(cells, left[0], decimal) is None:
                del left[0]
    names = [field.name for field in fields]
    for batch in batches():
        columns = [_converted(c, left[0], decimal) for c, left in zip(batch, kinds, strict=True)]
        yield pa.Table.from_arrays(columns, names)


def _candidates(field: Field) -> list[pa.DataType]:
    if field.numeric:
        return [pa.int64(), pa.float64(), pa.string()]
    return [pa.timestamp("ns", field.zone), pa.string()] if field.dtype else [pa.string()]


def _converted(cells: pa.Array, kind: pa.DataType, decimal: str) -> pa.Array | None:
    if kind == pa.string():
        return cells
    cells = filled(cells)
    if not pa.types.is_timestamp(kind):
        pattern = PLAIN_WHOLE if kind == pa.int64() else PLAIN_NUMBER % re.escape(decimal)
        if not pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py():
            return None
        cells = pc.replace_substring(cells, decimal, ".")
    try:
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None
