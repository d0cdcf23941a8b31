"""CSV, TSV and blank-separated tables.

Counting the rows notes where each batch of lines starts, so that any rank can then start there.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self, TextIO

import numpy as np

from mpi_cluster.base.parameters import listed
from mpi_cluster.errors import UserError
from mpi_cluster.formats.fields import Field
from mpi_cluster.formats.files import naming
from mpi_cluster.formats.reader import Added, Batches, SequentialReader, Tables
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.formats.text.footer import footer_length
from mpi_cluster.formats.text.labelled import write_labelled
from mpi_cluster.formats.text.layout import TextLayout, find_layout
from mpi_cluster.formats.text.lines import HEAD_CHARACTERS, LineSource, codec
from mpi_cluster.formats.text.parser import NO_IRREGULAR_LINES, Parser, RowBatch
from mpi_cluster.formats.text.values import field_of, require_decoded, typed_tables

SUFFIXES = {",": (".csv",), ";": (".csv",), "\t": (".tsv",)}


class _Checkpoint(NamedTuple):
    """The start of a batch."""

    row: int
    position: int
    lines_done: int


class TextReader(SequentialReader):
    def __init__(self, path: Path, settings: InputSettings) -> None:
        super().__init__(path, settings)
        with self._opened(self.path) as file:
            head = LineSource(file, listed(settings.skip_lines)).head()
            self.layout = layout = find_layout(head, settings.decimal, self.findings)
            self._footer = _footer(file, path.stat().st_size, layout)
        self.named, self.decimal = layout.named, layout.decimal
        self.fields = [field_of(layout, place) for place in range(len(layout.names))]
        self._checkpoints: list[_Checkpoint] = []
        self.irregular_lines = NO_IRREGULAR_LINES  # as in a batch
        if layout.announced is not None:
            self.findings.coordinates += layout.names[:3]

    @classmethod
    def _open_each(cls, files: list[str], settings: InputSettings) -> dict[str, Self]:
        """Pass over files that have only a header, such as a frame in which nothing was found."""
        readers, faults = {}, {}
        for path in files:
            try:
                with naming(path):
                    readers[path] = cls(Path(path), settings)
            except UserError as error:
                faults[path] = error
        for path, fault in faults.items():
            if not readers or not next(iter(readers.values()))._is_own_header(Path(path)):
                raise fault
        return readers

    def count_rows(self, coordinate: Field) -> None:
        self.rows, irregular = 0, [self.irregular_lines]
        for first, batch in self._batches([self._places[coordinate.name]], [], counting=True):
            self._checkpoints.append(_Checkpoint(first, batch.position, batch.lines.start - 1))
            self.rows = first + batch.rows
            irregular.append(batch.irregular)
        self.irregular_lines = np.concatenate(irregular)

    def _is_own_header(self, path: Path) -> bool:
        if not self.named or path.stat().st_size > HEAD_CHARACTERS:
            return False
        with self._opened(self.path) as own, self._opened(path) as other:
            header = list(islice(own, self.layout.lines_above))[-1]
            lines = other.read().rstrip().split("\n")
        return len(lines) <= self.layout.lines_above and lines[-1] == header.rstrip()

    def as_text(self, field: Field) -> Field:
        return replace(field, dtype=None, zone=None, text=True)

    def passes(self, fields: Sequence[Field]) -> list[list[Field]]:
        """A batch has a column as numbers or as text, not as both."""
        once = list({each.name: each for each in fields}.values())
        return [once, *([each] for each in set(fields).difference(once))]

    def batches(self, fields: Sequence[Field], start: int) -> Batches:
        places = [self._places[each.name] for each in fields]
        numeric = [self._places[each.name] for each in fields if each.numeric]
        textual = [self._places[each.name] for each in fields if not each.numeric]
        for first, batch in self._batches(numeric, textual, start):
            columns = dict(zip(numeric + textual, batch.columns, strict=True))
            for place in textual:  # or else Zoë and Zoé could be one name
                require_decoded(columns[place])
            if batch.rows:
                yield first, [columns[place] for place in places]

    def why_missing(self, field: Field, row: int) -> str:
        others = self.irregular_lines[
            self.irregular_lines[:, 1] == 0, 0
        ]  # the lines that end no row
        line = self.layout.lines_above + 1 + row
        line += int(np.count_nonzero(others - np.arange(len(others)) <= line))
        return f"{super().why_missing(field, row)}. That is line {line}"

    def tables(self) -> Tables:
        places = [place for place, name in enumerate(self.names) if name]
        return typed_tables(
            lambda: (batch.columns for _, batch in self._batches([], places)),
            [self.fields[place] for place in places],
            self.layout.decimal,
        )

    def copies_as(self, suffix: str) -> bool:
        own = (self.path.suffix.lower(), ".txt", *SUFFIXES.get(self.layout.separator, ()))
        return suffix in own and suffix != ".parquet"

    def copy_obstacle(self, added: list[str], others: Sequence[Any]) -> str | None:
        def form(table: Any) -> tuple[Any, ...]:
            return table.names, table.layout.separator, table.layout.decimal

        if others and self.layout.announced is not None:
            return "each input starts with its own count of points"
        if any(form(other) != form(self) for other in others):
            return "the inputs differ in their columns, separator or decimal mark"
        return None

    def copy_with(self, added: Added, draft: Path, others: Sequence[Any]) -> None:
        tables = [(each.path, each.layout, each.irregular_lines) for each in (self, *others)]
        write_labelled(tables, self.settings, draft, added)

    def _batches(
        self, numeric: list[int], textual: list[int], start: int = 0, counting: bool = False
    ) -> Iterator[tuple[int, RowBatch]]:
        """Yield each batch with its first row. The first pass also checks the file as a whole."""
        counted = bool(self._checkpoints)
        mark = self._checkpoints[bisect_right(self._checkpoints, start, key=lambda m: m.row) - 1 :][
            :1
        ]
        rows, position, lines_done = mark[0] if mark else _Checkpoint(0, 0, 0)
        with self._opened(self.path) as file:
            file.seek(position)
            lines = LineSource(file, [*listed(self.settings.skip_lines), *self._footer], lines_done)
            parser = Parser(self.layout, numeric, textual)
            for batch in parser.batches(lines, counting):
                yield rows, batch
                rows += batch.rows
        if not counted:
            self._conclude(rows, lines.done, parser.announced_later)

    def _conclude(self, rows: int, lines: int, announced_later: int) -> None:
        layout, footer, notes = self.layout, self._footer, self.findings.notes
        if layout.announced is not None and (total := layout.announced + announced_later) != rows:
            raise UserError(
                f"The file announces {total:,} points, but has {rows:,}. Copy it again; or, if its "
                "first line is no count, leave that out with --skip-lines."
            )
        if footer:
            notes.append(f"The table ends above line {footer[0]}; the rest is left out.")
        if others := lines - layout.lines_above - rows - len(footer):
            notes.append(
                f"Lines below the header that start no row (blank, comment, skipped): {others:,}. "
                "Labels follow the rows, not the lines."
            )

    @contextmanager
    def _opened(self, path: Path) -> Iterator[TextIO]:
        try:
            with path.open(encoding=codec(self.settings.encoding), errors="replace") as file:
                yield file
        except UnicodeError as error:
            raise UserError(f"The file is not in {self.settings.encoding} ({error}).") from None


def _footer(file: TextIO, size: int, layout: TextLayout) -> range:
    """The numbers of the lines below the table."""
    start = file.seek(max(size - HEAD_CHARACTERS, 0) // 4 * 4)  # between characters of UTF-16 too
    if not (length := footer_length(file.readlines()[bool(start) :], layout)):
        return range(0)
    file.seek(0)
    end = sum(1 for _ in file) + 1
    return range(end - length, end)
