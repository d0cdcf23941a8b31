"""Reading bands. A band is some columns of one dataset, or of one field of a compound one.

Every layout comes down to a list of bands. A dataset is read in rows of whole chunks, so that
memory is bounded, no chunk is decompressed twice, and chunks of unwanted columns are never read.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

import h5py
import numpy as np

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.formats.hdf5.files import prepare_to_read
from mpi_cluster.formats.hdf5.producers import codes_of, field_categories, values_of
from mpi_cluster.formats.hdf5.verbatim import has_bit_fields, read_rows

TILE_BYTES = 1 << 21  # stays in cache between the read and the copy
TILE_CHUNKS = 2048  # HDF5 takes some kilobytes for each chunk that one read touches
TILE_ROWS = 256  # at least, of a contiguous dataset by columns, or else its reads would be short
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

    @property
    def place(self) -> tuple[str, int]:
        """Bands that have this in common are read together."""
        return self.dataset, self.row_axis


def read_bands(
    file: h5py.File, bands: Sequence[Band], start: int, stop: int
) -> Iterator[tuple[int, list[Array]]]:
    """Batches of the values as they are stored, (rows, width) for each band."""
    by_place: dict[tuple[str, int], list[Band]] = {}
    for band in bands:
        by_place.setdefault(band.place, []).append(band)
    datasets = [_dataset(file[name], own) for (name, _), own in by_place.items()]
    height = max(each.height for each in datasets)
    chunks = TILE_BYTES // (height * max(sum(each.row_bytes for each in datasets), 1))
    step = height * max(min(chunks, *(each.most_rows // height for each in datasets)), 1)
    for low, high in pairwise([start, *range(start - start % step + step, stop, step), stop]):
        found = {
            place: iter(it.read(low, high)) for place, it in zip(by_place, datasets, strict=True)
        }
        yield low, [next(found[band.place]) for band in bands]


def _dataset(node: h5py.HLObject, bands: list[Band]) -> "_RowDataset | _MatrixDataset":
    matrix = isinstance(node, h5py.Dataset) and node.ndim == 2 and node.dtype.kind in "biuf"
    return (
        _MatrixDataset(node, bands)
        if matrix and not has_bit_fields(node)
        else _RowDataset(node, bands)
    )


class _RowDataset:
    """A dataset with one item for each row: a number, a short array, a record or a text."""

    def __init__(self, node: h5py.HLObject, bands: list[Band]) -> None:
        self._bands, self._categories, self._mask = bands, None, None
        if coded := codes_of(node):
            node, self._categories = coded[0], _names(values_of(coded[1]))
        elif isinstance(node, h5py.Group):
            node, self._mask = values_of(node), node["mask"]
        prepare_to_read(node)
        # Whole records need no conversion, which makes them the faster read, unless they hold text.
        fields = list({band.field for band in bands if band.field})
        found = ((field, field_categories(node, field)) for field in fields)
        self._coded_fields = {field: _names(it) for field, it in found if it is not None}
        self._view = node.fields(fields) if fields and node.dtype.hasobject else node
        self._verbatim = node if has_bit_fields(node) else None
        self.height = node.chunks[0] if node.chunks else 1
        self.most_rows = self.height * TILE_CHUNKS if node.chunks else len(node)
        self.row_bytes = node.dtype.itemsize * int(np.prod(node.shape[1:]))

    def read(self, start: int, stop: int) -> Iterator[Array]:
        items = read_rows(self._verbatim, start, stop) if self._verbatim else self._view[start:stop]
        if self._categories is not None:
            items = self._categories[items]
        elif self._mask is not None:
            items = np.ma.array(items, mask=self._mask[start:stop])
            items = items.filled(b"") if items.dtype.kind in "OS" else items
        elif items.dtype == "S1" and items.ndim == 2:  # as netCDF has text
            items = items.view(f"S{items.shape[1]}")
        for band in self._bands:
            values = items[band.field] if band.field else items
            if band.field in self._coded_fields:
                values = self._coded_fields[band.field][values]
            values = values.reshape(len(values), int(np.prod(values.shape[1:])))
            yield values[:, _as_index(np.asarray(band.indices))]


def _names(categories: h5py.Dataset) -> Array:
    """The categories as text, with an empty one last for the code -1."""
    names = np.asarray(categories[()])
    return np.append(names if names.dtype.kind in "OS" else names.astype(bytes), b"")


class _MatrixDataset:
    """A 2-D dataset of numbers, with its rows along either axis."""

    def __init__(self, dataset: h5py.Dataset, bands: list[Band]) -> None:
        prepare_to_read(dataset)
        self._dataset, self._axis, size = dataset, bands[0].row_axis, dataset.dtype.itemsize
        if dataset.chunks:
            self.height, width = dataset.chunks[self._axis], dataset.chunks[1 - self._axis]
        else:
            self.height, width = (TILE_ROWS, 1) if self._axis else (1, PAGE_BYTES // size)
        wanted = np.array(sorted({index for band in bands for index in band.indices}))
        self._picks = [_as_index(wanted.searchsorted(band.indices)) for band in bands]
        self._spans, across = [], 1
        for left, right in _spans(wanted, width):
            inside = wanted[slice(*wanted.searchsorted([left, right]))]
            span = slice(left, min(right, dataset.shape[1 - self._axis]))
            self._spans.append((span, _as_index(inside - left)))
            across = max(across, (right - left) // width)
        self.row_bytes = size * sum(span.stop - span.start for span, _ in self._spans)
        self.most_rows = self.height * (TILE_CHUNKS // across) if dataset.chunks else dataset.size

    def read(self, start: int, stop: int) -> Iterator[Array]:
        stored, rows = self._dataset, slice(start, stop)
        tiles = [
            (stored[span, rows].T if self._axis else stored[rows, span])[:, wanted]
            for span, wanted in self._spans
        ]
        held = tiles[0] if len(tiles) == 1 else np.hstack(tiles, dtype=stored.dtype)
        return (held[:, picks] for picks in self._picks)


def _spans(columns: Ints, width: int) -> Iterator[tuple[int, int]]:
    """The column ranges of adjacent chunks, each of which holds some of the columns."""
    chunks = enumerate(sorted(set((columns // width).tolist())))
    for _, run in groupby(chunks, lambda pair: (pair[1] - pair[0], pair[0] // TILE_CHUNKS)):
        adjacent = [chunk for _, chunk in run]
        yield adjacent[0] * width, (adjacent[-1] + 1) * width


def _as_index(places: Ints) -> slice | Ints:
    """A slice where one will do, since it makes no copy."""
    consecutive = len(places) > 0 and (np.diff(places) == 1).all()
    return slice(places[0], places[-1] + 1) if consecutive else places
