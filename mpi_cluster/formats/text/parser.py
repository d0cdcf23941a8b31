"""The rows of a text table, a batch of lines at a time.

Arrow parses a batch of clean rows. A batch with anything else in it goes row by row, which skips
comments, reads gaps as NaN, and refuses the rest by its line.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.base.texts import MISSING_WORDS
from mpi_cluster.errors import UserError
from mpi_cluster.formats.arrow_columns import exact_numbers, numbers
from mpi_cluster.formats.arrow_texts import trimmed
from mpi_cluster.formats.reader import BATCH_BYTES
from mpi_cluster.formats.text.cells import looks_numeric, parse_number
from mpi_cluster.formats.text.layout import SPACES, Row, TextLayout, is_count, split_rows
from mpi_cluster.formats.text.lines import HEAD_CHARACTERS, LineSource
from mpi_cluster.kernels.formats.splicing import line_ends

QUOTE = ord('"')
USUAL_COLUMNS = 1000  # a batch of BATCH_BYTES still has some hundred rows of so many
ARROW_BLOCK = 1 << 20  # Arrow's own default
# As programs spell them. Any other spelling is read row by row.
NULLS = [spell(word) for word in MISSING_WORDS for spell in (str.lower, str.upper, str.title)]
NULLS += ["NaN", "NaT"]
NO_IRREGULAR_LINES = np.empty((0, 3), np.int64)
TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|mean|average", re.IGNORECASE)


@dataclass(frozen=True)
class RowBatch:
    position: int  # in the file
    lines: range  # their numbers
    columns: list[Array | pa.Array]  # numbers, or text
    # The irregular lines: those that do not hold exactly one complete row. For each, its number,
    # whether a row ends on it, and how many separators it needs before a new last cell.
    irregular: Ints

    @property
    def rows(self) -> int:
        return len(self.columns[0])


class _Spans:
    """The first and the last line of each row of a batch, as its quotation marks suggest."""

    def __init__(self, data: bytes) -> None:
        self._data, ends = data, line_ends(data)
        self._starts = np.r_[0, ends + 1]
        quotes = np.flatnonzero(np.frombuffer(data, np.uint8) == QUOTE)
        inside = quotes.searchsorted(np.asarray(self._starts)) % 2 > 0
        filled = ends > self._starts[:-1]
        self.firsts, self.lasts = (np.flatnonzero(filled & ~at) for at in (inside[:-1], inside[1:]))

    def lines(self, rows: Array | list[int]) -> Iterator[str]:
        starts, stops = self._starts[self.firsts[rows]], self._starts[self.lasts[rows] + 1]
        for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
            yield from io.StringIO(self._data[start:stop].decode())


class Parser:
    def __init__(self, layout: TextLayout, numeric: list[int], textual: list[int]) -> None:
        """Batches have the columns at these places: first those of numbers, then those of text."""
        self._layout, self._chosen, self._textual = layout, numeric, textual
        self._whole = dict.fromkeys(numeric, True)  # so far; such a column stays int64
        # Each column costs some calls in each batch, so wide batches must not be short of rows.
        self._breadth = 1 + (len(numeric) + len(textual)) // USUAL_COLUMNS
        self.announced_later = 0  # by the further scans of a .pts file

    def batches(self, lines: LineSource, counting: bool = False) -> Iterator[RowBatch]:
        """When `counting`, only the length of a batch's columns means anything."""
        while lines.done < self._layout.lines_above and lines.take(0):
            pass
        last, before, position = None, lines.done, lines.position()
        while text := lines.take(BATCH_BYTES * self._breadth):
            parsed = self._count_plain(text) if counting else None
            if parsed := parsed or self._parse_clean(text, before, lines.done):
                last = self._last_row(text, lines.done) or last
            else:
                rows = list(self._rows(text, lines, before))
                parsed = self._parse_rows(rows, before, lines.done)
                last = next((row for row in reversed(rows) if any(row.cells)), last)
            yield RowBatch(position, range(before + 1, lines.done + 1), *parsed)
            before, position = lines.done, lines.position()
        _refuse_totals(last, self._layout.sample)

    def _last_row(self, text: str, lines_done: int) -> Row | None:
        tail = text[text.rfind("\n", 0, -HEAD_CHARACTERS) + 1 :].split("\n")[:-1]
        for above, line in enumerate(reversed(tail), 1):
            for row in split_rows([line], self._layout.separator, lines_done - above):
                if any(row.cells):
                    return row
        return None

    def _count_plain(self, text: str) -> tuple[list[Array], Ints] | None:
        """None unless each line is surely one row, or else a fault that reading will find."""
        layout = self._layout
        if '"' in text or "#" in text or layout.announced is not None or not layout.names[-1]:
            return None
        lines = text.encode()
        lasts = np.frombuffer(lines, np.uint8)[line_ends(lines) - 1]
        return ([lasts], NO_IRREGULAR_LINES) if lasts.tobytes().isalnum() else None

    def _parse_clean(self, text: str, before: int, end: int) -> tuple[list[Array], Ints] | None:
        """None unless the lines are whole rows of plain numbers and gaps, or blank."""
        separator, data = self._layout.separator, text.encode()
        if separator == SPACES:
            data = _single_spaced(data)
        if b'"' in data and np.count_nonzero(np.frombuffer(data, np.uint8) == QUOTE) % 2:
            return None
        try:
            self._learn_types(text)
            table = self._arrow_table(data)
        except pa.ArrowInvalid:
            return None
        columns, irregular = _joined(table), NO_IRREGULAR_LINES
        may_be_blank = all(column.null_count for column in columns)
        if may_be_blank or table.num_rows != end - before:
            spans = _Spans(data)
            if len(spans.lasts) != table.num_rows or not self._agrees(spans, before):
                return None
            blank = np.logical_and.reduce([numbers(each.is_null()) for each in columns]) > 0
            rows = split_rows(spans.lines(np.flatnonzero(blank)), separator)
            blank[blank] = [not any(row.cells) for row in rows]
            irregular = _irregular_lines(before, end - before, spans.lasts, ~blank, 1)
            columns = [column.filter(~blank) for column in columns]
        count = len(self._chosen)
        return [*map(exact_numbers, columns[:count]), *columns[count:]], irregular

    def _agrees(self, spans: _Spans, before: int) -> bool:
        """Whether the rows of several lines are such. A stray quotation mark could mislead."""
        for place in np.flatnonzero(spans.firsts < spans.lasts):
            above = before + int(spans.firsts[place])
            row = next(split_rows(spans.lines([int(place)]), self._layout.separator, above), None)
            if row is None or row.last_line != before + spans.lasts[place] + 1:
                return False
            self._require_one_row(row)
        return True

    def _learn_types(self, text: str) -> None:
        """Spare Arrow a failure on the columns whose first cells are not whole numbers."""
        for row in split_rows(
            re.findall(".+", text[:HEAD_CHARACTERS])[:10], self._layout.separator
        ):
            for place in self._chosen:
                if place < len(row.cells) and self._layout.decimal in row.cells[place]:
                    self._whole[place] = False

    def _arrow_table(self, data: bytes) -> pa.Table:
        types = {str(p): pa.int64() if self._whole[p] else pa.float64() for p in self._chosen}
        types |= {str(place): pa.string() for place in self._textual}
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                column_names=list(map(str, range(len(self._layout.names)))),
                block_size=ARROW_BLOCK * self._breadth,
            ),
            arrow_csv.ParseOptions(
                delimiter=self._layout.separator, newlines_in_values=b'"' in data
            ),
            arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                decimal_point=self._layout.decimal,
                null_values=NULLS,
            ),
        )
        columns, count = table.columns, len(self._chosen)
        texts = map(trimmed, columns[count:])  # as a row's cells are read
        return pa.Table.from_arrays([*columns[:count], *texts], table.column_names)

    def _rows(self, text: str, lines: LineSource, before: int) -> Iterator[Row]:
        """The batch's rows, blank ones too. The last may run on, within quotation marks."""
        end, width = lines.done, len(self._layout.names)
        source = chain(io.StringIO(text), lines.one_by_one())
        for row in split_rows(source, self._layout.separator, before, strict=True):
            comment = len(row.cells) < width and "".join(row.cells).startswith("#")
            if self._layout.announced is not None and is_count(row):
                self.announced_later += int(row.cells[0])
            elif not any(row.cells):
                yield from [row] * (len(row.cells) == width > 1)
            elif not comment or any(map(looks_numeric, row.cells)):
                self._require_one_row(row)
                yield row
            if row.last_line >= end:
                return

    def _require_one_row(self, row: Row) -> None:
        width, separator = len(self._layout.names), self._layout.separator
        if len(row.cells) > width or any(self._layout.names[len(row.cells) :]):
            raise UserError(
                f"Line {row.line} has {len(row.cells)} cells, but the table has {width} columns. "
                f"Mend it (text with {separator!r} in it needs quotation marks), or pass "
                f"--skip-lines {row.line}."
            )
        for cell in row.cells if row.last_line > row.line else []:
            pieces = [piece.strip() for piece in re.split(f"[{separator}\n]", cell)]
            if len(pieces) > width and any(map(looks_numeric, pieces)):
                raise UserError(
                    f"A quotation mark on line {row.line} makes the rows down to line "
                    f"{row.last_line} one cell. Remove it, or put that text on one line."
                )

    def _parse_rows(self, rows: list[Row], before: int, end: int) -> tuple[list[Array], Ints]:
        filled = np.array([any(row.cells) for row in rows], bool)
        ends = np.array([row.last_line - before - 1 for row in rows], np.int64)
        lacking = np.array([len(self._layout.names) + 1 - len(row.cells) for row in rows], np.int64)
        rows = [row for row in rows if any(row.cells)]
        values = [[self._value(row, place) for place in self._chosen] for row in rows]
        columns: list[Array] = [_column_of(each) for each in zip(*values, strict=True)]
        columns = columns or [np.empty(0, np.int64) for _ in self._chosen]
        for place, column in zip(self._chosen, columns, strict=True):
            self._whole[place] &= column.dtype.kind == "i"
        for place in self._textual:
            cells = ["".join(row.cells[place : place + 1]) or None for row in rows]
            columns.append(pa.array(cells, pa.string()))
        return columns, _irregular_lines(before, end - before, ends, filled, lacking)

    def _value(self, row: Row, place: int) -> int | float:
        cell, decimal = row.cells[place], self._layout.decimal
        try:
            return parse_number(cell, decimal)
        except ValueError:
            fault = "is not a number. Mend it"
            if not self._layout.named and row.line == self._layout.lines_above + 1:
                fault += " (in a header, no name may be a number)"
            if looks_numeric(cell):
                fault = f"is not a plain number, like -1234{decimal}5. Save it without formatting"
            raise UserError(
                f"Line {row.line}, column {self._layout.names[place]}: {cell[:60]!r} {fault}, "
                f"pick other columns with --columns, or pass --skip-lines {row.line}."
            ) from None


