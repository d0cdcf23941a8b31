"""NumPy's .npy: a plain array, whose columns have no names, or a structured one."""

import io
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np

from mpi_cluster.base.arrays import Array, first_rounded
from mpi_cluster.errors import CHANGED, UserError
from mpi_cluster.formats.fields import Field
from mpi_cluster.formats.reader import Added, Batches, Reader, row_ranges
from mpi_cluster.formats.records import extended, with_fields
from mpi_cluster.formats.settings import InputSettings

ARRAY = "the array"
HEADER_BYTES = 1 << 20  # NumPy's own limit refuses a structured array of some hundred fields
HEADER_READERS = {
    (1, 0): np.lib.format.read_array_header_1_0,
    (2, 0): np.lib.format.read_array_header_2_0,
}


class NpyReader(Reader):
    suffixes = (".npy",)

    def __init__(self, path: Path, settings: InputSettings) -> None:
        super().__init__(path, settings)
        self._header = array = _Header.of(path)
        self.named, self._dtype = bool(array.dtype.names), array.dtype
        if len(array.shape) not in ((1,) if self.named else (1, 2)):
            raise UserError(f"The array has shape {array.shape}. Reshape it to (rows, columns).")
        self._row_shape = () if self.named else array.shape[1:] or (1,)
        self.rows = array.shape[0]
        self._row_bytes = math.prod(self._row_shape) * array.dtype.itemsize
        self.fields = [Field.of(name, array.dtype[name]) for name in array.dtype.names or ()] or [
            replace(Field.of(str(place), array.dtype), indices=(place,), array=ARRAY)
            for place in range(self._row_shape[0])
        ]

    def coordinates(self, names: Sequence[int | str] | None) -> list[Field]:
        """A plain array's coordinates are one field, which is many times quicker to read."""
        fields = self.numbers(names)
        if self.named:
            return fields
        indices, every = tuple(each.indices[0] for each in fields), range(len(self.fields))
        return [replace(fields[0], indices=every if indices == tuple(every) else indices)]

    def read(self, fields: Sequence[Field], start: int = 0, stop: int | None = None) -> Batches:
        def cells(rows: Array, field: Field) -> Array:
            if self.named or isinstance(field.indices, range):
                values = rows[field.name] if self.named else rows
                return values.reshape(len(rows), field.width) if values.ndim > 2 else values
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
            spans = ((it, span) for it in whole for span in row_ranges(it.rows, it._row_bytes))
            if any(first_rounded(it._slice(*span)) for it, span in spans):
                return "an array that holds the labels too would round its long whole numbers"
        return None

    def copy_with(self, added: Added, draft: Path, others: Sequence[Any]) -> None:
        """A plain array gets last columns, and a type that holds all."""
        parts, more = [self, *others], [added.dtype[name] for name in added.names]
        row_shape = () if self.named else (len(self.fields) + len(more),)
        if self.named:
            dtype = extended(self._dtype, added.dtype)
        else:
            dtype = np.result_type(*(part._dtype for part in parts), *more)
        with draft.open("wb") as file:
            file.write(_header_bytes(dtype, sum(part.rows for part in parts), row_shape))
            for part in parts:
                for low, high in row_ranges(part.rows, part._row_bytes):
                    rows, own = part._slice(low, high), added.take(high - low)
                    if self.named:
                        joined = with_fields(rows, dtype, own)
                    else:
                        joined = np.column_stack([rows, *(own[name] for name in added.names)])
                    file.write(joined.astype(dtype, copy=False).tobytes())

    def _slice(self, start: int, stop: int) -> Array:
        """Only these rows are mapped, since the whole file may pass `ulimit -v`."""
        header, count = self._header, stop - start
        if _Header.of(self.path) != header:
            raise UserError(CHANGED)

        def mapped(first: int, *shape: int) -> Array:
            offset = header.offset + first * self._dtype.itemsize
            return np.asarray(np.memmap(self.path, self._dtype, "r", offset, shape))

        if not count * self._row_bytes:
            return np.empty((count, *self._row_shape), self._dtype)
        width = math.prod(self._row_shape)
        if header.by_columns and width > 1:
            return np.array([mapped(it * self.rows + start, count) for it in range(width)]).T
        return mapped(start * width, count, *self._row_shape)


class _Header(NamedTuple):
    shape: tuple[int, ...]
    by_columns: bool
    dtype: np.dtype[Any]
    offset: int  # of the values

    @classmethod
    def of(cls, path: Path) -> "_Header":
        try:
            with path.open("rb") as file:
                if read := HEADER_READERS.get(np.lib.format.read_magic(file)):
                    header = cls(*read(file, max_header_size=HEADER_BYTES), file.tell())
                else:  # NumPy reads the later ones only as it opens the array
                    whole = np.load(path, "r", allow_pickle=False, max_header_size=HEADER_BYTES)
                    header = cls(whole.shape, np.isfortran(whole), whole.dtype, whole.offset)
            end = header.offset + math.prod(header.shape) * header.dtype.itemsize
            if header.dtype.hasobject or end > path.stat().st_size:
                raise ValueError(f"shape {header.shape}, type {header.dtype}")
        except (ValueError, EOFError, SyntaxError, TokenError) as error:
            raise UserError(
                f"The array is truncated, damaged or holds Python objects ({error}). Save it "
                "again, as numbers."
            ) from None
        return header


def _header_bytes(dtype: np.dtype[Any], rows: int, row_shape: tuple[int, ...]) -> bytes:
    """NumPy pads the header of an empty array so that its first axis can grow in place."""
    np.save(empty := io.BytesIO(), np.empty((0, *row_shape), dtype))
    before, _, after = empty.getvalue().rpartition(b"(0,")
    return (before + b"(%d," % rows + after)[: empty.tell() - 1] + b"\n"
