"""What the readers share. Each format has a `Table`, which serves both the job and `convert`."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.parameters import suggest
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.formats.spool import Spool

if TYPE_CHECKING:
    import pyarrow as pa

Batch: TypeAlias = dict[str, Array]
Batches: TypeAlias = Iterator[tuple[int, Batch]]  # each with its first row
Records: TypeAlias = Iterator["pa.Table"]

BATCH_BYTES = 1 << 23


@dataclass(frozen=True)
class Options:
    columns: Sequence[str] | None = None
    key: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip_lines: Sequence[int] = ()


@dataclass
class Findings:
    """What a reader learns of a file beside its numbers."""

    notes: list[str] = field(default_factory=list)
    coordinates: list[str] = field(default_factory=list)  # where the file says which they are
    indices: list[str] = field(default_factory=list)  # columns that it says are not


@dataclass(frozen=True)
class Field:
    name: str
    dtype: np.dtype[Any] | None  # None where it holds neither numbers nor dates
    zone: str | None = None  # of dates
    text: bool = False  # if so, a batch has its cells, even if they spell dates

    @property
    def numeric(self) -> bool:
        return self.dtype is not None and self.dtype.kind != "M"


@dataclass(frozen=True)
class Labels:
    """The column to add to a copy of an input."""

    name: str
    dtype: np.dtype[Any]
    take: Callable[[int], Array]  # those of the next so many rows


class Original:
    """An input, as far as it can be written again with labels. It holds no open file."""

    path: Path
    rows: int
    suffixes: tuple[str, ...] = ()  # of files that `copy` writes, beside the input's own
    record_suffix: str | None = None  # where its records are all of it: the format for them
    compression = "snappy"  # for its records, as Parquet

    @property
    def names(self) -> list[str]:
        """Of all its columns."""
        raise NotImplementedError

    def members(self) -> Sequence["Original"]:
        """Its files."""
        return [self]

    def records(self) -> Records:
        """Every row and column, as the file has them, in at least one table."""
        raise NotImplementedError

    def copies_as(self, suffix: str) -> bool:
        """Whether a file that ends so is of its own format."""
        return suffix in self.suffixes or (
            suffix == self.path.suffix.lower() and suffix not in (".csv", ".parquet")
        )

    def copy_obstacle(self, others: Sequence["Original"]) -> str | None:
        """Why it cannot be copied into one file, with these following it."""
        return "files of this format cannot be joined" if others else None

    def expect_copy(self, spool: Spool) -> None:
        """This process will write a copy, for which its reading may keep something."""

    def copy(self, others: Sequence[Any], draft: Path, labels: Labels) -> None:
        """Write it in its own format, and then `others`, with one more column."""
        raise NotImplementedError


class Table(Original):
    """A file of named columns. Making one reads only the file's head."""

    fields: list[Field]
    named = True  # or else its columns are "0", "1", ...
    withheld: str | None = None  # a column that is not 0 in rows that the file disowns

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options, self.findings = path, options, Findings()

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.fields]

    def width(self, name: str) -> int:
        return 1

    @property
    def decimal(self) -> str | None:
        """The decimal mark of a format that stores numbers as text."""
        return None

    def spelling_out(self, names: Collection[str]) -> "Table":
        """The same table, with these columns as text if they are stored so."""
        return self

    def is_empty_part(self, path: Path) -> bool:
        """Whether another file, which is no table by itself, has only this one's header."""
        return False

    def line_of(self, row: int) -> int | None:
        """In a format that has lines: the one on which this row ends, counted from 1."""
        return None

    def count_rows(self, name: str) -> None:
        """Set `rows`. A format that does not state them reads this column for it."""

    def batches(self, names: list[str], start: int = 0, optional: bool = False) -> Batches:
        """From a batch that begins no later than row `start`, to the end. There is at least one.

        Numbers may be a masked array, so that long whole ones stay exact beside gaps.
        `optional` columns that turn out not to be numbers are absent from then on.
        """
        raise NotImplementedError

    def choose(self, wanted: Sequence[str] | None, others: bool = False) -> list[Field]:
        """The columns that are asked for, or else all of numbers. `others` are dates and text."""
        fields = {each.name: each for each in self.fields}
        chosen = [each for each in self.fields if each.numeric] if wanted is None else []
        for name in dict.fromkeys(wanted or []):
            if name not in fields:
                raise UserError(f"There is no column {name}. {suggest(name, self.names)}")
            if not fields[name].numeric and not (
                others and (fields[name].dtype or fields[name].text)
            ):
                what = "numbers, dates or text" if others else "numbers"
                raise UserError(f"Column {name} does not hold {what}. Name another.")
            chosen.append(fields[name])
        if not chosen:
            raise UserError(f"No column holds numbers. The columns are: {listing(self.names)}.")
        counts = Counter(self.names)
        for each in chosen:
            if counts[each.name] > 1:
                raise UserError(
                    f"Several columns are named {each.name}. Rename them, or pick others with "
                    "--columns."
                )
        return chosen


def as_points(columns: Batch) -> Batch:
    """The batch for columns that have no names."""
    return {"points": np.column_stack(list(columns.values()))}


def row_ranges(rows: int, row_bytes: int, start: int = 0) -> Iterator[tuple[int, int]]:
    """The bounds of each batch; of one empty batch where there are no rows."""
    step = max(BATCH_BYTES // max(row_bytes, 1), 1)
    return ((low, min(low + step, rows)) for low in range(start, max(rows, 1), step))
