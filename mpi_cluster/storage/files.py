"""Finding and opening input files, with each way that this fails told in the user's terms."""

import os
import re
import resource
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

import h5py

from mpi_cluster.errors import UserError
from mpi_cluster.storage.opening import open_to_read
from mpi_cluster.storage.signatures import foreign_format

FILTER_NAMES = {307: "bzip2", 32001: "blosc", 32004: "lz4", 32008: "bitshuffle", 32015: "zstd"}


def expand(patterns: list[str]) -> list[str]:
    """The files that paths and globs name: a list in its own order, a glob in natural order."""
    files = [file for pattern in patterns for file in _matches(Path(pattern))]
    seen: dict[str, str] = {}
    for file in files:
        real = os.path.realpath(file)
        if real in seen:
            raise UserError(f"input.path names {seen[real]} twice, which would double its points.")
        seen[real] = file
    return files


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts snap.2 before snap.10."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def require_file(path: str | Path) -> None:
    """Refuse anything but a readable, regular file with something in it."""
    try:
        status = Path(path).stat()
        if stat.S_ISDIR(status.st_mode):
            raise UserError(f"The input {path} is a folder. Name the files in it.")
        if not stat.S_ISREG(status.st_mode):
            raise UserError(f"The input {path} is a pipe or a device. Save it as a file first.")
        Path(path).open("rb").close()
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"The input {path} does not exist. Check its path.") from None
    except OSError as error:
        raise UserError(f"The input {path} cannot be read: {error.strerror}.") from None
    if status.st_size == 0:
        raise UserError(f"The input {path} is empty (0 bytes). Copy or write it again.")


def checksum(path: str | Path, by_content: bool, before: int = 0) -> int:
    """Of a file's content, or else of its size and time; continued from the one `before`."""
    status = Path(path).stat()
    stamp = repr((status.st_size, int(status.st_mtime))).encode()
    return zlib.crc32(Path(path).read_bytes() if by_content else stamp, before)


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


def _matches(path: Path) -> list[str]:
    if os.path.lexists(path) or not re.search(r"[*?[]", str(path)):
        return [str(path)]
    # Brackets in the name of a folder that exists are not a pattern.
    folder = next(parent for parent in path.parents if os.path.lexists(parent))
    found = folder.glob(str(path.relative_to(folder)))
    # As in the shell. Hidden files are editors' and copiers' leavings.
    files = [str(file) for file in found if path.name[0] == "." or file.name[0] != "."]
    if not files:
        raise UserError(f"No file matches {path}. Check input.path.")
    return sorted(files, key=lambda file: (natural_order(file), file))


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
