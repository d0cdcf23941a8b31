"""Bands: runs of columns that lie in one dataset, and how they are copied into an array.

Every layout comes down to a list of bands. A dataset is read in tiles of whole chunks, so that
memory is bounded, no chunk is decompressed twice, and chunks of unwanted columns are never read.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

import h5py
import numpy as np

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.errors import UserError
from mpi_cluster.storage.files import require_readable

TILE_BYTES = 1 << 21  # stays in cache between the read and the copy
TILE_CHUNKS = 2048  # HDF5 takes some kilobytes for each chunk that one read touches
PAGE_BYTES = 4096  # skipping less than this of a contiguous row saves nothing
EXACT_INTEGERS = 2**53


@dataclass(frozen=True)
class Band:
    dataset: str
    field: str | None  # of a compound dataset
    row_axis: int
    rows: int
    indices: range | tuple[int, ...]  # along the other axis, or within the field
    dtype: np.dtype[Any]

    @property
    def width(self) -> int:
        return len(self.indices)

    @property
    def name(self) -> str:
        return self.dataset if self.field is None else f"{self.dataset}/{self.field}"


def copy_bands(file: h5py.File, targets: list[tuple[Band, Array]], start: int) -> None:
    """Fill each band's (rows, width) array from row `start` on."""
    by_dataset: dict[str, list[tuple[Band, Array]]] = {}
    for band, target in targets:
        by_dataset.setdefault(band.dataset, []).append((band, target))
    for name, shared in by_dataset.items():
        dataset = file[name]
        require_readable(dataset)
        if len(shared) == 1 and _lies_as_wanted(dataset, *shared[0]):
            _copy_directly(dataset, shared[0][1], start)
        elif dataset.ndim == 1:
            _copy_records(dataset, shared, start)
        else:
            _copy_tiles(dataset, shared, start)


def _lies_as_wanted(dataset: h5py.Dataset, band: Band, target: Array) -> bool:
    return bool(
        dataset.ndim == 2
        and band.row_axis == 0
        and band.indices == range(dataset.shape[1])
        and dataset.dtype == target.dtype
        and target.flags.c_contiguous
    )


def _copy_directly(dataset: h5py.Dataset, target: Array, start: int) -> None:
    """No buffer is needed, so only the number of chunks bounds a read."""
    step = dataset.shape[0]
    if dataset.chunks:
        across = -(-dataset.shape[1] // dataset.chunks[1])
        step = dataset.chunks[0] * max(TILE_CHUNKS // across, 1)
    for low, high in _aligned(start, start + len(target), step):
        dataset.read_direct(target, np.s_[low:high], np.s_[low - start : high - start])


def _copy_records(dataset: h5py.Dataset, targets: list[tuple[Band, Array]], start: int) -> None:
    """A 1-D dataset: of numbers, of short arrays, or of records."""
    # Whole records need no conversion, which makes them the faster read, unless they hold text.
    fields = list({band.field for band, _ in targets})
    view = dataset.fields(fields) if dataset.dtype.hasobject else dataset
    step = _tile_height(dataset.chunks[0] if dataset.chunks else None, dataset.dtype.itemsize, 1)
    for low, high in _aligned(start, start + len(targets[0][1]), step):
        records = view[low:high]
        for band, target in targets:
            values = (records[band.field] if band.field else records).reshape(high - low, -1)
            values = values[:, _as_index(np.asarray(band.indices))]
            _require_exact(values, dataset, band, low)
            _assign(target[low - start : high - start], np.arange(band.width), values)


def _copy_tiles(dataset: h5py.Dataset, targets: list[tuple[Band, Array]], start: int) -> None:
    """A 2-D dataset, of which only some columns are wanted, or in another type or order."""
    axis, size = targets[0][0].row_axis, dataset.dtype.itemsize
    chunks = dataset.chunks and (dataset.chunks[axis], dataset.chunks[1 - axis])
    height, width = chunks or (None, 1 if axis else PAGE_BYTES // size)
    indices = [np.asarray(band.indices) for band, _ in targets]
    most = min(TILE_BYTES // ((height or 256) * width * size), TILE_CHUNKS)
    for left, right in _spans(np.concatenate(indices), width, max(most, 1)):
        right = min(right, dataset.shape[1 - axis])
        inside = [np.flatnonzero((each >= left) & (each < right)) for each in indices]
        step = _tile_height(height, (right - left) * size, -(-(right - left) // width))
        for low, high in _aligned(start, start + len(targets[0][1]), step):
            tile = dataset[left:right, low:high].T if axis else dataset[low:high, left:right]
            for (band, target), wanted, places in zip(targets, indices, inside, strict=True):
                values = tile[:, _as_index(wanted[places] - left)]
                _require_exact(values, dataset, band, low)
                _assign(target[low - start : high - start], places, values)


def _spans(columns: Ints, width: int, most: int) -> Iterator[tuple[int, int]]:
    """Runs of at most `most` adjacent chunks, each of which holds some of the columns."""
    chunks = enumerate(sorted(set((columns // width).tolist())))
    for _, run in groupby(chunks, lambda pair: (pair[1] - pair[0], pair[0] // most)):
        adjacent = [chunk for _, chunk in run]
        yield adjacent[0] * width, (adjacent[-1] + 1) * width


def _tile_height(chunk_height: int | None, row_bytes: int, chunks_across: int) -> int:
    rows = max(TILE_BYTES // row_bytes, 1)
    if chunk_height is None:
        return rows
    return chunk_height * max(min(rows // chunk_height, TILE_CHUNKS // chunks_across), 1)


def _aligned(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    """`start` to `stop`, cut at the multiples of `step`."""
    return pairwise([start, *range(start - start % step + step, stop, step), stop])


def _as_index(places: Ints) -> slice | Ints:
    """A slice where one will do, since it makes no copy."""
    consecutive = len(places) > 0 and (np.diff(places) == 1).all()
    return slice(places[0], places[-1] + 1) if consecutive else places


def _assign(target: Array, places: Ints, values: Array) -> None:
    # NumPy's inner loop runs along a row, which is slow where rows are short.
    if len(places) > 4:
        target[:, _as_index(places)] = values
        return
    for place, column in zip(places, values.T, strict=True):
        target[:, place] = column


def _require_exact(values: Array, dataset: h5py.Dataset, band: Band, first_row: int) -> None:
    """Refuse integers that float64 would round, which would move points without a word."""
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8 or values.size == 0:
        return
    if values.min() >= -EXACT_INTEGERS and values.max() <= EXACT_INTEGERS:
        return
    floats = values.astype(np.float64)
    fits = floats < float(np.iinfo(values.dtype).max)
    rounded = np.where(fits, floats, 0).astype(values.dtype) != values
    for row, column in np.argwhere(rounded)[:1]:
        raise UserError(
            f"Row {first_row + row} (counting from 0) of {band.name} in {dataset.file.filename} "
            f"holds {values[row, column]}, which float64 cannot hold exactly. Subtract an offset "
            "or use a coarser unit; if it is an identifier, leave it out with input.columns."
        )
