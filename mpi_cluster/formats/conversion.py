"""Converting a table of any format to plain HDF5, with a summary for the user."""

from collections import Counter
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import TypeAlias

import numpy as np

from mpi_cluster.base.arrays import Array, first_rounded
from mpi_cluster.base.parameters import listed
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.formats.fields import Field, UnfitColumn
from mpi_cluster.formats.files import naming
from mpi_cluster.formats.hdf5.candidates import config_lines
from mpi_cluster.formats.reader import Findings, Reader
from mpi_cluster.formats.registry import HDF5, format_of, reader_of
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.formats.signatures import check_hdf5_name
from mpi_cluster.points.coordinate_names import likely_coordinates
from mpi_cluster.storage.atomic import creating
from mpi_cluster.storage.columns import write_columns
from mpi_cluster.storage.places import check_not_input

Batch: TypeAlias = dict[str, Array]


def convert(settings: InputSettings, target: Path, overwrite: bool) -> str:
    """Write `target`, whole or not at all, and return a summary."""
    source = str(settings.path)
    check_not_input(target, [source])
    check_hdf5_name(target, "The new file")
    if (found := format_of([source], settings)) == HDF5:
        raise UserError(f"{source} is plain HDF5 already. Give it to the job as input.path.")
    with naming(source):
        reader = reader_of(found)(Path(source), settings)
        fields, notes = reader.numbers(settings.columns), reader.findings.notes
    others = [each.name for each in reader.fields if each.name and not each.numeric]
    if others and settings.columns is None:
        notes.append(f"Left out, since they do not hold numbers: {listing(others)}.")
    units = {_dataset_name(each.name): each.unit for each in fields if each.unit}
    with creating(target, overwrite, "Choose another name, or pass --overwrite.") as draft:
        while True:  # a column may prove unfit only as it is read; then start again without it
            try:
                written = _Written()
                write_columns(draft, map(written.count, _batches(reader, fields)), units)
                break
            except UnfitColumn as unfit:
                if settings.columns or not reader.named or len(fields) == 1:
                    raise
                notes.append(f"Left out, since {unfit.fault}.")
                fields = [each for each in fields if each.name != unfit.name]
    return "\n".join([*notes, *written.summary(target, reader.findings)])


def _batches(reader: Reader, fields: list[Field]) -> Iterator[Batch]:
    """The datasets' rows, without those that are withheld, and with NaN for missing values."""
    flags = [reader.field(name) for name in listed(reader.findings.withheld)]
    needed, withheld = list(dict.fromkeys([*fields, *flags])), 0
    long, floats = set(), set()  # the datasets that have had long whole numbers, and floats
    with naming(reader.path):
        for _, cells, masks in reader.read_with_masks(needed):
            flagged = cells[needed.index(flags[0])] != 0 if flags else np.False_
            kept, batch = ~flagged if flagged.any() else slice(None), {}
            withheld += int(np.count_nonzero(flagged))
            for field, stored, mask in zip(fields, cells, masks, strict=False):
                dataset = field.name if reader.named else "points"
                values, absent = np.asarray(stored)[kept], np.ma.getmaskarray(stored)[kept]
                if mask is not None:
                    absent = (absent.T | mask[kept]).T
                if first_rounded(values):
                    long.add(dataset)
                batch[field.name] = np.where(absent, np.nan, values) if absent.any() else values
                if batch[field.name].dtype.kind == "f":  # so the whole dataset will be
                    floats.add(dataset)
                if dataset in long and dataset in floats:
                    fault = "has long whole numbers, which beside gaps or fractions would round"
                    raise UnfitColumn(dataset, f"column {dataset} {fault}")
            yield batch if reader.named else {"points": np.column_stack(list(batch.values()))}
    if withheld:
        reader.findings.notes.append(
            f"Points left out, since they are flagged as withheld: {withheld:,}. Labels follow the "
            "other points."
        )


class _Written:
    """What has gone into the new file."""

    def __init__(self) -> None:
        self.rows = 0
        self.widths: dict[str, int] = {}
        self.gaps: Counter[str] = Counter()

    def count(self, batch: Batch) -> Batch:
        """Count a batch, and give its columns names that HDF5 can take."""
        named = {_dataset_name(name): values for name, values in batch.items()}
        if len(named) < len(batch):
            raise UserError("Two columns differ only by / and _ in their names. Rename one.")
        self.rows += len(next(iter(named.values())))
        self.widths = {name: prod(values.shape[1:]) for name, values in named.items()}
        for name, values in named.items():
            self.gaps[name] += values.size - int(np.count_nonzero(np.isfinite(values)))
        return named

    def summary(self, target: Path, findings: Findings) -> list[str]:
        lines = []
        if gaps := [f"{self.gaps[name]:,} in {name}" for name in self.widths if self.gaps[name]]:
            lines.append(
                f"Values that are missing (written as NaN) or infinite: {listing(gaps)}. "
                "A job refuses them in the columns that it uses, without input.missing: skip."
            )
        lines.append(f"Wrote {self.rows:,} rows of {listing(list(self.widths))} to {target}.")
        return [
            *lines,
            "To read them, put lines like these under `input:`",
            *self._config(findings),
        ]

    def _config(self, findings: Findings) -> list[str]:
        stated = list(map(_dataset_name, findings.coordinates))
        if len(self.widths) == 1 and self.widths.get("points", 0) > len(stated) > 0:
            return config_lines("points", list(map(int, stated)))
        likely = [name for name in stated if name in self.widths]
        if len(likely) < 2:
            likely = likely_coordinates(self.widths, list(map(_dataset_name, findings.indices)))
        if len(likely) == 1 and self.widths[likely[0]] > 1:
            return config_lines(likely[0])
        return config_lines("/", likely)


def _dataset_name(column: str) -> str:
    name = column.replace("/", "_").replace("\0", "_")
    return name if name.strip(".") else f"{name}_"
