"""One conversion: the reader that a file needs, the new file, and what to tell the user."""

from collections import Counter
from importlib import import_module
from pathlib import Path

import numpy as np

from mpi_cluster.errors import UserError
from mpi_cluster.formats.base import Batch, Batches, Options
from mpi_cluster.storage.atomic import check_not_input, creating
from mpi_cluster.storage.candidates import Candidate, listing
from mpi_cluster.storage.columns import write_columns
from mpi_cluster.storage.files import is_hdf5, require_file

# By a file's first bytes, since names lie. Anything else is taken for a text table.
READERS = {b"PAR1": "parquet", b"\x93NUMPY": "npy", b"LASF": "las"}
REFUSED = {
    b"PK\x03\x04": "a workbook or a zip archive. Save the sheet as CSV, or unpack the archive",
    b"\xd0\xcf\x11\xe0": "a workbook. Save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it with gunzip",
    b"MATLAB 5.0": "an older MATLAB file. Save it with `save -v7.3`, which needs no conversion",
}


def convert(source: Path, target: Path, overwrite: bool, options: Options) -> str:
    """Write `target`, whole or not at all, and return a summary."""
    require_file(source)
    check_not_input(target, [source])
    notes: list[str] = []
    written = _Written()
    with creating(target, overwrite, "Choose another name, or pass --overwrite.") as draft:
        write_columns(draft, map(written.count, _read(source, options, notes)))
    return "\n".join([*notes, *written.summary(target)])


def _read(source: Path, options: Options, notes: list[str]) -> Batches:
    try:
        reader = import_module(f"mpi_cluster.formats.{_format_of(source)}")
        yield from reader.read(source, options, notes)
    except ModuleNotFoundError as error:
        raise UserError(
            f"Reading {source} needs {error.name}. Install the convert extra: in mpi-cluster's "
            'folder, run `pip install ".[convert]"`.'
        ) from None
    except UserError as error:
        raise UserError(f"{source}: {error}") from None


def _format_of(source: Path) -> str:
    with source.open("rb") as file:
        start = file.read(16)
    for signature, advice in REFUSED.items():
        if start.startswith(signature):
            raise UserError(f"This is {advice}.")
    for signature, name in READERS.items():
        if start.startswith(signature):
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
        for name, values in named.items():
            self.widths[name] = values.shape[1] if values.ndim == 2 else 1
            self.gaps[name] += values.size - int(np.count_nonzero(np.isfinite(values)))
        return named

    def summary(self, target: Path) -> list[str]:
        lines = []
        if gaps := [f"{count:,} in {name}" for name, count in self.gaps.items() if count]:
            lines.append(
                f"Values that are missing (written as NaN) or infinite: {listing(gaps)}. "
                "A job refuses them in the columns that it uses."
            )
        widest = max(self.widths, key=self.widths.__getitem__)
        if self.widths[widest] > 1:
            likely = Candidate(f"/{widest}", self.rows, self.widths[widest])
        else:
            likely = Candidate("/", self.rows, len(self.widths), tuple(self.widths))
        lines.append(f"Wrote {self.rows:,} rows of {listing(list(self.widths))} to {target}.")
        return [*lines, "To read them, put lines like these under `input:`", *likely.config_lines()]


def _dataset_name(column: str) -> str:
    name = column.replace("/", "_").replace("\0", "_")
    return name if name.strip(".") else f"{name}_"
