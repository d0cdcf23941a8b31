"""NumPy's .npy: a plain array becomes /points, and a structured one a dataset per field."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import UserError
from mpi_cluster.formats.base import Batches, Field, Labels, Options, Records, Table, row_ranges
from mpi_cluster.storage.records import extended, with_field


class NpyTable(Table):
    suffixes = (".npy",)

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        array = _mapped(path)
        self.named, self._dtype = bool(array.dtype.names), array.dtype
        if array.ndim not in ((1,) if self.named else (1, 2)):
            raise UserError(f"The array has shape {array.shape}. Reshape it to (rows, columns).")
        self.rows = len(array)
        self._shape = array.shape if self.named or array.ndim == 2 else (len(array), 1)
        self._row_bytes = array[:1].nbytes
        names = array.dtype.names or map(str, range(self._shape[1]))
        self.fields = [_field(name, self._type_of(name)) for name in names]

    def width(self, name: str) -> int:
        return int(np.prod(self._type_of(name).shape))

    def batches(self, names: list[str], start: int = 0, optional: bool = False) -> Batches:
        for low, high in row_ranges(self.rows, self._row_bytes, start):
            rows = self._slice(low, high)
            yield low, {name: rows[name] if self.named else rows[:, int(name)] for name in names}

    def records(self) -> Records:
        from mpi_cluster.formats.arrow_tables import from_arrays

        return (from_arrays(batch) for _, batch in self.batches(self.names))

    def copy(self, others: Sequence[Any], draft: Path, labels: Labels) -> None:
        """A plain array gets a last column, and a type that holds both."""
        if self.named:
            dtype, shape = extended(self._dtype, labels.name, labels.dtype), self._shape
        else:
            kept = np.float64 if self._dtype == np.uint64 else self._dtype
            dtype, shape = np.result_type(kept, labels.dtype), (self.rows, self._shape[1] + 1)
        np.lib.format.open_memmap(draft, "w+", dtype, shape)
        with draft.open("r+b") as file:  # a full disk would crash a write through the map
            file.seek(-int(np.prod(shape)) * dtype.itemsize, 2)
            for low, high in row_ranges(self.rows, self._row_bytes):
                rows, own = self._slice(low, high), labels.take(high - low)
                joined = with_field(rows, dtype, own) if self.named else np.c_[rows, own]
                file.write(joined.astype(dtype, copy=False).tobytes())

    def _type_of(self, name: str) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self._dtype[name] if self.named else self._dtype
        return dtype

    def _slice(self, start: int, stop: int) -> Array:
        return _mapped(self.path).reshape(self._shape)[start:stop]  # anew, to let pages go


def _mapped(path: Path) -> Array:
    try:
        array: Array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise UserError(
            f"The array is truncated or holds Python objects ({error}). Save it again, as numbers."
        ) from None
    return array


def _field(name: str, dtype: np.dtype[Any]) -> Field:
    readable = dtype.base.kind in "biufM" and dtype.ndim <= 1 and dtype.itemsize > 0
    return Field(name, dtype.base.newbyteorder("=") if readable else None, text=dtype.kind in "SU")
