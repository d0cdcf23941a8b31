"""`output.labelled`: which files it is, and writing each from the inputs and their labels."""

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mpi_cluster.base.parameters import listed
from mpi_cluster.errors import UserError
from mpi_cluster.formats.files import naming
from mpi_cluster.formats.reader import Added, Reader, Tables
from mpi_cluster.tables.source import Source
from mpi_cluster.tables.time_units import TimeUnit

KEY = "output.labelled"
CSV, PARQUET = ".csv", ".parquet"


@dataclass(frozen=True)
class LabelledCopy:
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
            parts = [partial(_dated_tables, each) for each in self.originals]
            if self.written_as is None:
                first.copy_with(added, draft, others)
            elif self.written_as == CSV:
                from mpi_cluster.formats.table_files import write_csv

                write_csv(draft, (added.beside(it) for records in parts for it in records()))
            else:
                from mpi_cluster.formats.parquet.labelled import write_labelled

                write_labelled(draft, parts, added)


class _Empty(Reader):
    """A part with no points, which a folder of labelled parts needs all the same."""

    def __init__(self, path: Path) -> None:
        self.path, self.rows = path, 0

    def copy_with(self, added: Added, draft: Path, others: Sequence[Any]) -> None:
        shutil.copyfile(self.path, draft)


def _dated_tables(reader: Reader) -> Tables:
    """CF times become dates, since neither CSV nor Parquet would keep their unit."""
    from mpi_cluster.formats.arrow_columns import exact_numbers
    from mpi_cluster.formats.arrow_tables import to_arrow

    units = {it: TimeUnit.of(it.unit) for it in reader.fields if it.numeric and it.width == 1}
    dated = {field.name: unit for field, unit in units.items() if unit}
    for table in reader.tables():
        for name, unit in dated.items():
            counts = exact_numbers(table[name].combine_chunks())
            dates = unit.dates(np.asarray(counts))
            dates[np.ma.getmaskarray(counts)] = np.datetime64("NaT")
            if counts.dtype.kind != "f" and unit.counts_seconds:  # no fraction for a CSV to spell
                dates = dates.astype("M8[s]")
            table = table.set_column(table.schema.get_field_index(name), name, to_arrow(dates))
        yield table


def plan_copies(
    source: Source, path: str, is_folder: bool, added: list[str], may_replace: bool = False
) -> list[LabelledCopy]:
    """The files to write, in row order.

    Refuses any that could not gain the `added` columns. `may_replace` allows replacing the first of
    those, the labels. An input that has the labels is an earlier copy, so its other added columns
    may be replaced too.
    """
    originals = list(source.readers.values())
    for original in originals:
        held = list(filter(original.has_column, added))
        if held and not (may_replace and held[0] == added[0]):
            raise UserError(_clash(original, held[0], held[0] == added[0]))
    if not is_folder:
        return [_copy(Path(path), originals, added, False)]
    inside = {file.path: file for each in originals for file in each.files()}
    for name in {name for each in originals for name in added if each.has_column(name)}:
        if not any(file.has_column(name) for file in inside.values()):
            raise UserError(
                f"{KEY} cannot be a folder: {name} is in the names of the input's folders, so it "
                "cannot be replaced. Name a .parquet file, or another output.label_column."
            )
    root = os.path.commonpath(list(map(_folder_of, listed(source.resolved.path))))
    return [
        _copy(Path(path, os.path.relpath(it, root)), [inside.get(it) or _Empty(it)], added, True)
        for it in map(Path, source.files)
    ]


def _clash(original: Reader, name: str, is_label: bool) -> str:
    cure = (
        f"Name the new one otherwise, as with output.label_column={name}_2; or, to replace it in "
        f"the copy, give output.label_column={name} and --overwrite."
    )
    cure = cure if is_label else "Rename it, or leave it out of output.columns."
    return f"{original.path} has a column named {name} already, which would be lost. {cure}"


def _folder_of(path: str) -> str:
    return os.path.normpath(Path.cwd() / (path if Path(path).is_dir() else Path(path).parent))


def _copy(path: Path, originals: list[Reader], added: list[str], keeps_name: bool) -> LabelledCopy:
    first, *others = originals
    suffix = path.suffix.lower()
    if keeps_name or first.copies_as(suffix):
        if obstacle := first.copy_obstacle(added, others):
            plain = " or ".join(it for it in (PARQUET, CSV) if not first.copies_as(it))
            alone = others and not first.copy_obstacle(added, [])
            cure = "Name a folder, ending in /" if alone else f"Name a {plain} file"
            raise UserError(f"{KEY} cannot be {path.name}: {obstacle}. {cure}.")
        return LabelledCopy(path, originals, None)
    if suffix not in (CSV, PARQUET):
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
    for name, count in Counter(filter(None, first.names)).items():
        if count > 1 and suffix == PARQUET:
            raise UserError(f"{first.path} has several columns named {name}. Rename them.")
    return LabelledCopy(path, originals, suffix)
