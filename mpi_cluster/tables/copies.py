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
from mpi_cluster.formats.files import naming
from mpi_cluster.formats.reader import Added, Reader
from mpi_cluster.tables.source import Source

KEY = "output.labelled"
CSV, PARQUET = ".csv", ".parquet"


@dataclass(frozen=True)
class Copy:
    """One labelled file."""

    path: Path
    originals: list[Reader]
    written_as: str | None  # CSV or PARQUET, from their records; or None, in their own format

    @property
    def rows(self) -> int:
        return sum(original.rows for original in self.originals)

    def write(self, draft: Path, added: Added) -> None:
        first, *others = self.originals
        with naming(first.path):
            if self.written_as is None:
                first.copy_with(added, draft, others)
                return
            from mpi_cluster.formats.arrow_tables import common_schema, write_csv, write_parquet

            tables = (_labelled(t, added) for each in self.originals for t in each.records())
            if self.written_as == CSV:
                write_csv(draft, tables)
                return
            schema = None
            if others:
                heads = (next(each.records()).slice(0, 0) for each in self.originals)
                schema = common_schema([_labelled(head, added).schema for head in heads])
            write_parquet(draft, tables, schema, first.compression)


class _Empty(Reader):
    """A part with no points, which a folder of labelled parts needs all the same."""

    def __init__(self, path: Path) -> None:
        self.path, self.rows = path, 0

    def copy_with(self, added: Added, draft: Path, others: Sequence[Any]) -> None:
        shutil.copyfile(self.path, draft)


def _labelled(table: Any, added: Added) -> Any:
    from mpi_cluster.formats.arrow_tables import to_arrow

    records = added.take(len(table))
    for name in added.names:
        table = table.append_column(name, to_arrow(records[name]))
    return table


def plan_copies(source: Source, path: str, is_folder: bool, added: list[str]) -> list[Copy]:
    """In row order. Refuses what could not be written with the `added` columns."""
    originals = list(source.readers.values())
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
        for label in filter(original.has_column, added):
            raise UserError(
                f"{original.path} has a column named {label} already, which would be lost. Name "
                f"the new one otherwise, as with output.label_column={label}_2."
            )
    return copies


def _folder_of(path: str) -> str:
    return os.path.normpath(Path.cwd() / (path if Path(path).is_dir() else Path(path).parent))


def _copy(path: Path, originals: list[Reader], keeps_name: bool) -> Copy:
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
