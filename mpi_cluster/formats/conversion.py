"""One conversion: the new file, and what to tell the user."""

from collections import Counter
from collections.abc import Iterator
from math import prod
from pathlib import Path

import numpy as np

from mpi_cluster.base.arrays import Array, first_rounded
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.formats.base import Batch, Findings, Options, Table, as_points
from mpi_cluster.formats.readers import open_table, reading
from mpi_cluster.storage.atomic import check_not_input, creating
from mpi_cluster.storage.candidates import config_lines
from mpi_cluster.storage.columns import write_columns
from mpi_cluster.storage.coordinate_names import likely_coordinates
from mpi_cluster.storage.signatures import check_hdf5_name


def convert(source: Path, target: Path, overwrite: bool, options: Options) -> str:
    """Write `target`, whole or not at all, and return a summary."""
    check_not_input(target, [source])
    check_hdf5_name(target, "The new file")
    table, written = open_table(source, options), _Written()
    with creating(target, overwrite, "Choose another name, or pass --overwrite.") as draft:
        write_columns(draft, map(written.count, _numbers(table, options)))
    return "\n".join([*table.findings.notes, *written.summary(target, table.findings)])


def _numbers(table: Table, options: Options) -> Iterator[Batch]:
    """The chosen columns, without the rows that are withheld."""
    notes, withheld, exactness = table.findings.notes, 0, _Exactness(together=not table.named)
    with reading(table.path):
        names = [each.name for each in table.choose(options.columns)]
        others = [each.name for each in table.fields if each.name and not each.numeric]
        if others and options.columns is None:
            notes.append(f"Left out, since they do not hold numbers: {listing(others)}.")
        needed = list(dict.fromkeys([*names, *filter(None, [table.withheld])]))
        for _, batch in table.batches(needed, optional=options.columns is None):
            if table.withheld and batch[table.withheld].any():
                kept = batch[table.withheld] == 0
                withheld += len(kept) - int(np.count_nonzero(kept))
                batch = {name: values[kept] for name, values in batch.items()}
            batch = {name: exactness.plain(name, batch[name]) for name in names if name in batch}
            for name in list(filter(exactness.is_lost, batch)):
                fault = f"{name} has long whole numbers, which beside gaps or fractions would round"
                if options.columns or not table.named or len(batch) == 1:
                    raise UserError(f"Column {fault}. Pick the others with --columns.")
                notes.append(f"Left out, since {fault}.")
                del batch[name]
                names.remove(name)
            yield batch if table.named else as_points(batch)
    if withheld:
        notes.append(
            f"Points left out, since they are flagged as withheld: {withheld:,}. Labels follow the "
            "other points."
        )


class _Exactness:
    """A gap or a fraction, in any batch, makes a whole dataset float64."""

    def __init__(self, together: bool) -> None:
        self._together = together  # whether all columns go into one dataset
        self._long: set[str] = set()  # columns with whole numbers that float64 would round
        self._floats: set[str] = set()

    def plain(self, name: str, values: Array) -> Array:
        """With NaN in place of a mask."""
        stored = np.asarray(values)
        if first_rounded(stored):
            self._long.add(name)
        if np.ma.is_masked(values):
            stored = np.where(np.ma.getmask(values), np.nan, stored)
        if stored.dtype.kind == "f":
            self._floats.add(name)
        return stored

    def is_lost(self, name: str) -> bool:
        return name in self._long and bool(self._floats if self._together else name in self._floats)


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
        said = list(map(_dataset_name, findings.coordinates))
        if len(self.widths) == 1 and self.widths.get("points", 0) > len(said) > 0:
            return config_lines("points", list(map(int, said)))
        likely = [name for name in said if name in self.widths]
        if len(likely) < 2:
            likely = likely_coordinates(self.widths, list(map(_dataset_name, findings.indices)))
        if len(likely) == 1 and self.widths[likely[0]] > 1:
            return config_lines(likely[0])
        return config_lines("/", likely)


def _dataset_name(column: str) -> str:
    name = column.replace("/", "_").replace("\0", "_")
    return name if name.strip(".") else f"{name}_"
