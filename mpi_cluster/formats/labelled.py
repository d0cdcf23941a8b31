"""`output.labelled`: which files it is, and writing each from the inputs and their labels."""

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpi_cluster.base.parameters import listed
from mpi_cluster.errors import UserError
from mpi_cluster.formats.base import Labels, Original
from mpi_cluster.formats.hdf5 import Hdf5Original
from mpi_cluster.formats.readers import reading
from mpi_cluster.formats.table_source import TableSource
from mpi_cluster.storage.hdf5_source import Hdf5Source
from mpi_cluster.storage.labelled import RowsHome
from mpi_cluster.storage.source import Source

KEY = "output.labelled"
CSV, PARQUET = ".csv", ".parquet"


@dataclass(frozen=True)
class Copy:
    """One labelled file."""

    path: Path
    originals: list[Original]
    written_as: str | None  # CSV or PARQUET, from their records; or None, in their own format

    @property
    def rows(self) -> int:
        return sum(original.rows for original in self.originals)

    def write(self, draft: Path, labels: Labels) -> None:
        first, *others = self.originals
        with reading(first.path):
            if self.written_as is None:
                first.copy(others, draft, labels)
                return
            from mpi_cluster.formats.arrow_tables import common_schema, write_csv, write_parquet

            tables = (_labelled(t, labels) for each in self.originals for t in each.records())
            if self.written_as == CSV:
                write_csv(draft, tables)
                return
            schema = None
            if others:
                heads = (next(each.records()).slice(0, 0) for each in self.originals)
                schema = common_schema([_labelled(head, labels).schema for head in heads])
            write_parquet(draft, tables, schema, first.compression)


class _Empty(Original):
    """A part with no points, which a folder of labelled parts needs all the same."""

    def __init__(self, path: Path) -> None:
        self.path, self.rows = path, 0

    def copy(self, others: Sequence[Any], draft: Path, labels: Labels) -> None:
        shutil.copyfile(self.path, draft)


def _labelled(table: Any, labels: Labels) -> Any:
    from mpi_cluster.formats.arrow_tables import to_arrow

    return table.append_column(labels.name, to_arrow(labels.take(len(table))))


def plan_copies(source: Source, path: str, is_folder: bool, label: str) -> list[Copy]:
    """In row order. Refuses what could not be written."""
    originals = _originals(source)
    if is_folder:
        members = {member.path: member for each in originals for member in each.members()}
        root = os.path.commonpath(list(map(_folder_of, listed(source.resolved.path))))
        copies = [
            _copy(
                Path(path, os.path.relpath(file, root)), [members.get(file) or _Empty(file)], True
            )
            for file in map(Path, source.files)
        ]
    else:
        copies = [_copy(Path(path), originals, False)]
    for original in originals:
        if label in original.names:
            raise UserError(
                f"{original.path} has a column named {label} already, which would be lost. Name "
                f"the new one otherwise, as with output.label_column={label}_2."
            )
    return copies


def _originals(source: Source) -> list[Original]:
    if isinstance(source, TableSource):
        return list(source.tables.values())
    assert isinstance(source, Hdf5Source)
    transpose = source.resolved.transpose
    homes = [RowsHome.of(path, part.bands[0], transpose) for path, part in source.parts.items()]
    return list(map(Hdf5Original, homes))


def _folder_of(path: str) -> str:
    return os.path.normpath(Path.cwd() / (path if Path(path).is_dir() else Path(path).parent))


def _copy(path: Path, originals: list[Original], keeps_name: bool) -> Copy:
    first, *others = originals
    suffix = path.suffix.lower()
    own = keeps_name or first.copies_as(suffix)
    if own and first.record_suffix is None:
        if obstacle := first.copy_obstacle(others):
            cure = "Name a folder, ending in /" if others else "Name a .parquet or .csv file"
            raise UserError(f"{KEY} cannot be {path.name}: {obstacle}. {cure}.")
        return Copy(path, originals, None)
    if not own and suffix not in (CSV, PARQUET):
        choices = dict.fromkeys([first.path.suffix, *first.suffixes, CSV, PARQUET])
        raise UserError(
            f"{KEY} is written in the input's own format, or as CSV or Parquet. End {path.name} in "
            f"one of {', '.join(filter(None, choices))}; or in / for a folder."
        )
    if any(other.names != first.names for other in others):
        raise UserError(
            f"{KEY} cannot be one file: the inputs differ in their columns. Name a folder, ending "
            "in /."
        )
    written_as = first.record_suffix if own else suffix
    for name, count in Counter(filter(None, first.names)).items():
        if count > 1 and written_as == PARQUET:
            raise UserError(f"{first.path} has several columns named {name}. Rename them.")
    return Copy(path, originals, written_as)
