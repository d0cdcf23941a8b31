"""A text table with labels. They are spliced into its lines, whose every byte stays."""

import codecs
import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from mpi_cluster.base.arrays import Ints
from mpi_cluster.base.parameters import listed
from mpi_cluster.formats.reader import BATCH_BYTES, Added
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.formats.splicer import Splicer
from mpi_cluster.formats.text.layout import TextLayout
from mpi_cluster.kernels.formats.splicing import line_ends

UNDECODED = "surrogateescape"
BYTE_ORDER_MARK = "\ufeff"


def write_labelled(
    tables: list[tuple[Path, TextLayout, Ints]], settings: InputSettings, draft: Path, added: Added
) -> None:
    """Join tables, each given with its `RowBatch.irregular`. Only the first keeps its header."""
    encoding, skipped = settings.encoding, listed(settings.skip_lines)
    encoder = codecs.getincrementalencoder(encoding)(UNDECODED)
    utf8, last = codecs.lookup(encoding).name == "utf-8", b"\n"
    with draft.open("wb") as copy:
        for place, (path, layout, irregular) in enumerate(tables):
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
                for lines in _labelled_lines(file, layout, irregular, skipped, added):
                    copy.write(lines if utf8 else encoder.encode(lines.decode(errors=UNDECODED)))
                    last = lines[-1:]


def _labelled_head(head: list[str], layout: TextLayout, names: list[str]) -> str:
    names = [name for name in names if name not in layout.names]
    if not layout.named or not names:
        return "".join(head)
    above, line = head[:-1], head[-1].rstrip("\r\n")
    ending = head[-1][len(line) :]
    if layout.misfit_header:
        anew = io.StringIO()
        csv.writer(anew, delimiter=layout.separator, lineterminator="").writerow(layout.names)
        above, line = head[: layout.misfit_header.start - 1], anew.getvalue()
    return "".join([*above, layout.separator.join([line, *names]), ending])


def _labelled_lines(
    file: TextIO, layout: TextLayout, irregular: Ints, skipped: list[int], added: Added
) -> Iterator[bytes]:
    first, splicer = layout.lines_above + 1, Splicer(layout.names, layout.separator, layout.decimal)
    unfinished = set(
        irregular[~irregular[:, 1:].any(axis=1), 0].tolist()
    )  # a batch must not end on one
    while text := file.read(BATCH_BYTES) + file.readline():
        ends = line_ends(lines := text.encode(errors=UNDECODED))
        more = list[str]()
        while first + len(ends) + len(more) - 1 in unfinished:
            more.append(file.readline())
        if more:
            ends = line_ends(lines := lines + "".join(more).encode(errors=UNDECODED))
        own = irregular[slice(*np.searchsorted(irregular[:, 0], [first, first + len(ends)]))]
        is_row, lacking = np.ones(len(ends), np.uint8), np.ones(len(ends), np.int64)
        is_row[own[:, 0] - first], lacking[own[:, 0] - first] = own[:, 1], own[:, 2]
        ignored = np.isin(np.arange(first, first + len(ends)), skipped).view(np.uint8)
        records = added.take(int(np.count_nonzero(is_row)))
        yield splicer.labelled(lines, ends, is_row, lacking, ignored, records)
        first += len(ends)
