"""What every format gives: a schema, columns for a range of rows, and a copy with more columns."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.base.parameters import suggest
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import CHANGED, UserError
from mpi_cluster.formats.fields import MASK, Cells, Field, NoSuchColumn, match_name
from mpi_cluster.formats.files import naming
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.points.coordinate_names import obvious_coordinates

if TYPE_CHECKING:
    import pyarrow as pa

    from mpi_cluster.formats.spool import Spool

Batches: TypeAlias = Iterator[tuple[int, list[Cells]]]  # a first row, and each field's cells
Tables: TypeAlias = Iterator["pa.Table"]

BATCH_BYTES = 1 << 23  # enough to hide Python's cost for each batch, yet little memory
LABEL_DESCRIPTION = "-1 noise, -2 left out"  # of the labels, where a format describes its columns


@dataclass
class Findings:
    """What a reader learns of a file beside its columns."""

    notes: list[str] = field(default_factory=list)
    coordinates: list[str] = field(default_factory=list)  # where the file says which they are
    indices: list[str] = field(default_factory=list)  # columns that it says are not coordinates
    withheld: str | None = None  # a column that is not 0 in rows that are to be ignored
    crs: str | None = None  # its coordinate system, as PROJ reads it


@dataclass(frozen=True)
class Parts:
    """The files of one input."""

    readers: dict[str, "Reader"]  # of those that have points, in row order
    settings: InputSettings  # with the dataset and the columns that were found
    notes: list[str]
    box: tuple[float, ...] = ()  # a snapshot's side for each coordinate
    partial: bool = False  # whether a snapshot's header counts more particles than these


@dataclass(frozen=True)
class Added:
    """The columns to add to a copy of an input. Each takes the place of any of its name."""

    dtype: np.dtype[Any]  # of a record with a field for each
    take: Callable[[int], Array]  # the records of the next so many rows

    @property
    def names(self) -> list[str]:
        return list(self.dtype.names or ())

    def beside(self, table: "pa.Table") -> "pa.Table":
        """The next rows of the input, with theirs."""
        from mpi_cluster.formats.arrow_tables import with_records

        return with_records(table, self.take(len(table)))


class Reader:
    """One input file. It holds no open file, so it can be sent to other ranks."""

    fields: list[Field]
    rows: int
    named = True  # or else its columns are "0", "1", ...
    decimal: str | None = None  # the mark of a format that stores numbers as text
    seeks_columns = False  # whether columns cost no more to read apart than together
    suffixes: tuple[str, ...] = ()  # of files that `copy_with` writes, beside the input's own

    def __init__(self, path: Path, settings: InputSettings) -> None:
        self.path, self.settings, self.findings = path, settings, Findings()

    @classmethod
    def open_parts(cls, files: list[str], settings: InputSettings) -> Parts:
        """The first file with points settles the coordinates."""
        readers, notes = cls._open_each(files, settings), []
        if empty := [Path(path).name for path in files if path not in readers]:
            notes.append(f"Read as empty, having only a header: {listing(empty)}.")
        first = next(iter(readers.values()))
        stated = [name for name in first.findings.coordinates if name not in first._role_columns]
        with naming(first.path):
            wanted = settings.columns or stated or first._obvious_coordinates()
        names = list(dict.fromkeys(match_name(str(name), first._places) for name in wanted))
        guessed = not settings.columns and not first.findings.coordinates
        if guessed and first.named and names != first.names:
            notes.append(f"The coordinates: {listing(names)}.")
        for path, reader in readers.items():
            with naming(f"input.columns: {path}"):
                coordinate = reader.coordinates(names[:1])[0]
            with naming(path):
                reader.count_rows(coordinate)
            prefix = f"{reader.path.name}: " if len(files) > 1 else ""
            notes += [prefix + note for note in reader.findings.notes]
        columns = [name if first.named or not name.isdecimal() else int(name) for name in names]
        return Parts({**readers}, replace(settings, columns=columns), notes)

    @classmethod
    def _open_each(cls, files: list[str], settings: InputSettings) -> dict[str, Self]:
        readers = {}
        for path in files:
            with naming(path):
                readers[path] = cls(Path(path), settings)
        return readers

    def count_rows(self, coordinate: Field) -> None:
        """Set `rows`, in a format that must read a column for it."""

    def files(self) -> Sequence["Reader"]:
        """A reader for each file in it, if it is a folder."""
        return [self]

    # The schema

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.fields]

    def field(self, name: int | str) -> Field:
        """The field that a user's name means, with its mask column if it has one."""
        name = match_name(str(name), self._places)
        if name not in self._places:
            raise NoSuchColumn(f"There is no column {name}. {suggest(name, self.names)}")
        if name in self._repeated:
            raise UserError(
                f"Several columns are named {name}. Rename them, or pick others with --columns."
            )
        found, place = self.fields[self._places[name]], self._places.get(name + MASK)
        masked = place is not None and self.fields[place].numeric
        return replace(found, mask=self.field(name + MASK)) if masked else found

    def numbers(self, names: Sequence[int | str] | None) -> list[Field]:
        """These fields, which must hold numbers; or else all that do, apart from masks."""
        if names is None:
            masks = {name + MASK for name in self.names}
            names = [each.name for each in self.fields if each.numeric and each.name not in masks]
        chosen = list(dict.fromkeys(map(self.field, names)))
        for each in chosen:
            if not each.numeric:
                raise UserError(f"Column {each.name} does not hold numbers. Name another.")
        if not chosen:
            raise UserError(f"No column holds numbers. The columns are: {listing(self.names)}.")
        return chosen

    def coordinates(self, names: Sequence[int | str] | None) -> list[Field]:
        """The points, by the settled `input.columns`."""
        return self.numbers(names)

    def as_text(self, field: Field) -> Field:
        """The field as it is written, in a format that stores numbers as text."""
        return field

    def _obvious_coordinates(self) -> list[str]:
        taken = self._role_columns
        widths = {each.name: each.width for each in self.numbers(None) if each.name not in taken}
        return obvious_coordinates(widths, self.findings.indices) if self.named else list(widths)

    @property
    def _role_columns(self) -> set[str]:
        return {match_name(str(name), self._places) for name in self.settings.roles}

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def _repeated(self) -> set[str]:
        return {name for name, count in Counter(self.names).items() if count > 1}

    # Reading

    def read(self, fields: Sequence[Field], start: int = 0, stop: int | None = None) -> Batches:
        """Yield exactly these rows of distinct fields.

        With no `stop` there is at least one batch.
        """
        raise NotImplementedError

    def read_with_masks(
        self, fields: Sequence[Field], start: int = 0, stop: int | None = None
    ) -> Iterator[tuple[int, list[Cells], list[Bools | None]]]:
        """As `read`; and for each field that has a mask column, the rows that it marks."""
        masks = [each.mask for each in fields if each.mask]
        needed = list(dict.fromkeys([*fields, *masks]))
        for first, batch in self.read(needed, start, stop):
            cells = dict(zip(needed, batch, strict=True))
            marked = {it: cells[it].reshape(-1, it.width).any(axis=1) for it in masks}
            rows = [np.asarray(marked[it.mask]) if it.mask else None for it in fields]
            yield first, [cells[it] for it in fields], rows

    def passes(self, fields: Sequence[Field]) -> list[list[Field]]:
        """The fields in the sets that are best read together."""
        return [list(fields)]

    def why_missing(self, field: Field, row: int) -> str:
        return "it is empty" if field.text else "it is empty, NaN or infinite"

    def first_unstored(self, field: Field) -> int | None:
        """The first row that is known to be missing without reading."""
        return None

    def release(self) -> None:
        """Free what was kept in order to continue reading."""

    # Copying

    def tables(self) -> Tables:
        """Every row and column, as the file has them, in at least one table."""
        from mpi_cluster.formats.arrow_tables import from_arrays

        for _, batch in self.read(self.fields):
            yield from_arrays(dict(zip(self.names, batch, strict=True)))

    def has_column(self, name: str) -> bool:
        """Whether a copy could not gain one of this name."""
        return name in self._places

    def copies_as(self, suffix: str) -> bool:
        """Whether a file that ends so is of its own format."""
        return suffix in self.suffixes or (
            suffix == self.path.suffix.lower() and suffix not in (".csv", ".parquet")
        )

    def copy_obstacle(self, added: list[str], others: Sequence[Any]) -> str | None:
        """Why it cannot be copied whole into one file, with these columns and files added."""
        return "files of this format cannot be joined" if others else None

    def expect_copy(self, spool: "Spool") -> None:
        """Note that this process will write a labelled copy, so reading may spool data for it."""

    def copy_with(self, added: Added, draft: Path, others: Sequence[Any]) -> None:
        """Write it in its own format, and then `others`, with more columns."""
        raise NotImplementedError


