"""ECSV: a text table, below comments that give each column's type and unit."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from astropy.table import Table, meta

from mpi_cluster.errors import UserError
from mpi_cluster.formats import astropy_header
from mpi_cluster.formats.astro.columns import cells_of, through_astropy
from mpi_cluster.formats.fields import Field
from mpi_cluster.formats.line_batches import LineBatch, LineIndex
from mpi_cluster.formats.reader import Added, Batches, SequentialReader
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.formats.splicer import Splicer

PADDING = (b"  ", b"\t", b", ", b" ,", b"\n ", b" \n")  # Arrow would take it for cells
COLUMN_KEYS = ("name", "datatype", "subtype")
FIXED_ARRAY = re.compile(r"(\w+)\[([\d, ]+)\]")


class EcsvReader(SequentialReader):
    suffixes = (".ecsv",)

    def __init__(self, path: Path, settings: InputSettings) -> None:
        super().__init__(path, settings)
        with path.open(encoding="latin-1", newline="") as file:  # bytes, with any line ends
            lines = [file.readline().encode("latin-1")]
            while lines[-1] and (len(lines) == 1 or lines[-1].lstrip()[:1] in b"#"):
                lines.append(file.readline().encode("latin-1"))
        try:
            self._version, *self._comments, self._names_line = map(bytes.decode, lines)
        except UnicodeDecodeError:
            raise UserError("Its header is not UTF-8. Save it in that encoding.") from None
        with through_astropy():
            header = meta.get_header_from_yaml(self._yaml.splitlines())
            self.fields = list(map(_field, header["datatype"]))
        self._separator = header.get("delimiter", " ")
        self._nulls = ["", *["null"] * ("schema" not in header)]  # as Gaia's archive has them
        stored = [{k: v for k, v in it.items() if k in COLUMN_KEYS} for it in header["datatype"]]
        plain = yaml.safe_dump({"datatype": stored, "delimiter": self._separator})
        self._plain_head = f"# %ECSV 1.0\n# ---\n{_commented(plain)}".encode()
        header_row = csv.reader(
            [self._names_line.strip()], delimiter=self._separator, skipinitialspace=True
        )
        if [name.strip() for name in next(header_row)] != self.names:
            raise UserError(
                f"Line {len(lines)} does not name the columns of the ECSV header above it, with "
                f"{self._separator!r} between them. Mend it, or remove that header."
            )
        self._lines = LineIndex(path, sum(map(len, lines)))
        self.rows = self._lines.rows

    def batches(self, fields: Sequence[Field], start: int) -> Batches:
        if not self.rows:
            yield 0, [np.empty(0, it.dtype or str) for it in fields]
        for first, batch in self._lines.batches(start):
            if batch.is_row.any():
                table = self._parse(batch)
                yield first, [cells_of(it, table[it.name]) for it in fields]

    def copies_as(self, suffix: str) -> bool:
        return suffix in (*self.suffixes, self.path.suffix.lower())  # Gaia's end in .csv

    def copy_with(self, added: Added, draft: Path, others: Sequence[Any]) -> None:
        ending = self._version.removeprefix(self._version.rstrip("\r\n"))
        comments = [line for line in self._comments if line.startswith("##")]
        header = _commented("---\n" + astropy_header.with_columns(self._yaml, added.dtype))
        new = [name for name in added.names if name not in self._places]
        names = self._separator.join([self._names_line.rstrip(), *new]) + ending
        head = [self._version, header.replace("\n", ending), *comments, names]
        splicer = Splicer(self.names, self._separator, capitals=True, blanks=b"")  # a tab is text
        with draft.open("wb") as copy:
            copy.write("".join(head).encode())
            self._lines.write(copy, splicer, added)

    @property
    def _yaml(self) -> str:
        lines = (line.strip() for line in self._comments)
        return "".join(f"{line[2:]}\n" for line in lines if line[:1] and line[:2] != "##")

    def _parse(self, batch: LineBatch) -> Table:
        """Without the header's `meta`, astropy gives the columns as they are stored."""
        rows = b"%s%s\n" % (self._names_line.encode(), batch.lines)
        rows = rows.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        options: dict[str, Any] = {"format": "ascii.ecsv"}
        plain = batch.is_row.all() and not any(each in rows for each in PADDING)
        if plain and b"float128" not in self._plain_head:  # Arrow lacks that, but is far quicker
            options = {"format": "ecsv", "engine": "pyarrow", "null_values": self._nulls}
        else:
            options["fill_values"] = [(null, "0") for null in self._nulls]
        with through_astropy():
            table = Table.read(io.BytesIO(self._plain_head + rows), **options)
        if len(table) != np.count_nonzero(batch.is_row):
            raise UserError("A quotation mark stands within a cell. Put that cell in quotes.")
        return table


def _commented(text: str) -> str:
    return "".join(f"# {line}\n" for line in text.splitlines())


def _field(column: dict[str, Any]) -> Field:
    dtype: Any = str if column["datatype"] == "string" else column["datatype"]
    if subtype := column.get("subtype"):
        array = FIXED_ARRAY.fullmatch(subtype)
        numeric = array and array[1] != "string"
        dtype = (array[1], tuple(map(int, array[2].split(",")))) if array and numeric else object
    return Field.of(str(column["name"]), np.dtype(dtype), str(column.get("unit") or ""))
