"""The rows of a format that has one on each line, in batches that any rank can seek to."""

from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow.compute as pc

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.errors import CHANGED, UserError
from mpi_cluster.formats.arrow_columns import numbers
from mpi_cluster.formats.arrow_texts import binaries
from mpi_cluster.formats.reader import BATCH_BYTES, Added
from mpi_cluster.formats.splicer import Splicer
from mpi_cluster.kernels.formats.splicing import line_ends


class LineBatch(NamedTuple):
    lines: bytes
    ends: Ints
    is_row: Array  # whether one ends on each line: a quoted cell may have several
    is_comment: Array  # or blank
    is_whole: bool  # whether its last quotation mark is closed

    @classmethod
    def of(cls, lines: bytes) -> "LineBatch":
        ends = line_ends(lines)
        each = binaries(np.r_[0, ends], lines)
        comment, inside = numbers(pc.match_substring_regex(each, r"^\s*(#|$)")), np.zeros_like(ends)
        if b'"' in lines:
            inside = np.where(comment, 0, numbers(pc.count_substring(each, '"'))).cumsum() % 2
        return cls(
            lines, ends, (inside + comment == 0).view(np.uint8), comment, not inside[-1:].any()
        )


class LineIndex:
    def __init__(self, path: Path, start: int, wanted: int | None = None) -> None:
        """Index the rows from byte `start`: the first `wanted` of them, or else all."""
        self._path, self._offsets, self._firsts = path, [start], [0]
        with path.open("rb") as file:
            file.seek(start)
            while self.rows != wanted and (lines := file.read(BATCH_BYTES) + file.readline()):
                while not (batch := LineBatch.of(lines)).is_whole:
                    if not (more := file.read(len(lines)) + file.readline()):
                        raise UserError("A quotation mark is not closed. Close it or remove it.")
                    lines += more
                ends, length = batch.ends[batch.is_row > 0], len(lines)
                if wanted is not None and self.rows + len(ends) >= wanted:
                    ends = ends[: wanted - self.rows]
                    length = int(ends[-1])
                self._offsets.append(self.end + length)
                self._firsts.append(self.rows + len(ends))

    @property
    def rows(self) -> int:
        return self._firsts[-1]

    @property
    def end(self) -> int:
        return self._offsets[-1]

    def batches(self, row: int = 0) -> Iterator[tuple[int, LineBatch]]:
        """Yield each batch with its first row, starting from the batch that has `row`."""
        with self._path.open("rb") as file:
            skipped = bisect_right(self._firsts, row) - 1 if row else 0
            for place in range(skipped, len(self._offsets) - 1):
                file.seek(self._offsets[place])
                batch = LineBatch.of(file.read(self._offsets[place + 1] - self._offsets[place]))
                if np.count_nonzero(batch.is_row) != self._firsts[place + 1] - self._firsts[place]:
                    raise UserError(CHANGED)
                yield self._firsts[place], batch

    def write(self, copy: BinaryIO, splicer: Splicer, added: Added) -> None:
        for _, (lines, ends, is_row, is_comment, _) in self.batches():
            records, lacking = added.take(int(np.count_nonzero(is_row))), is_row.astype(np.int64)
            copy.write(splicer.labelled(lines, ends, is_row, lacking, is_comment, records))
