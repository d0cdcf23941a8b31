"""CSV, TSV and blank-separated tables, in blocks of lines.

Arrow parses a block of clean rows. A block with anything else in it goes row by row, which skips
blank rows, reads gaps as NaN, and refuses the rest by its line.
"""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import UserError
from mpi_cluster.formats.base import (
    BATCH_BYTES,
    Batches,
    Findings,
    Options,
    as_points,
    choose_columns,
)
from mpi_cluster.formats.cells import looks_numeric, parse_number
from mpi_cluster.formats.text_footer import footer_length
from mpi_cluster.formats.text_layout import (
    SPACES,
    Row,
    TextLayout,
    find_layout,
    is_count,
    split_rows,
)
from mpi_cluster.pipeline import MAX_COLUMNS

HEAD_CHARACTERS = 1 << 16
HEAD_LINES = 200
MAX_LINE = 256 * MAX_COLUMNS  # characters
TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|mean|average", re.IGNORECASE)


def read(path: Path, options: Options, findings: Findings) -> Batches:
    try:
        with path.open(encoding=_codec(options.encoding), errors="replace") as file:
            layout = find_layout(_Lines(file, options.skip_lines).head(), options.decimal, findings)
            chosen = choose_columns(layout.names, layout.numeric, options, findings)
            footer = _footer(file, path.stat().st_size, layout)
            file.seek(0)
            lines, rows = _Lines(file, [*options.skip_lines, *footer]), 0
            parser = _Parser(layout, chosen)
            for columns in parser.blocks(lines):
                rows += len(columns[0])
                batch = dict(zip((layout.names[place] for place in chosen), columns, strict=True))
                yield batch if layout.named else as_points(batch)
        if layout.announced is not None:
            _require_announced(layout.announced + parser.announced_later, rows)
            findings.coordinates += layout.names[:3]
        if footer:
            findings.notes.append(f"The table ends above line {footer[0]}; the rest is left out.")
        if others := lines.done - layout.lines_above - rows - len(footer):
            findings.notes.append(
                f"Lines below the header that start no row (blank, comment, skipped): {others:,}. "
                "Labels follow the rows, not the lines."
            )
    except UnicodeError as error:
        raise UserError(f"The file is not in {options.encoding} ({error}).") from None


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)
        name = codecs.lookup(encoding).name
    except LookupError:
        raise UserError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from None
    return "utf-8-sig" if name == "utf-8" else name


