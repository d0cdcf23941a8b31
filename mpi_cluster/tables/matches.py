"""A column of text as it is read for a condition: whether each cell is one of some words."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.formats.arrow_columns import numbers
from mpi_cluster.formats.arrow_texts import as_texts, texts_of
from mpi_cluster.formats.files import naming
from mpi_cluster.tables.columns import Column, Piece


@dataclass(frozen=True, kw_only=True)
class Matches(Column):
    words: tuple[str, ...]
    any_case: bool  # as for true and false, which each program spells in its own way

    def put(self, piece: Piece, target: Array) -> Bools | None:
        with naming(piece.place):
            cells = pc.utf8_trim_whitespace(as_texts(piece.cells))
        words = texts_of(self.words).cast(pa.string())
        target[:, 0] = numbers(pc.is_in(pc.ascii_lower(cells) if self.any_case else cells, words))
        return np.asarray(~(numbers(pc.binary_length(cells)) > 0))
