"""Bands: runs of columns that lie in one dataset, and how they are copied into an array.

Every layout comes down to a list of bands. A dataset is read in tiles of whole chunks, so that
memory is bounded, no chunk is decompressed twice, and chunks of unwanted columns are never read.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from math import prod
from typing import Any

import h5py
import numpy as np

from mpi_cluster.base.arrays import Array, Ints, first_rounded
from mpi_cluster.errors import UserError
from mpi_cluster.storage.coverage import coverage
from mpi_cluster.storage.encoding import Encoding
from mpi_cluster.storage.files import prepare_to_read
from mpi_cluster.storage.missing import Gap, not_finite

TILE_BYTES = 1 << 21  # stays in cache between the read and the copy
TILE_CHUNKS = 2048  # HDF5 takes some kilobytes for each chunk that one read touches
FEW_COLUMNS = 4  # are copied one by one: NumPy's inner loop runs along a row
TILE_ROWS = 256  # at least, of a contiguous dataset, or else its reads would be short
PAGE_BYTES = 4096  # skipping less than this of a contiguous row saves nothing


@dataclass(frozen=True)
class Band:
    dataset: str
    field: str | None  # of a compound dataset
    row_axis: int
    rows: int
    indices: range | tuple[int, ...]  # along the other axis, or within the field
    dtype: np.dtype[Any]  # as stored

    @property
    def width(self) -> int:
        return len(self.indices)

    @property
    def name(self) -> str:
        return self.dataset if self.field is None else f"{self.dataset}/{self.field}"


@dataclass(frozen=True)
class SurveyedBand:
    """A band, with what its numbers mean and which of its rows are not stored."""

    band: Band
    encoding: Encoding
    unstored: tuple[Gap, ...]


def survey_bands(file: h5py.File, bands: Sequence[Band]) -> tuple[SurveyedBand, ...]:
    places = dict.fromkeys((band.dataset, band.row_axis) for band in bands)
    covered = {(name, axis): coverage(file[name], axis) for name, axis in places}
    surveyed = []
    for band in bands:
        cells = covered[band.dataset, band.row_axis]
        lacking = cells.rows_lacking(band.indices, band.row_axis, band.rows).tolist()
        gaps = tuple(Gap(start, stop, band.name, cells.cause) for start, stop in lacking)
        surveyed.append(SurveyedBand(band, Encoding.of(file[band.dataset], band.dtype), gaps))
    return tuple(surveyed)


@dataclass(frozen=True)
class _Copy:
    """One band on its way into a (rows, width) array."""

    band: Band
    encoding: Encoding
    target: Array
    start: int  # the band's row that is the target's first
    gaps: list[Gap]

    def screened(self, packed: Array, row: int) -> Array:
        """Note the missing values, and put zeros in their place."""
        kept = packed
        for cells, cause in self.encoding.marked(packed):
            if cells.any():
                among = np.asarray(cells.any(axis=1))
                self.gaps.append(Gap(row, row + len(among), self.band.name, cause, among))
                kept = np.where(cells, 0, kept)
        self.gaps.extend(not_finite(kept, row, self.band.name))
        return kept

    def put(self, dataset: h5py.Dataset, stored: Array, row: int, places: Ints) -> None:
        values = self.encoding.unpack(self.screened(stored.view(self.encoding.packed), row))
        if self.target.dtype.kind == "f" and values.dtype.kind in "iu":
            require_exact(values, row, self.band.name, dataset.file.filename)
        _assign(self.target[row - self.start :][: len(values)], places, values)


def copy_bands(
    file: h5py.File, targets: list[tuple[SurveyedBand, Array]], start: int, stop: int
) -> list[list[Gap]]:
    """Fill each band's array with rows `start` to `stop`, and return each band's missing ones."""
    by_band: list[list[Gap]] = [[] for _ in targets]
    by_dataset: dict[tuple[str, int], list[_Copy]] = {}
    for (each, target), gaps in zip(targets, by_band, strict=True):
        copy = _Copy(each.band, each.encoding, target, start, gaps)
        by_dataset.setdefault((each.band.dataset, each.band.row_axis), []).append(copy)
        gaps += [
            replace(gap, start=max(gap.start, start), stop=min(gap.stop, stop))
            for gap in each.unstored
            if gap.start < stop and start < gap.stop
        ]
    for (name, _), copies in by_dataset.items():
        dataset = file[name]
        prepare_to_read(dataset)
        if len(copies) == 1 and _lies_as_wanted(dataset, copies[0]):
            _copy_directly(dataset, copies[0], start, stop)
        elif dataset.ndim == 1:
            _copy_records(dataset, copies, start, stop)
        else:
            _copy_tiles(dataset, copies, start, stop)
    return by_band


def _lies_as_wanted(dataset: h5py.Dataset, copy: _Copy) -> bool:
    return bool(
        copy.band.row_axis == 0
        and copy.band.indices == range(prod(dataset.shape[1:]))
        and dataset.dtype == copy.encoding.packed == copy.target.dtype
        and not copy.encoding.rescales
        and copy.target.flags.c_contiguous
    )


def _copy_directly(dataset: h5py.Dataset, copy: _Copy, start: int, stop: int) -> None:
    """No buffer is needed, so only the number of chunks bounds a read."""
    step = dataset.shape[0]
    if dataset.chunks:
        across = -(-prod(dataset.shape[1:]) // prod(dataset.chunks[1:]))
        step = dataset.chunks[0] * max(TILE_CHUNKS // across, 1)
    target = copy.target.reshape(-1, *dataset.shape[1:])
    for low, high in _aligned(start, stop, step):
        dataset.read_direct(target, np.s_[low:high], np.s_[low - start : high - start])
    for low, high in _aligned(start, stop, _tile_height(None, copy.target[0].nbytes, 1)):
        copy.screened(copy.target[low - start : high - start], low)


def _copy_records(dataset: h5py.Dataset, copies: list[_Copy], start: int, stop: int) -> None:
    """A 1-D dataset: of numbers, of short arrays, or of records."""
    # Whole records need no conversion, which makes them the faster read, unless they hold text.
    fields = list({copy.band.field for copy in copies if copy.band.field})
    view = dataset.fields(fields) if fields and dataset.dtype.hasobject else dataset
    step = _tile_height(dataset.chunks[0] if dataset.chunks else None, dataset.dtype.itemsize, 1)
    for low, high in _aligned(start, stop, step):
        records = view[low:high]
        for copy in copies:
            band = copy.band
            values = (records[band.field] if band.field else records).reshape(high - low, -1)
            values = values[:, _as_index(np.asarray(band.indices))]
            copy.put(dataset, values, low, np.arange(band.width))


def _copy_tiles(dataset: h5py.Dataset, copies: list[_Copy], start: int, stop: int) -> None:
    """A 2-D dataset, of which only some columns are wanted, or in another type or order."""
    axis, size = copies[0].band.row_axis, dataset.dtype.itemsize
    chunks = dataset.chunks and (dataset.chunks[axis], dataset.chunks[1 - axis])
    height, width = chunks or (None, 1 if axis else PAGE_BYTES // size)
    indices = [np.asarray(copy.band.indices) for copy in copies]
    most = min(TILE_BYTES // ((height or TILE_ROWS) * width * size), TILE_CHUNKS)
    for left, right in _spans(np.concatenate(indices), width, max(most, 1)):
        right = min(right, dataset.shape[1 - axis])
        inside = [np.flatnonzero((each >= left) & (each < right)) for each in indices]
        step = _tile_height(height, (right - left) * size, -(-(right - left) // width))
        for low, high in _aligned(start, stop, step):
            tile = dataset[left:right, low:high].T if axis else dataset[low:high, left:right]
            for copy, wanted, places in zip(copies, indices, inside, strict=True):
                copy.put(dataset, tile[:, _as_index(wanted[places] - left)], low, places)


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
    if len(places) > FEW_COLUMNS:
        target[:, _as_index(places)] = values
        return
    for place, column in zip(places, values.T, strict=True):
        target[:, place] = column


def require_exact(values: Array, first_row: int, name: str, path: str) -> None:
    """Refuse integers that float64 would round, which would move points without a word."""
    if place := first_rounded(values):
        row, column = place
        raise UserError(
            f"Row {first_row + row} (counting from 0) of {name} in {path} "
            f"holds {values[row, column]}, which float64 cannot hold exactly. Subtract an offset "
            "or use a coarser unit; if it is an identifier, leave it out with input.columns."
        )
