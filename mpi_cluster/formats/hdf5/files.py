"""Opening an HDF5 input, with a plain message for each way in which that fails."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

import h5py

from mpi_cluster.errors import UserError
from mpi_cluster.formats.files import require_file
from mpi_cluster.formats.signatures import foreign_format
from mpi_cluster.storage.opening import open_to_read

FILTER_NAMES = {307: "bzip2", 32001: "blosc", 32004: "lz4", 32008: "bitshuffle", 32015: "zstd"}


def is_hdf5(path: str | Path) -> bool:
    return bool(h5py.is_hdf5(path))


@contextmanager
def opened(path: str | Path) -> Iterator[h5py.File]:
    """An input, open for reading. Damage that the block runs into becomes a `UserError`."""
    require_file(path)
    raise_open_file_limit()
    try:
        with open_to_read(path) as file:
            yield file
    except (OSError, RuntimeError, KeyError) as error:  # what h5py raises for a broken file
        raise UserError(_diagnosis(path, error)) from None


def require_filters(dataset: h5py.Dataset) -> None:
    """Refuse a dataset that HDF5 would fail to decode."""
    where = f"{dataset.name} in {dataset.file.filename}"
    properties = dataset.id.get_create_plist()
    for place in range(properties.get_nfilters()):
        code, _, _, stored_name = properties.get_filter(place)
        if not _filter_available(code):
            name = FILTER_NAMES.get(code) or stored_name.decode(errors="replace") or "unnamed"
            raise UserError(
                f"{where} is compressed with the {name} filter (number {code}), which is not "
                "installed. Run `pip install hdf5plugin`, or set HDF5_PLUGIN_PATH to its folder."
            )


def prepare_to_read(dataset: h5py.Dataset) -> None:
    """What each process must do for itself, after the survey."""
    require_filters(dataset)
    if dataset.is_virtual:
        _load_filters()  # for its sources


def raise_open_file_limit() -> int:
    """Returns the new limit. A view keeps all its sources open."""
    with suppress(ValueError):
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _diagnosis(path: str | Path, error: Exception) -> str:
    if foreign := foreign_format(Path(path)):
        return f"The input {path} is not an HDF5 file. It is {foreign}."
    if "signature not found" in str(error):
        return f"The input {path} is not an HDF5 file. MATLAB writes HDF5 with `save -v7.3`."
    if "truncated file" in str(error):
        return f"The input {path} is truncated: its end is missing. Copy or write it again."
    return f"The input {path} is damaged or still being written ({error}). Copy or write it again."


def _filter_available(code: int) -> bool:
    if not h5py.h5z.filter_avail(code):
        _load_filters()
    return bool(h5py.h5z.filter_avail(code))


def _load_filters() -> None:
    with suppress(ImportError):
        import_module("hdf5plugin")  # registers its filters
