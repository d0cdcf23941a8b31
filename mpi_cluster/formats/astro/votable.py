"""A table of a VOTable document. XML cannot be entered in the middle, so it is parsed whole."""

import io
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from astropy.io import votable

from mpi_cluster.errors import UserError
from mpi_cluster.formats.astro.columns import cells_of, chosen_table, through_astropy
from mpi_cluster.formats.astro.labelled_votable import LabelledVotable
from mpi_cluster.formats.fields import Field
from mpi_cluster.formats.reader import Added, Batches, Reader, row_ranges
from mpi_cluster.formats.settings import InputSettings

# astropy would fetch whatever address the document names.
ELSEWHERE = re.compile(rb"""<(\w+:)?STREAM\s([^>"']|"[^"]*"|'[^']*')*?\bhref|<!ENTITY|<!ATTLIST""")
TEXT_FIELD = re.compile(rb"""(<(?:\w+:)?FIELD)(\s[^>]*\bdatatype=["'](?:char|unicodeChar)[^>]*>)""")


class VotableReader(Reader):
    suffixes = (".vot", ".votable", ".xml")

    def __init__(self, path: Path, settings: InputSettings) -> None:
        super().__init__(path, settings)
        tables = dict(enumerate(self._tables()))
        filled = {place: table for place, table in tables.items() if len(table.array)} or tables
        described = {place: (it.name or "", _names(it)) for place, it in filled.items()}
        self._place = chosen_table(described, settings)
        table = tables[self._place]
        self.rows, self._shares_fields = len(table.array), any(it.ref for it in tables.values())
        self.fields = [
            _field(name, table.array.dtype[place], column)
            for place, (name, column) in enumerate(zip(_names(table), table.fields, strict=True))
        ]

    def read(self, fields: Sequence[Field], start: int = 0, stop: int | None = None) -> Batches:
        array = self._tables()[self._place].array
        columns = {
            name: array[own] for name, own in zip(self.names, array.dtype.names, strict=True)
        }
        for low, high in row_ranges(self.rows if stop is None else stop, array.itemsize, start):
            yield low, [cells_of(each, columns[each.name][low:high]) for each in fields]

    def release(self) -> None:
        _parse.cache_clear()

    def copy_obstacle(self, added: list[str], others: Sequence[Any]) -> str | None:
        if self._shares_fields:
            return "its tables share their columns"
        return super().copy_obstacle(added, others)

    def copy_with(self, added: Added, draft: Path, others: Sequence[Any]) -> None:
        def parsers() -> list[Any]:
            return [it.converter.binparse for it in self._tables()[self._place].fields]

        old, rows = self.path.read_bytes(), added.take(self.rows)
        with through_astropy():
            document = LabelledVotable(old, self._place, self.names, rows, parsers).result()
        draft.write_bytes(document)

    def _tables(self) -> list[Any]:
        status = self.path.stat()
        return _parse(self.path.resolve(), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=1)
def _parse(path: Path, *version: int) -> list[Any]:
    """The tables, in the document's order."""
    if ELSEWHERE.search(content := path.read_bytes()):
        raise UserError(
            "It refers to data elsewhere, which are not fetched. Save it with the data inside, as "
            "TABLEDATA or BINARY2."
        )
    if not re.search(rb"<(\w+:)?STREAM\b", content):  # binary cells do have the stated length
        content = TEXT_FIELD.sub(_of_any_length, content)
    with through_astropy():
        document = votable.parse(io.BytesIO(content), verify="ignore")
    return sorted(document.iter_tables(), key=lambda table: table._pos)


def _of_any_length(field: re.Match[bytes]) -> bytes:
    """astropy would cut text to the stated length, which is one letter if none is stated."""
    others = re.sub(rb"""\sarraysize\s*=\s*("[^"]*"|'[^']*')""", b"", field[2])
    return field[1] + b' arraysize="*"' + others


def _names(table: Any) -> list[str]:
    """The columns' names, or their IDs if the names repeat, as the standard allows."""
    names = [each.name for each in table.fields]
    return names if len(set(names)) == len(names) else [each.ID for each in table.fields]


def _field(name: str, dtype: Any, column: Any) -> Field:
    if column.datatype in ("char", "unicodeChar"):
        return Field(name, None, text=True)
    return Field.of(name, dtype, str(column.unit or ""))
