"""Which reader a file needs. Each is loaded only then, with its library."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from mpi_cluster.errors import UserError
from mpi_cluster.storage.files import is_hdf5, require_file
from mpi_cluster.storage.signatures import HDF5_SUFFIXES, first_bytes, foreign_format

if TYPE_CHECKING:
    from mpi_cluster.formats.base import Options, Table

HDF5 = "hdf5"
# By format: the module and the class. The only HDF5 that is read as a table is a pandas store.
READERS = {
    "parquet": ("parquet", "ParquetTable"),
    "npy": ("npy", "NpyTable"),
    "las": ("las", "LasTable"),
    "text": ("text", "TextTable"),
    HDF5: ("pandas_store", "PandasTable"),
}
# By a file's first bytes, since names lie. Anything else is taken for a text table.
SIGNATURES = {b"PAR1": "parquet", b"\x93NUMPY": "npy", b"LASF": "las"}


def format_of(path: Path) -> str:
    if path.is_dir():
        return "parquet"
    require_file(path)
    if is_hdf5(path):
        return HDF5
    if foreign := foreign_format(path):
        raise UserError(f"{path}: This is {foreign}.")
    start = first_bytes(path)
    damaged = HDF5 if path.suffix.lower() in HDF5_SUFFIXES else "text"
    return next((name for mark, name in SIGNATURES.items() if start.startswith(mark)), damaged)


def open_table(path: Path, options: "Options") -> "Table":
    module, reader = READERS[format_of(path)]
    with reading(path):
        table: Table = getattr(import_module(f"{__package__}.{module}"), reader)(path, options)
    return table


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Make the block's refusals name the file."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"Reading {path} needs {error.name}. Install the convert extra: in mpi-cluster's "
            'folder, run `pip install ".[convert]"`.'
        ) from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
