"""One conversion: the reader that a file needs, the new file, and what to tell the user."""

from collections import Counter
from importlib import import_module
from math import prod
from pathlib import Path

import numpy as np

from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.formats.base import Batch, Batches, Findings, Options
from mpi_cluster.storage.atomic import check_not_input, creating
from mpi_cluster.storage.candidates import config_lines
from mpi_cluster.storage.columns import write_columns
from mpi_cluster.storage.coordinate_names import likely_coordinates
from mpi_cluster.storage.files import is_hdf5, require_file
from mpi_cluster.storage.signatures import check_hdf5_name, first_bytes, foreign_format

# By a file's first bytes, since names lie. Anything else is taken for a text table.
READERS = {b"PAR1": "parquet", b"\x93NUMPY": "npy", b"LASF": "las"}


def convert(source: Path, target: Path, overwrite: bool, options: Options) -> str:
    """Write `target`, whole or not at all, and return a summary."""
    if not source.is_dir():
        require_file(source)
    check_not_input(target, [source])
    check_hdf5_name(target, "The new file")
    findings, written = Findings(), _Written()
    with creating(target, overwrite, "Choose another name, or pass --overwrite.") as draft:
        write_columns(draft, map(written.count, _read(source, options, findings)))
    return "\n".join([*findings.notes, *written.summary(target, findings)])


def _read(source: Path, options: Options, findings: Findings) -> Batches:
    try:
        reader = import_module(f"mpi_cluster.formats.{_format_of(source)}")
        yield from reader.read(source, options, findings)
    except ModuleNotFoundError as error:
        raise UserError(
            f"Reading {source} needs {error.name}. Install the convert extra: in mpi-cluster's "
            'folder, run `pip install ".[convert]"`.'
        ) from None
    except UserError as error:
        raise UserError(f"{source}: {error}") from None


def _format_of(source: Path) -> str:
    if source.is_dir():
        return "parquet"
    if foreign := foreign_format(source):
        raise UserError(f"This is {foreign}.")
    for signature, name in READERS.items():
        if first_bytes(source).startswith(signature):
            return name
    return "pandas_store" if is_hdf5(source) else "text"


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
                "A job refuses them in the columns that it uses."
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
