"""Putting cells into the lines of a table, whose every other byte stays."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.errors import UserError
from mpi_cluster.formats.arrow_tables import to_arrow
from mpi_cluster.formats.arrow_texts import binaries, texts_of
from mpi_cluster.kernels.formats.splicing import cell_spans, line_ends, splice


@dataclass(frozen=True)
class Splicer:
    names: list[str]  # of the table's columns
    separator: str
    decimal: str = "."
    capitals: bool = False  # as in True
    blanks: bytes = b"\t"  # which part cells too, where the separator is a space

    def labelled(
        self, lines: bytes, ends: Ints, is_row: Array, lacking: Ints, skipped: Array, added: Array
    ) -> bytes:
        """Add or replace the cells of `added` in lines that hold whole rows.

        For each line, `is_row` says whether a row ends on it, `lacking` how many separators it
        needs before one more cell, and `skipped` whether its quotation marks mean nothing.
        """
        cells = {name: self._as_text(added[name]) for name in added.dtype.names or ()}
        old = {place: cells.pop(name) for place, name in enumerate(self.names) if name in cells}
        mark = ord(self.separator)
        if new := list(cells.values()):
            lacking = lacking + ((is_row == 0) & (lacking > 0)) * (len(new) - 1)  # in blank rows
            (separator,) = texts_of([self.separator])
            rows = pc.binary_join_element_wise(*new, separator) if new[1:] else new[0]
            _, starts, data = rows.buffers()
            arrays = np.frombuffer(data or b"", np.uint8), np.frombuffer(starts, np.int64)
            lines = splice(lines, ends, lacking, is_row, *arrays, mark)
        if not old or not len(added):
            return lines
        slots = np.full(len(self.names), -1)
        slots[list(old)] = range(len(old))
        blanks = self.blanks if self.separator == " " else b""
        spaced = lines.translate(bytes.maketrans(blanks, b" " * len(blanks))) if blanks else lines
        spans = cell_spans(spaced, line_ends(lines), is_row, skipped, slots, mark)
        return _substituted(lines, spans, list(old.values()))

    def _as_text(self, values: Array) -> pa.Array:
        cells = to_arrow(values).cast(pa.large_string())
        if values.dtype.kind == "f" and self.decimal != ".":
            cells = pc.replace_substring(cells, ".", self.decimal)
            if self.decimal == self.separator:
                quote, nothing = texts_of(['"', ""])
                cells = pc.binary_join_element_wise(quote, cells, quote, nothing)
        return pc.ascii_title(cells) if self.capitals and values.dtype.kind == "b" else cells


def _substituted(lines: bytes, spans: Ints, columns: list[pa.Array]) -> bytes:
    """The lines are cut into pieces, of which every other one gives way to a new cell."""
    cuts = np.r_[0, spans.ravel(), len(lines)]
    if (cuts[1:] < cuts[:-1]).any():  # Arrow would not check
        raise UserError("A row lacks the cell to replace. Give another output.label_column.")
    pieces = binaries(cuts, lines)
    order = np.arange(len(pieces))
    order[1::2] = len(pieces) + np.arange(spans.size // 2).reshape(len(columns), -1).T.ravel()
    every = pa.concat_arrays([pieces, *(column.cast(pieces.type) for column in columns)])
    _, starts, data = every.take(to_arrow(order)).buffers()
    return bytes(data[: np.frombuffer(starts, np.int64)[len(order)]])
