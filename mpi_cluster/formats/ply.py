"""The vertices of a PLY file, as text or binary. A copy keeps all other elements as they are.

The libraries that read every PLY either are under the GPL, or drop comments and properties.
"""

import io
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import CHANGED, UserError
from mpi_cluster.formats.fields import Field, match_name
from mpi_cluster.formats.files import copy_bytes
from mpi_cluster.formats.reader import Added, Batches, SequentialReader, row_ranges
from mpi_cluster.formats.records import extended, with_fields
from mpi_cluster.formats.settings import InputSettings

HEAD_BYTES = 1 << 22  # far more than any header, but not all of a file that lacks its end
HEAD_END = re.compile(rb"[\r\n]end_header[ \t]*(\r?\n|\r)")
BLANKS = b"\t\v\f\x1c\x1d\x1e\x1f\x85\xa0"  # at which NumPy parts Latin-1 text, beside the space
BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
TYPES |= {"float": "f4", "double": "f8"}
WRITTEN = {"bool": "uchar", "int32": "int", "float32": "float"}  # others are double
SCALAR = "scalar_"  # CloudCompare loads a property as a scalar field only if its name starts so


@dataclass
class _Element:
    name: str
    count: int
    # Each one's name, the type of its length if it is a list, and that of its values.
    properties: list[tuple[str, np.dtype[Any] | None, np.dtype[Any]]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # of the header, for each property


class PlyReader(SequentialReader):
    suffixes = (".ply",)

    def __init__(self, path: Path, settings: InputSettings) -> None:
        super().__init__(path, settings)
        with path.open("rb") as file:
            self._head = _head(file.read(HEAD_BYTES))
            self._order, (*before, vertices) = _elements(self._head)
            self._start, self.rows = sum(map(len, self._head)), vertices.count
            self._dtype, self._parsed = _vertex_types(vertices, self._order)
            self._property_lines = vertices.lines
            if self._order:
                file.seek(self._start)
                self._lines, first = None, _skip(file, before)
                self._span = range(first, first + self.rows * self._dtype.itemsize)
                whole = self._span.stop <= path.stat().st_size
            else:
                from mpi_cluster.formats.line_batches import LineIndex  # loads Arrow

                first = LineIndex(path, self._start, sum(each.count for each in before)).end
                self._lines = LineIndex(path, first, self.rows)
                self._span, whole = range(first, self._lines.end), self._lines.rows == self.rows
        if not whole:
            raise UserError(f"It is truncated within its {self.rows:,} vertices. Copy it again.")
        self.fields = [Field.of(name, self._dtype[name]) for name in self._dtype.names or ()]
        axes = [name for axis in "xyz" if (name := match_name(axis, self.names)) in self.names]
        self.findings.coordinates += axes if axes[1:] else []

    def field(self, name: int | str) -> Field:
        """A scalar field also goes by the name that CloudCompare shows, without its prefix."""
        long = match_name(f"{SCALAR}{name}", self._places)
        return super().field(long if long in self._places and name not in self._places else name)

    def batches(self, fields: Sequence[Field], start: int) -> Batches:
        if self._lines is not None and self.rows:
            found = (
                (first, self._parse(it.lines, first)) for first, it in self._lines.batches(start)
            )
        else:
            ranges = row_ranges(self.rows, self._dtype.itemsize, start)
            found = ((low, self._stored(low, high)) for low, high in ranges)
        for first, vertices in found:
            yield first, [vertices[it.name].astype(it.dtype, copy=False) for it in fields]

    def has_column(self, name: str) -> bool:
        return name in self._places or SCALAR + name in self._places

    def copy_with(self, added: Added, draft: Path, others: Sequence[Any]) -> None:
        head, last, stored = self._head.copy(), self._property_lines[-1], []
        ending, more = head[0].removeprefix(head[0].rstrip(b"\r\n")), b""
        for name in added.names:
            kind = WRITTEN.get(added.dtype[name].name, "double")
            name = name if name in self._places else SCALAR + name.removeprefix(SCALAR)
            stored.append((name, self._order + TYPES[kind]))
            line = f"property {kind} {name}".encode() + ending
            if name in self._places:
                head[self._property_lines[self._places[name]]] = line
            else:
                more += line
        head[last] += more
        own = Added(np.dtype(stored), lambda count: added.take(count).astype(stored))
        with draft.open("wb") as copy:
            copy.writelines(head)
            copy_bytes(self.path, range(self._start, self._span.start), copy)
            self._write_vertices(copy, own)
            copy_bytes(self.path, range(self._span.stop, self.path.stat().st_size), copy)

    def _write_vertices(self, copy: BinaryIO, added: Added) -> None:
        if self._lines is not None:
            from mpi_cluster.formats.splicer import Splicer

            self._lines.write(copy, Splicer(self.names, " ", blanks=BLANKS), added)
            return
        dtype = extended(self._dtype, added.dtype)
        for low, high in row_ranges(self.rows, dtype.itemsize):
            copy.write(with_fields(self._stored(low, high), dtype, added.take(high - low)).data)

    def _stored(self, start: int, stop: int) -> Array:
        offset = self._span.start + start * self._dtype.itemsize
        vertices = np.fromfile(self.path, self._dtype, stop - start, offset=offset)
        if len(vertices) < stop - start:
            raise UserError(CHANGED)
        return vertices

    def _parse(self, lines: bytes, first: int) -> Array:
        if not lines.strip():
            return np.empty(0, self._dtype)
        try:
            parsed = np.loadtxt(io.StringIO(lines.decode("latin-1"), None), self._parsed, ndmin=1)
            with np.errstate(invalid="ignore"):
                vertices = parsed.astype(self._dtype)
            for name in (name for name in self.names if self._dtype[name].kind != "f"):
                for row in np.flatnonzero(vertices[name] != parsed[name])[:1]:
                    raise ValueError(f"{name} is {parsed[name][row]} at row {row}")
            return vertices
        except ValueError as error:
            fault, *rows = re.split(r" at row (\d+)", str(error))  # counted within the batch
            near = f" near number {first + int(rows[0]):,}" if rows else ""
            raise UserError(f"A vertex{near} does not fit the header: {fault}. Mend it.") from None


def _head(start: bytes) -> list[bytes]:
    """The header's lines with their ends. Binary data may begin with what looks like an LF."""
    if not (end := HEAD_END.search(start)):
        raise UserError("Its PLY header has no line end_header. Write the file again.")
    lines = start[: end.end()].splitlines(keepends=True)
    if not lines[0].endswith(b"\n"):
        lines[-1] = lines[-1].removesuffix(b"\n")
    return lines


def _elements(head: list[bytes]) -> tuple[str, list[_Element]]:
    """The byte order, and the elements up to the vertices."""
    order, elements = None, []
    for place, line in enumerate(head[1:-1], 1):
        try:
            match line.decode(errors="replace").split():
                case ["format", name, _]:
                    order = BYTE_ORDERS[name]
                case ["element", name, count] if count.isdecimal():
                    elements.append(_Element(name, int(count)))
                case ["property", "list", length, kind, name]:
                    elements[-1].properties.append((name, _type(length, order), _type(kind, order)))
                case ["property", kind, name]:
                    elements[-1].properties.append((name, None, _type(kind, order)))
                    elements[-1].lines.append(place)
                case [] | ["comment" | "obj_info", *_]:
                    pass
                case _:
                    raise KeyError
        except LookupError:
            excerpt = line.decode(errors="replace").strip()[:60]
            raise UserError(
                f"Line {place + 1} of its PLY header is not valid: {excerpt!r}."
            ) from None
    names = [each.name for each in elements]
    if order is None or "vertex" not in names:
        raise UserError("Its PLY header lacks the format or the vertices. Write the file again.")
    return order, elements[: names.index("vertex") + 1]


def _type(name: str, order: str | None) -> np.dtype[Any]:
    sized = re.fullmatch(r"u?int(8|16|32|64)|float(32|64)", name)
    return np.dtype(name if sized else TYPES[name]).newbyteorder(">" if order == ">" else "<")


def _vertex_types(vertices: _Element, order: str) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """The type to give, and the one to parse text as.

    Text keeps all its digits, whatever the header says, and may have a whole number as 2.55e+02.
    """
    names = {name for name, _, _ in vertices.properties}
    if not 0 < len(names) == len(vertices.lines) == len(vertices.properties):
        raise UserError(
            "Its vertices have a list, two properties of one name, or none. Save it again, with "
            "CloudCompare or MeshLab."
        )
    given = [(name, it if order else f"{it.kind}8") for name, _, it in vertices.properties]
    parsed = [(name, it if it.itemsize == 8 else "f8") for name, _, it in vertices.properties]
    return np.dtype(given), np.dtype(parsed)


def _skip(file: BinaryIO, elements: list[_Element]) -> int:
    """Seek past binary elements, and return the offset. It is huge if the file is truncated."""
    for element in elements:
        lists = len(element.lines) < len(element.properties)
        for _ in range(element.count if lists else 1):
            for _, length, kind in element.properties:
                count = 1 if lists else element.count
                if length is not None:
                    if not (stored := file.read(length.itemsize)):
                        return sys.maxsize
                    count = int.from_bytes(stored, "big" if length.byteorder == ">" else "little")
                file.seek(min(count * kind.itemsize, 1 << 40), 1)  # a damaged count could overflow
    return file.tell()
