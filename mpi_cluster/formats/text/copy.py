"""A text table with labels. They are spliced into its lines, whose every byte stays."""

import codecs
import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.formats.arrow_tables import to_arrow
from mpi_cluster.formats.arrow_texts import texts_of
from mpi_cluster.formats.reader import BATCH_BYTES, Added
from mpi_cluster.formats.text.layout import TextLayout
from mpi_cluster.kernels.formats.splicing import line_ends, splice

UNDECODED = "surrogateescape"
BYTE_ORDER_MARK = "\ufeff"


def write_labelled(
    tables: list[tuple[Path, TextLayout, Ints]], encoding: str, draft: Path, added: Added
) -> None:
    """Each table comes with its odd lines, as in a `Block`. Only the first keeps its head."""
    encoder = codecs.getincrementalencoder(encoding)(UNDECODED)
    utf8, last = codecs.lookup(encoding).name == "utf-8", b"\n"
    with draft.open("wb") as copy:
        for place, (path, layout, odd) in enumerate(tables):
            with path.open(encoding=encoding, errors=UNDECODED, newline="") as file:
                marked = file.read(1) == BYTE_ORDER_MARK
                if not marked:
                    file.seek(0)
                head = [file.readline() for _ in range(layout.lines_above)]
                if place == 0:
                    lead = BYTE_ORDER_MARK * marked + _labelled_head(head, layout, added.names)
                else:
                    lead = "" if last in b"\r\n" else "\n"
                copy.write(encoder.encode(lead))
                for lines in _labelled_lines(file, layout, odd, added):
                    copy.write(lines if utf8 else encoder.encode(lines.decode(errors=UNDECODED)))
                    last = lines[-1:]


def _labelled_head(head: list[str], layout: TextLayout, names: list[str]) -> str:
    if not layout.named:
        return "".join(head)
    above, line = head[:-1], head[-1].rstrip("\r\n")
    ending = head[-1][len(line) :]
    if layout.misfit_header:
        anew = io.StringIO()
        csv.writer(anew, delimiter=layout.separator, lineterminator="").writerow(layout.names)
        above, line = head[: layout.misfit_header.start - 1], anew.getvalue()
    return "".join([*above, layout.separator.join([line, *names]), ending])


def _labelled_lines(file: TextIO, layout: TextLayout, odd: Ints, added: Added) -> Iterator[bytes]:
    first = layout.lines_above + 1
    while text := file.read(BATCH_BYTES) + file.readline():
        lines = text.encode(errors=UNDECODED)
        ends = line_ends(lines)
        own = odd[slice(*np.searchsorted(odd[:, 0], [first, first + len(ends)]))]
        is_row, separators = np.ones(len(ends), np.uint8), np.ones(len(ends), np.int64)
        is_row[own[:, 0] - first], separators[own[:, 0] - first] = own[:, 1], own[:, 2]
        separators[(is_row == 0) & (separators > 0)] += len(added.names) - 1  # of blank rows
        cells = _spelt(added.take(int(np.count_nonzero(is_row))), layout)
        yield splice(lines, ends, separators, is_row, *cells, ord(layout.separator))
        first += len(ends)


def _spelt(records: Array, layout: TextLayout) -> tuple[Array, Array]:
    """The bytes of all rows' cells, with separators within each row; and where each row starts."""
    columns = [
        to_arrow(records[name]).cast(pa.large_string()) for name in records.dtype.names or ()
    ]
    separator, quote, nothing = texts_of([layout.separator, '"', ""])
    for place, name in enumerate(records.dtype.names or ()):
        if records.dtype[name].kind == "f" and layout.decimal != ".":
            columns[place] = pc.replace_substring(columns[place], ".", layout.decimal)
            if layout.decimal == layout.separator:
                columns[place] = pc.binary_join_element_wise(quote, columns[place], quote, nothing)
    rows = pc.binary_join_element_wise(*columns, separator) if columns[1:] else columns[0]
    _, starts, spelt = rows.buffers()
    return np.frombuffer(spelt or b"", np.uint8), np.frombuffer(starts, np.int64)
