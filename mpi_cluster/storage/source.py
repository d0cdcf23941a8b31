"""The input of a job: surveyed once, then read by any rank, any columns and rows at a time."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mpi_cluster.base.arrays import Array, Ints, starts_of
from mpi_cluster.errors import UserError
from mpi_cluster.storage.files import checksum
from mpi_cluster.storage.missing import Gap, Missing
from mpi_cluster.storage.names import NameCoder
from mpi_cluster.storage.settings import BY_FILE, InputSettings

if TYPE_CHECKING:
    from mpi_cluster.storage.dates import DateSpelling

CHECKSUM_BYTES = 1 << 24  # up to which reading an input once more takes no time to speak of


@dataclass(frozen=True, kw_only=True)
class Column:
    """A value, or several, for each row of a source. `dtype` is the type to read them as."""

    name: str  # its last part, where it is a path
    values: tuple[Hashable, ...]  # which of a row's values it has, to compare with other columns
    dtype: np.dtype[Any]
    zone: str | None = None  # of dates, which are then read in UTC
    dates: "DateSpelling | None" = None  # of dates that are stored as text
    coder: NameCoder | None = None  # of other text, which is read as codes

    @property
    def is_text(self) -> bool:
        """As it is stored."""
        return bool(self.dates or self.coder)

    @property
    def width(self) -> int:
        return len(self.values)

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    def blank(self, rows: int) -> Array:
        return np.empty((rows, self.width), self.dtype)


@dataclass(frozen=True, kw_only=True)
class FileColumn(Column):
    """One value for all the rows of each file."""

    starts: Ints  # each file's first row, then the total
    by_file: Array

    @classmethod
    def of(cls, name: str, rows: Iterable[int], by_file: Array) -> "FileColumn":
        starts, values = starts_of(list(rows)), ((name, None),)
        return cls(name=name, values=values, dtype=by_file.dtype, starts=starts, by_file=by_file)

    def read(self, start: int, stop: int) -> Array:
        return self.by_file.repeat(np.diff(self.starts.clip(start, stop)))[:, None]


@dataclass(frozen=True, kw_only=True)
class Source:
    """A plan for reading, which can be sent to other ranks. A subclass knows the format."""

    reads_columns_apart: ClassVar[bool] = False  # at no more cost than together

    resolved: InputSettings
    files: list[str]
    part_rows: dict[str, int]  # of each path that has points, in row order
    coordinates: Column
    column_names: list[str]  # of the coordinates
    notes: list[str]
    box: tuple[float, ...] = ()  # a snapshot's side for each coordinate
    partial: bool = False  # whether a snapshot's header tells of more particles than these
    withheld: str | None = None  # the column by which the file itself leaves rows out
    weights: Column | None = None
    group: Column | None = None
    time: Column | None = None

    @property
    def rows(self) -> int:
        return sum(self.part_rows.values())

    @property
    def dims(self) -> int:
        return self.coordinates.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.coordinates.dtype

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    @property
    def clustered_columns(self) -> list[Column]:
        return [self.coordinates, *filter(None, [self.weights, self.group, self.time])]

    @property
    def file_rows(self) -> dict[str, int]:
        """As `part_rows`, with a folder as its files."""
        return self.part_rows

    def column(self, name: int | str, key: str, as_names: bool = False) -> Column:
        """Survey another column, in its own type. `key` is the setting that names it.

        Text is read as dates, unless `as_names`.
        """
        raise NotImplementedError

    def single_column(self, name: int | str, key: str, as_names: bool = False) -> Column:
        column = self.column(name, key, as_names)
        if column.width != 1:
            raise UserError(f"{key} must be one column; {name} has {column.width}.")
        return column

    def weights_column(self, name: int | str, key: str) -> Column:
        column = self.single_column(name, key)
        if column.dtype.kind == "M":
            raise UserError(f"{key} must be a column of numbers; {name} holds dates.")
        return replace(column, dtype=np.dtype(np.float64))

    def with_roles(self) -> Self:
        """With the weights, the group and the time that its settings name."""
        weights, group, time = self.resolved.weights, self.resolved.group, self.resolved.time
        return replace(
            self,
            weights=None if weights is None else self.weights_column(weights, "input.weights"),
            group=None if group is None else self._group_column(group),
            time=None if time is None else self.single_column(time, "input.time"),
        )

    def _group_column(self, name: int | str) -> Column:
        """Files are numbered by their place in `files`. A lone file's own column `file` counts."""
        if name != BY_FILE:
            return self.single_column(name, "input.group", as_names=True)
        if len(self.files) == 1:
            with suppress(UserError):
                return self.single_column(name, "input.group", as_names=True)
        rows = self.file_rows
        by_file = [rows.get(file, 0) for file in self.files]
        return FileColumn.of(BY_FILE, by_file, np.arange(len(by_file)))

    def read_columns(
        self, columns: Sequence[Column], start: int, stop: int
    ) -> tuple[list[Array], list[Missing]]:
        """Rows `start` to `stop`, counted through all files: (rows, width) for each column."""
        arrays = [
            column.read(start, stop)
            if isinstance(column, FileColumn)
            else column.blank(stop - start)
            for column in columns
        ]
        places = [at for at, column in enumerate(columns) if not isinstance(column, FileColumn)]
        stored = [columns[place] for place in places]
        missing = [Missing(stop - start) for _ in columns]
        first = 0
        for path, rows in self.part_rows.items():
            low, high = max(start, first), min(stop, first + rows)
            if low < high and stored:
                targets = [arrays[place][low - start : high - start] for place in places]
                for at, gap in self._fill(path, stored, targets, low - first, high - first):
                    missing[places[at]].add(gap, path, first - start)
            first += rows
        return arrays, missing

    def line_of(self, path: str, row: int) -> int | None:
        """Counted from 1, where a part is text."""
        return None

    def release(self) -> None:
        """Let go of what was kept for reading on."""

    def refuse_unstored(self) -> None:
        """Refuse the missing rows that are known without reading."""

    def fingerprint(self) -> str:
        """A checksum of small inputs, which survives copying; of large ones, sizes and times."""
        size, total = self._bytes(), 0
        for path in self._files_read():
            total = checksum(path, size <= CHECKSUM_BYTES, total)
        return f"{self.rows}x{self.dims}-{size}-{total:08x}"

    def part_checksums(self) -> tuple[bool, list[int]]:
        """Whether they are of content, and one for each of `file_rows`."""
        small = self._bytes() <= CHECKSUM_BYTES
        return small, [checksum(path, small) for path in self.file_rows]

    def _bytes(self) -> int:
        return sum(Path(path).stat().st_size for path in self._files_read())

    def _files_read(self) -> list[str]:
        return self.files

    def _fill(
        self, path: str, columns: Sequence[Column], targets: list[Array], start: int, stop: int
    ) -> Iterator[tuple[int, Gap]]:
        """Read some rows of one part, and yield what is missing with its column's place."""
        raise NotImplementedError


def common_width(widths: dict[str, int], key: str, other_cure: str = "") -> int:
    """From each file's width of a column."""
    paths = {width: path for path, width in widths.items()}
    if len(paths) > 1:
        told = " but ".join(f"{width} in {path}" for width, path in list(paths.items())[:2])
        raise UserError(
            f"The files differ in their number of columns: {told}. Pick the same ones with "
            f"{key}{other_cure}."
        )
    return next(iter(paths))
