"""HDF5's columns that are not numbers: text, categories, and NumPy's dates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import h5py
import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import UserError
from mpi_cluster.points.times import INSTANTS
from mpi_cluster.storage.bands import Band
from mpi_cluster.storage.coverage import coverage
from mpi_cluster.storage.files import opened, prepare_to_read
from mpi_cluster.storage.missing import Gap, not_finite
from mpi_cluster.storage.names import CODE, NameCoder
from mpi_cluster.storage.producers import is_categorical
from mpi_cluster.storage.source import Column
from mpi_cluster.storage.texts import put_text, spelling_of

PIECE_ROWS = 1 << 18


@dataclass(frozen=True, kw_only=True)
class TextColumn(Column):
    bands: dict[str, Band]  # by file

    @classmethod
    def of(cls, name: str, bands: dict[str, Band], key: str) -> "TextColumn":
        dtypes: set[np.dtype[Any]] = {band.dtype for band in bands.values()}
        if len({dtype.kind.replace("O", "S") for dtype in dtypes}) > 1:
            raise UserError(f"{key}: the files differ in what {name} holds.")
        first = next(iter(bands.values()))
        coder = None if first.dtype.kind == "M" else NameCoder()
        dtype = CODE if coder else np.result_type(*dtypes)
        return cls(name=name, values=((first.name, 0),), dtype=dtype, coder=coder, bands=bands)

    def as_dates(self, key: str, order: str | None) -> "TextColumn":
        def pieces() -> Iterator[Array]:
            for path, band in self.bands.items():
                with opened(path) as file:
                    yield from (cells for _, cells in _pieces(file, band, 0, band.rows))

        if not self.is_text:
            return self
        dates = spelling_of(pieces(), self.name, key, order)
        return replace(self, dtype=INSTANTS, zone=dates.zone, dates=dates, coder=None)

    def fill(self, file: h5py.File, path: str, target: Array, start: int) -> Iterator[Gap]:
        band, stop = self.bands[path], start + len(target)
        for row, cells in _pieces(file, band, start, stop):
            own = target[row - start :][: len(cells)]
            if self.is_text:
                yield from put_text(self, cells, own, row, path)
            else:
                own[:, 0] = cells
                yield from not_finite(own, row, band.name)
        if not self.is_text:  # text that was never written is empty
            stored = coverage(file[band.dataset], 0)
            for low, high in stored.rows_lacking(band.indices, 0, band.rows).clip(start, stop):
                yield from [Gap(low, high, band.name, stored.cause)] * int(low < high)


def _pieces(file: h5py.File, band: Band, start: int, stop: int) -> Iterator[tuple[int, Array]]:
    dataset, categories = file[band.dataset], None
    if is_categorical(dataset):
        names = dataset["categories"][()]
        categories = np.append(names if names.dtype.kind in "OS" else names.astype(bytes), b"")
        dataset = dataset["codes"]
    prepare_to_read(dataset)
    view = dataset.fields(band.field) if band.field else dataset
    for row in range(start, stop, PIECE_ROWS):
        cells = view[row : min(row + PIECE_ROWS, stop)]
        if cells.dtype == "S1" and cells.ndim == 2:
            cells = cells.view(f"S{cells.shape[1]}")
        yield row, cells.ravel() if categories is None else categories[cells]
