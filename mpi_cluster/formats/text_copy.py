"""A text table with labels. They are spliced into its lines, whose every byte stays."""

import codecs
import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from mpi_cluster.base.arrays import Ints
from mpi_cluster.formats.base import BATCH_BYTES, Labels
from mpi_cluster.formats.text_layout import TextLayout
from mpi_cluster.kernels.formats.splicing import line_ends, splice

UNDECODED = "surrogateescape"
BYTE_ORDER_MARK = "\ufeff"


def write_labelled(
    tables: list[tuple[Path, TextLayout, Ints]], encoding: str, draft: Path, labels: Labels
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
                    lead = BYTE_ORDER_MARK * marked + _labelled_head(head, layout, labels.name)
                else:
                    lead = "" if last in b"\r\n" else "\n"
                copy.write(encoder.encode(lead))
                for lines in _labelled_lines(file, layout, odd, labels):
                    copy.write(lines if utf8 else encoder.encode(lines.decode(errors=UNDECODED)))
                    last = lines[-1:]


def _labelled_head(head: list[str], layout: TextLayout, name: str) -> str:
    if not layout.named:
        return "".join(head)
    above, line = head[:-1], head[-1].rstrip("\r\n")
    ending = head[-1][len(line) :]
    if layout.misfit_header:
        anew = io.StringIO()
        csv.writer(anew, delimiter=layout.separator, lineterminator="").writerow(layout.names)
        above, line = head[: layout.misfit_header.start - 1], anew.getvalue()
    return "".join([*above, line, layout.separator, name, ending])


def _labelled_lines(file: TextIO, layout: TextLayout, odd: Ints, labels: Labels) -> Iterator[bytes]:
    first = layout.lines_above + 1
    while text := file.read(BATCH_BYTES) + file.readline():
        lines = text.encode(errors=UNDECODED)
        ends = line_ends(lines)
        own = odd[slice(*np.searchsorted(odd[:, 0], [first, first + len(ends)]))]
        is_row, separators = np.ones(len(ends), np.uint8), np.ones(len(ends), np.int64)
        is_row[own[:, 0] - first], separators[own[:, 0] - first] = own[:, 1], own[:, 2]
        values = labels.take(int(np.count_nonzero(is_row))).astype(np.int64)
        yield splice(lines, ends, separators, is_row, values, ord(layout.separator))
        first += len(ends)