def _footer(file: TextIO, size: int, layout: TextLayout) -> range:
    """The numbers of the lines below the table."""
    start = file.seek(max(size - HEAD_CHARACTERS, 0) // 4 * 4)  # between characters of UTF-16 too
    if not (length := footer_length(file.readlines()[bool(start) :], layout)):
        return range(0)
    file.seek(0)
    end = sum(1 for _ in file) + 1
    return range(end - length, end)


def _require_announced(announced: int, rows: int) -> None:
    if announced != rows:
        raise UserError(
            f"The file announces {announced:,} points, but has {rows:,}. Copy it again; or, if its "
            "first line is no count, leave that out with --skip-lines."
        )


class _Lines:
    """The file's lines, each ended by a newline, with the skipped ones made blank."""

    def __init__(self, file: TextIO, skipped: Sequence[int]) -> None:
        self._file, self._skipped = file, skipped
        self.done = 0

    def take(self, characters: int) -> str:
        """At least so many characters and one line, if there are any, in whole lines."""
        text, rest = self._file.read(characters), self._file.readline(MAX_LINE)
        if len(rest) == MAX_LINE:
            raise UserError(f"A line is over {MAX_LINE:,} characters long. Is this a table?")
        text += rest
        if text and not text.endswith("\n"):
            text += "\n"
        before, self.done = self.done, self.done + text.count("\n")
        if skipped := [line for line in self._skipped if before < line <= self.done]:
            lines = text.split("\n")
            for line in skipped:
                lines[line - before - 1] = ""
            text = "\n".join(lines)
        return text

    def one_by_one(self) -> Iterator[str]:
        return iter(lambda: self.take(0), "")

    def head(self) -> list[str]:
        """Enough lines to get past a title, however wide the rows."""
        text = self.take(HEAD_CHARACTERS)
        while self.done < HEAD_LINES and len(text) < 16 * HEAD_CHARACTERS:
            if not (more := self.take(HEAD_CHARACTERS)):
                break
            text += more
        if text.count("\0") > len(text) // 4 or text.startswith("\ufffd\ufffd"):
            raise UserError(
                "This is not UTF-8 text, Parquet, .npy, LAS or HDF5. For a spreadsheet's "
                '"Unicode text", pass --encoding utf-16.'
            )
        lines = list(io.StringIO(text))
        if any(max(len(line.split()), *map(line.count, ",;|\t")) > MAX_COLUMNS for line in lines):
            raise UserError(f"A line has over {MAX_COLUMNS:,} cells. Write one point on each line.")
        return lines


class _Parser:
    def __init__(self, layout: TextLayout, chosen: list[int]) -> None:
        self._layout = layout
        self._chosen = chosen
        self._whole = dict.fromkeys(chosen, True)  # so far; such a column stays int64
        self.announced_later = 0  # by the further scans of a .pts file

    def blocks(self, lines: _Lines) -> Iterator[list[Array]]:
        for _ in range(self._layout.lines_above):
            lines.take(0)
        last, before = None, lines.done
        while text := lines.take(BATCH_BYTES):
            if columns := self._parse_clean(text, lines.done - before):
                last = self._last_row(text, lines.done)
                yield columns
            elif rows := list(self._rows(text, lines, before)):
                last = rows[-1]
                yield self._parse_rows(rows)
            before = lines.done
        _refuse_totals(last)

    def _last_row(self, text: str, lines_done: int) -> Row | None:
        filled = text.rstrip("\n")
        before = lines_done - (len(text) - len(filled))
        line = filled[filled.rfind("\n") + 1 :]
        return next(split_rows([line], self._layout.separator, before), None)

    def _parse_clean(self, text: str, line_count: int) -> list[Array] | None:
        """None unless each line is empty or one whole row of plain numbers and gaps."""
        quoted = '"' in text
        if quoted and text.count('"') % 2:
            return None
        try:
            self._learn_types(text)
            table = self._arrow_table(text)
        except pa.ArrowInvalid:
            return None
        if quoted and table.num_rows != line_count:
            line_count = sum(map(bool, text.split("\n")))
        if table.num_rows == 0 or (quoted and table.num_rows != line_count):
            return None
        if all(column.null_count for column in table.columns):  # some row may be blank
            return None
        return [column.to_numpy() for column in table.columns]

    def _learn_types(self, text: str) -> None:
        """Spare Arrow a failure on the columns whose first cells are not whole numbers."""
        for row in split_rows(
            re.findall(".+", text[:HEAD_CHARACTERS])[:10], self._layout.separator
        ):
            for place in self._chosen:
                if place < len(row.cells) and self._layout.decimal in row.cells[place]:
                    self._whole[place] = False

    def _arrow_table(self, text: str) -> pa.Table:
        data = text.encode()
        if self._layout.separator == SPACES:
            data = _single_spaced(data)
        types = {str(p): pa.int64() if self._whole[p] else pa.float64() for p in self._chosen}
        return arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=list(map(str, range(len(self._layout.names))))),
            arrow_csv.ParseOptions(delimiter=self._layout.separator),
            arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                decimal_point=self._layout.decimal,
                null_values=["", "NA", "N/A", "#N/A", "null", "NULL"],
            ),
        )

    def _rows(self, text: str, lines: _Lines, before: int) -> Iterator[Row]:
        """The block's rows. The last may run on into later lines, within quotation marks."""
        end, width = lines.done, len(self._layout.names)
        source = chain(io.StringIO(text), lines.one_by_one())
        for row in split_rows(source, self._layout.separator, before, strict=True):
            comment = len(row.cells) < width and "".join(row.cells).startswith("#")
            if self._layout.announced is not None and is_count(row):
                self.announced_later += int(row.cells[0])
            elif any(row.cells) and not (comment and not any(map(looks_numeric, row.cells))):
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

    def _parse_rows(self, rows: list[Row]) -> list[Array]:
        values = zip(*([self._value(row, p) for p in self._chosen] for row in rows), strict=True)
        columns: list[Array] = [np.array(each) for each in values]
        for place, column in zip(self._chosen, columns, strict=True):
            self._whole[place] &= column.dtype.kind == "i"
        return columns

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


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ")
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data.replace(b" \n", b"\n").replace(b"\n ", b"\n").lstrip(b" ")


def _refuse_totals(last: Row | None) -> None:
    if last is not None and any(map(TOTAL.fullmatch, last.cells)):
        raise UserError(
            f"Line {last.line} looks like a row of totals, not a point. Pass --skip-lines "
            f"{last.line}, or give the row another name if it is a point."
        )