class SequentialReader(Reader):
    """A reader that decodes whole batches. A read that continues the last decodes none twice."""

    _paused: tuple[Any, Batches] | None = None

    def batches(self, fields: Sequence[Field], start: int) -> Batches:
        """Yield at least one batch, from one that begins no later than row `start`, to the end."""
        raise NotImplementedError

    def read(self, fields: Sequence[Field], start: int = 0, stop: int | None = None) -> Batches:
        (place, batches), self._paused = self._paused or (None, iter(())), None
        if place != (list(fields), start):
            batches = self.batches(fields, start)
        for first, batch in batches:
            low, end = max(first, start), first + len(batch[0])
            high = end if stop is None else min(end, stop)
            if low <= high:
                yield low, [cells[low - first : high - first] for cells in batch]
            if high == stop:
                if stop < self.rows:
                    self._paused = (list(fields), stop), chain([(first, batch)], batches)
                else:
                    next(batches, None)  # lets it close its file
                return
        if stop is not None:
            raise UserError(CHANGED)

    def release(self) -> None:
        self._paused = None


def row_ranges(stop: int, row_bytes: int, start: int = 0) -> Iterator[tuple[int, int]]:
    """The bounds of each batch; of one empty batch where there are no rows."""
    step = max(BATCH_BYTES // max(row_bytes, 1), 1)
    return ((low, min(low + step, stop)) for low in range(start, max(stop, start + 1), step))
