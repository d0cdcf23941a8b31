"""NumPy's .npy: a plain array, whose columns have no names, or a structured one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array, first_rounded
from mpi_cluster.errors import UserError
from mpi_cluster.formats.fields import Field
from mpi_cluster.formats.reader import Added, Batches, Reader, row_ranges
from mpi_cluster.formats.records import extended, with_fields
from mpi_cluster.formats.settings import InputSettings

ARRAY = "the array"


class NpyReader(Reader):
    suffixes = (".npy",)

    def __init__(self, path: Path, settings: InputSettings) -> None:
        super().__init__(path, settings)
        array = _mapped(path)
        self.named, self._dtype = bool(array.dtype.names), array.dtype
        if array.ndim not in ((1,) if self.named else (1, 2)):
            raise UserError(f"The array has shape {array.shape}. Reshape it to (rows, columns).")
        self.rows, self._row_bytes = len(array), array[:1].nbytes
        self._row_shape = array.shape[1:] if self.named or array.ndim == 2 else (1,)
        self.fields = [_field(name, array.dtype[name]) for name in array.dtype.names or ()] or [
            replace(_field(str(place), array.dtype), indices=(place,), array=ARRAY)
            for place in range(self._row_shape[0])
        ]

    def coordinates(self, names: Sequence[int | str] | None) -> list[Field]:
        """Of a plain array they are one field, which is many times quicker to read."""
        fields = self.numbers(names)
        if self.named:
            return fields
        indices, every = tuple(each.indices[0] for each in fields), range(len(self.fields))
        return [replace(fields[0], indices=every if indices == tuple(every) else indices)]

    def read(self, fields: Sequence[Field], start: int = 0, stop: int | None = None) -> Batches:
        def cells(rows: Array, field: Field) -> Array:
            if self.named or isinstance(field.indices, range):
                return rows[field.name] if self.named else rows
            return rows[:, field.indices[0] if field.width == 1 else field.indices]

        for low, high in row_ranges(self.rows if stop is None else stop, self._row_bytes, start):
            rows = self._slice(low, high)
            yield low, [cells(rows, each) for each in fields]

    def copy_obstacle(self, added: list[str], others: Sequence[Any]) -> str | None:
        if any(
            it.names != self.names or (self.named and it._dtype != self._dtype) for it in others
        ):
            return "the inputs differ in their columns"
        parts, more = [self, *others], "f4" if added[1:] else "i1"  # labels alone are whole
        if not self.named and np.result_type(*(it._dtype for it in parts), more).kind == "f":
            whole = [it for it in parts if it._dtype.kind in "iu" and it._dtype.itemsize == 8]
            if any(first_rounded(it._slice(0, it.rows)) for it in whole):
                return "an array that holds the labels too would round its long whole numbers"
        return None

    def copy_with(self, added: Added, draft: Path, others: Sequence[Any]) -> None:
        """A plain array gets last columns, and a type that holds all."""
        parts, more = [self, *others], [added.dtype[name] for name in added.names]
        shape: tuple[int, ...] = (sum(part.rows for part in parts),)
        if self.named:
            dtype = extended(self._dtype, added.dtype)
        else:
            dtype = np.result_type(*(part._dtype for part in parts), *more)
            shape += (len(self.fields) + len(more),)
        np.lib.format.open_memmap(draft, "w+", dtype, shape)
        with draft.open("r+b") as file:  # a full disk would crash a write through the map
            file.seek(-int(np.prod(shape)) * dtype.itemsize, 2)
            for part in parts:
                for low, high in row_ranges(part.rows, part._row_bytes):
                    rows, own = part._slice(low, high), added.take(high - low)
                    if self.named:
                        joined = with_fields(rows, dtype, own)
                    else:
                        joined = np.column_stack([rows, *(own[name] for name in added.names)])
                    file.write(joined.astype(dtype, copy=False).tobytes())

    def _slice(self, start: int, stop: int) -> Array:
        mapped = np.asarray(_mapped(self.path))  # anew, to let pages go
        if len(mapped) != self.rows:
            raise UserError("It has changed since the job began. Run the job again.")
        return mapped.reshape(self.rows, *self._row_shape)[start:stop]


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
    kind, width = dtype.base.newbyteorder("=") if readable else None, int(np.prod(dtype.shape))
    return Field(name, kind, text=dtype.kind in "SU", indices=range(width))
