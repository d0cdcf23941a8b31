"""Rows for which a file holds no value, whatever the reason."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Bools
from mpi_cluster.errors import UserError


@dataclass(frozen=True)
class Gap:
    """Missing rows of one column in one file, numbered as in that file."""

    start: int
    stop: int
    column: str
    cause: str
    among: Bools | None = None  # which of the rows; None for all

    @property
    def first(self) -> int:
        return self.start + (0 if self.among is None else int(self.among.argmax()))

    def refusal(self, path: str) -> UserError:
        return UserError(
            f"Row {self.first} (counting from 0) of {self.column} in {path} is missing: "
            f"{self.cause}. Remove or fill such rows."
        )


class Missing:
    """The rows of one read that lack a value in some column. What was read there means nothing."""

    def __init__(self, rows: int) -> None:
        self.rows = np.zeros(rows, bool)  # takes no memory until a row is marked
        self._earliest: tuple[int, UserError] | None = None

    def add(self, gap: Gap, path: str, shift: int) -> None:
        """`shift` turns a row of the file into a row of this read."""
        self.rows[gap.start + shift : gap.stop + shift] |= True if gap.among is None else gap.among
        if self._earliest is None or gap.first + shift < self._earliest[0]:
            self._earliest = gap.first + shift, gap.refusal(path)

    def refuse(self) -> None:
        """By the first row, so that the message does not depend on how ranks share the rows."""
        if self._earliest is not None:
            raise self._earliest[1]
