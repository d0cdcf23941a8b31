"""A VOTable with more columns. They are put into its bytes: astropy would reformat it all."""

import base64
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias
from xml.parsers import expat

from mpi_cluster.base.arrays import Array

Edit: TypeAlias = tuple[int, int, bytes]  # a start, a stop, and what goes between them

PIECE_BYTES = 1 << 20  # parsed at a time, which bounds the elements that are held
TYPES = {"b1": "boolean", "i4": "int", "i8": "long", "f4": "float", "f8": "double"}
IDENTITY = re.compile(rb"""[^>]*?(\sID\s*=\s*("[^"]*"|'[^']*'))""")
STREAM_TEXT = re.compile(rb"STREAM[^>]*>([^<]*)")


class _Element(NamedTuple):
    prefix: bytes  # of its namespace, with the colon
    tag: bytes
    start: int
    closing: int  # where its end tag starts
    stop: int


@dataclass(frozen=True)
class LabelledVotable:
    """A document with more columns in one of its tables."""

    document: bytes
    table: int  # counted from 0
    names: list[str]  # of its columns
    added: Array  # a record for each row
    parsers: Callable[[], Sequence[Any]] = list  # gives a reader of each column's binary cells

    def result(self) -> bytes:
        edited, done = io.BytesIO(), 0
        for start, stop, content in self._edits():
            edited.writelines([self.document[done:start], content])
            done = stop
        edited.write(self.document[done:])
        return edited.getvalue()

    @property
    def _places(self) -> dict[int, str]:
        """The added columns' names, by their positions in the new table, in rising order."""
        added = self.added.dtype.names or ()
        every = dict.fromkeys([*self.names, *added])
        return {place: name for place, name in enumerate(every) if name in added}

    def _edits(self) -> Iterator[Edit]:
        places, cells = self._places, list[_Element]()
        rows = zip(*(_as_text(self.added[name]) for name in places.values()), strict=True)

        def spans(end: int) -> Iterator[tuple[int, int]]:
            for place in places:
                yield (cells[place].start, cells[place].stop) if place < len(cells) else (end, end)
            cells.clear()

        for element in _elements(self.document, self.table):
            prefix, tag, _, closing, _ = element
            cells += [element] * (tag in (b"FIELD", b"TD"))
            if tag == b"FIELD" and len(cells) == len(self.names):
                for (start, stop), name in zip(spans(element.stop), places.values(), strict=True):
                    yield start, stop, self._field(prefix, name, self.document[start:stop])
            elif tag == b"TR":
                for (start, stop), cell in zip(spans(closing), next(rows), strict=True):
                    yield start, stop, b"<%sTD>%s</%sTD>" % (prefix, cell, prefix)
            elif tag in (b"BINARY", b"BINARY2"):
                text = next(STREAM_TEXT.finditer(self.document, element.start))
                data = b"".join(self._binary(base64.b64decode(text[1]), tag == b"BINARY2"))
                yield *text.span(1), b"\n" + base64.encodebytes(data)

    def _field(self, prefix: bytes, name: str, old: bytes) -> bytes:
        """A FIELD element.

        It keeps the ID of the one that it replaces, to which others may refer.
        """
        identity, kind = IDENTITY.match(old), TYPES[self.added.dtype[name].str[1:]]
        attributes = f' name="{name}" datatype="{kind}"'.encode()
        return b"<%sFIELD%s%s/>" % (prefix, identity[1] if identity else b"", attributes)

    def _binary(self, data: bytes, flagged: bool) -> Iterator[bytes]:
        """If `flagged`, a row starts with a bit for each cell, which is set for a null."""
        old, places, parsers = io.BytesIO(data), self._places, self.parsers()
        count = max(len(parsers), max(places) + 1)
        before, after = (-(-each // 8) * flagged for each in (len(parsers), count))
        cleared = sum(1 << (8 * after - 1 - place) for place in places) if flagged else 0
        for own in zip(*(_packed(self.added[name]) for name in places.values()), strict=True):
            nulls, cells = int.from_bytes(old.read(before).ljust(after, b"\0")), [b""] * count
            for place, parse in enumerate(parsers):
                start = old.tell()
                parse(old.read)
                cells[place] = data[start : old.tell()]
            for place, cell in zip(places, own, strict=True):
                cells[place] = cell
            yield b"".join([(nulls & ~cleared).to_bytes(after), *cells])


def _as_text(values: Array) -> Iterator[bytes]:
    if values.dtype.kind == "b":
        return (b"T" if each else b"F" for each in values.tolist())
    return (repr(each).replace("nan", "NaN").encode() for each in values.tolist())


def _packed(values: Array) -> Iterator[bytes]:
    if values.dtype.kind == "b":
        return _as_text(values)
    stored = values.astype(values.dtype.newbyteorder(">"))
    return map(bytes, stored.view(f"V{values.itemsize}").tolist())


def _elements(document: bytes, table: int) -> Iterator[_Element]:
    """The XML elements within one table, in the order in which they end."""
    parser, starts, found, tables = expat.ParserCreate(), list[int](), list[_Element](), 0

    def end(name: str) -> None:
        nonlocal tables
        start, closing = starts.pop(), parser.CurrentByteIndex
        prefix, colon, tag = name.encode().rpartition(b":")
        if tables == table:
            paired = document.startswith(b"</" + name.encode(), closing)  # unlike <TD/>
            stop = document.index(b">", closing) + 1 if paired else closing
            found.append(_Element(prefix + colon, tag, start, closing, stop))
        tables += tag == b"TABLE"

    parser.StartElementHandler = lambda *_: starts.append(parser.CurrentByteIndex)
    parser.EndElementHandler = end
    for start in range(0, len(document), PIECE_BYTES):
        parser.Parse(document[start : start + PIECE_BYTES], start + PIECE_BYTES >= len(document))
        yield from found
        found.clear()
