"""A column of text as it is read: a code for each row, and each name kept once."""

from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.base.texts import MISSING_WORDS
from mpi_cluster.kernels.points.name_table import NameTable
from mpi_cluster.points.groups import number_texts

CODE = np.dtype(np.int32)


class NameCoder:
    def __init__(self, decimal: str | None = None) -> None:
        """`decimal` is given if the names look like numbers.

        Only then is NA missing, not Namibia.
        """
        self.decimal = decimal
        self._words = [word.encode() for word in MISSING_WORDS] if decimal else [b""]
        self._table: NameTable | None = None  # made when reading, since it does not pickle
        self._lacking = np.empty(0, bool)

    def codes(self, cells: Any) -> tuple[Array, Bools]:
        """Each cell's code, and which cells are missing."""
        self._table = table = self._table or NameTable()
        codes = number_texts(table, cells)
        longest = max(map(len, self._words))
        new = table.names(len(self._lacking)).astype(f"S{longest + 1}")
        lacking = np.strings.str_len(new) <= longest
        lacking[lacking] = np.isin(np.strings.lower(new[lacking]), self._words)
        self._lacking = np.concatenate([self._lacking, lacking])
        return codes, self._lacking.take(codes)

    def take_names(self) -> Array:
        """The names that the codes so far stand for. Codes then start again from 0."""
        table, self._table, self._lacking = self._table or NameTable(), None, self._lacking[:0]
        return table.names(0)
