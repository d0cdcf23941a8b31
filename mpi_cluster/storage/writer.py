"""Writing a result file from any number of ranks, with an HDF5 library that knows nothing of MPI.

Rank 0 has HDF5 lay the file out in memory, leaving a gap for each long array. Ranks fill the gaps
with plain writes, and rank 0 adds HDF5's own bytes last. So HDF5 never meets a full disk, from
which it does not recover, and every write is checked.
"""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.storage.contents import DATE_UNIT


class FileSkeleton:
    """All of an HDF5 file but its long arrays."""

    def __init__(self) -> None:
        self._image = _SparseFile()
        self._file = h5py.File(self._image, "w")

    def __enter__(self) -> "FileSkeleton":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def reserve(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> int:
        """Make room for an array in C order, and return its offset in the file."""
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        text = h5py.string_dtype("utf-8", dtype.itemsize)
        stored = {"M": np.int64, "S": text}.get(dtype.kind, dtype)
        dataset = self._file.create_dataset(name, shape, stored, dcpl=properties, fill_time="never")
        if dtype.kind == "M":
            dataset.attrs[DATE_UNIT] = np.datetime_data(dtype)[0]
        return dataset.id.get_offset() or 0  # an empty one has none

    def add(self, group: str, datasets: Mapping[str, Array | list[str]]) -> None:
        """Store arrays, and lists of text."""
        for name, values in datasets.items():
            if isinstance(values, list):
                values = np.array([storable(text) for text in values], h5py.string_dtype())
            self._file.require_group(group).create_dataset(name, data=values)

    def annotate(self, name: str, attributes: Mapping[str, Any]) -> None:
        """Set attributes of a dataset, or of a group, which is made if it is missing."""
        owner = self._file[name] if name in self._file else self._file.create_group(name)
        owner.attrs.update(attributes)

    def extend(self, path: Path) -> None:
        """Give the file its length so far. NFS loses writes that share a page past a file's end."""
        self._file.flush()
        path.touch()  # an empty draft that waited for days may have been removed as abandoned
        os.truncate(path, self._image.size)

    def save(self, path: Path) -> None:
        self._file.close()
        write_at(path, self._image.writes)
        os.truncate(path, self._image.size)


def write_at(path: Path, pieces: Iterable[tuple[int, Array | bytes]]) -> None:
    """Write each piece at its offset in an existing file, and wait for the disk to have it."""
    with os.fdopen(os.open(path, os.O_WRONLY), "wb") as file:
        for offset, piece in pieces:
            file.seek(offset)
            file.write(piece if isinstance(piece, bytes) else piece.reshape(-1).view(np.uint8).data)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Make a failure to write name `path`, rather than the hidden draft or no file at all."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), path) from error


def storable(text: str) -> str:
    """File names need not be valid UTF-8, but HDF5's text must be."""
    return text.encode(errors="backslashreplace").decode()


class _SparseFile(io.RawIOBase):
    """A file in memory that holds only what was written to it."""

    def __init__(self) -> None:
        self.writes: list[tuple[int, bytes]] = []  # later ones win
        self.size = 0
        self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def truncate(self, size: int | None = None) -> int:
        self.size = self._position if size is None else size
        return self.size

    def write(self, buffer: Any) -> int:
        content = bytes(buffer)
        self.writes.append((self._position, content))
        self._position += len(content)
        self.size = max(self.size, self._position)
        return len(content)

    def readinto(self, buffer: Any) -> int:
        view, start = memoryview(buffer).cast("B"), self._position
        view[:] = bytes(len(view))
        for offset, content in self.writes:
            low, high = max(start, offset), min(start + len(view), offset + len(content))
            if low < high:
                view[low - start : high - start] = content[low - offset : high - offset]
        self._position += len(view)
        return len(view)