def _column_of(values: tuple[int | float, ...]) -> Array:
    """An array with a mask over the gaps, so that whole numbers beside them stay exact."""
    column = np.array(values)
    if not (gaps := np.isnan(column)).any():
        return column
    return np.ma.array([0 if gap else it for it, gap in zip(values, gaps, strict=True)], mask=gaps)


def _joined(table: pa.Table) -> list[pa.Array]:
    return [pa.concat_arrays(each.chunks or [pa.nulls(0, each.type)]) for each in table.columns]


def _irregular_lines(
    before: int, count: int, ends: Array, filled: Array, lacking: Array | int
) -> Ints:
    """`RowBatch.irregular`, from the lines of a batch on which its rows end, filled or blank."""
    is_row, separators = np.zeros(count, bool), np.zeros(count, np.int32)
    is_row[ends], separators[ends] = filled, lacking
    irregular = np.flatnonzero(~is_row | (separators != 1))
    return np.column_stack([before + 1 + irregular, is_row[irregular], separators[irregular]])


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ")
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data.replace(b" \n", b"\n").replace(b"\n ", b"\n").lstrip(b" ")


def _refuse_totals(last: Row | None, sample: list[Row]) -> None:
    """A word that other rows have too, such as the rating Average, is a value like any other."""
    if last is None:
        return
    others = (cell for row in sample if row.last_line < last.line for cell in row.cells)
    if (words := set(filter(TOTAL.fullmatch, last.cells))) and words.isdisjoint(others):
        raise UserError(
            f"Line {last.line} looks like a row of totals, not a point. Pass --skip-lines "
            f"{last.line}, or give the row another name if it is a point."
        )
