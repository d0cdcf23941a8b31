"""Rows for which a file holds no value, whatever the reason."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.errors import UserError

NO_NUMBER = "it is empty, NaN or infinite"
MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "nan", "-nan", "nat", "<na>", "null", "none"})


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

    def refusal(self, path: str, line: int | None = None) -> UserError:
        on_line = f" That is line {line}." if line else ""
        return UserError(
            f"Row {self.first} (counting from 0) of {self.column} in {path} is missing: "
            f"{self.cause}.{on_line} Remove or fill such rows, or set input.missing: skip."
        )


class Missing:
    """The rows of one read that lack a column's value. What was read there means nothing."""

    def __init__(self, rows: int) -> None:
        self.rows = np.zeros(rows, bool)  # takes no memory until a row is marked
        self.gaps: list[tuple[Gap, str, int]] = []

    def add(self, gap: Gap, path: str, shift: int) -> None:
        """`shift` turns a row of the file into a row of this read."""
        self.rows[gap.start + shift : gap.stop + shift] |= True if gap.among is None else gap.among
        self.gaps.append((gap, path, shift))


def first_gap(missing: Iterable[Missing], wanted: Bools) -> tuple[Gap, str] | None:
    """And its file. By row, so that a message does not depend on how ranks share the rows."""
    found = []
    for gap, path, shift in (entry for each in missing for entry in each.gaps):
        among = wanted[gap.start + shift : gap.stop + shift]
        among = among if gap.among is None else among & gap.among
        if among.any():
            gap = replace(gap, among=among)
            found.append((gap.first + shift, gap, path))
    return min(found, key=lambda entry: entry[0])[1:] if found else None


def not_finite(values: Array, start: int, column: str) -> Iterator[Gap]:
    """Among (rows, width) values that begin at row `start` of their file."""
    if values.dtype.kind in "fM" and not (finite := np.isfinite(values)).all():
        yield Gap(start, start + len(values), column, NO_NUMBER, np.asarray(~finite.all(axis=1)))
