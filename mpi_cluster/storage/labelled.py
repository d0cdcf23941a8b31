"""An HDF5 input with labels: a field of its table of points, or a dataset beside its columns."""

import os
import posixpath
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.storage.bands import Band, SurveyedBand, survey_bands
from mpi_cluster.storage.columns import writing
from mpi_cluster.storage.files import opened
from mpi_cluster.storage.layouts import Table, find
from mpi_cluster.storage.producers import is_matlab
from mpi_cluster.storage.records import extended, with_field

PIECE_BYTES = 1 << 23
SPARE_BYTES = 1 << 20  # for HDF5's own records


@dataclass(frozen=True)
class RowsHome:
    """The compound dataset or the group that has the points, and all else with a row for each."""

    path: str
    name: str
    rows: int
    compound: bool
    members: dict[str, Band | None]  # None for what is copied as it is stored, such as text
    taken: list[str]  # all its names
    self_contained: bool

    @classmethod
    def of(cls, path: str, points: Band, transpose: bool | None) -> "RowsHome":
        name = points.dataset if points.field else posixpath.dirname(points.dataset)
        with opened(path) as file:
            table = find(file, name, transpose)
            assert isinstance(table, Table)
            members: dict[str, Band | None] = dict.fromkeys(table.names)
            if not points.field:
                bands = {name: table.member(name) for name in table.names}
                members = {
                    name: band
                    for name, band in bands.items()
                    if (band.rows == points.rows if band else _is_column(table, name, points.rows))
                }
            taken = table.names if points.field else list(table.node)
            whole = _self_contained(file)
        return cls(path, name, points.rows, bool(points.field), members, taken, whole)

    def pieces(self) -> Iterator[dict[str, Array]]:
        """Numbers as a job reads them, with a mask where they are missing."""
        values = sum(band.width if band else 1 for band in self.members.values())
        step = max(PIECE_BYTES // (8 * values), 1)
        with opened(self.path) as file:
            home, bands = file[self.name], {n: band for n, band in self.members.items() if band}
            surveyed = dict(zip(bands, survey_bands(file, list(bands.values())), strict=True))
            for start in range(0, max(self.rows, 1), step):
                stop = min(start + step, self.rows)
                if self.compound:
                    records = home[start:stop]
                    yield {name: records[name] for name in self.members}
                    continue
                yield {
                    name: _unpacked(home[name], surveyed[name], start, stop)
                    if name in surveyed
                    else home[name][start:stop]
                    for name in self.members
                }

    def copy(
        self, draft: Path, name: str, dtype: np.dtype[Any], take: Callable[[int], Array]
    ) -> None:
        """The whole file, byte for byte but for this."""
        shutil.copyfile(self.path, draft)
        with opened(self.path) as file:
            old, attributes = file[self.name], dict(file[self.name].attrs)
            matlab = any(is_matlab(old[each]) for each in self.members if not self.compound)
            kind = extended(old.dtype, name, dtype) if self.compound else dtype
            storage = _storage(old) if self.compound else {}
        step = max(PIECE_BYTES // kind.itemsize, 1)
        _require_room(draft, self.rows * kind.itemsize + SPARE_BYTES)
        with writing(draft, "r+") as copy:
            if self.compound:
                del copy[self.name]
                new = copy.create_dataset(self.name, (self.rows,), kind, **storage)
                new.attrs.update(attributes)
            else:
                shape = (1, self.rows) if matlab else (self.rows,)
                new = copy[self.name].create_dataset(name, shape, dtype)
                new.attrs.update({"MATLAB_class": np.bytes_(dtype.name)} if matlab else {})
            for start in range(0, self.rows, step):
                values = take(min(step, self.rows - start))
                if self.compound:
                    with opened(self.path) as file:
                        values = with_field(file[self.name][start : start + step], kind, values)
                new[..., start : start + step] = values


def _require_room(draft: Path, more: int) -> None:
    """Meet a full disk or quota here, since HDF5 would crash on it."""
    size = draft.stat().st_size
    with draft.open("r+b") as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), size, more)
        file.truncate(size)


def _unpacked(dataset: h5py.Dataset, surveyed: SurveyedBand, start: int, stop: int) -> Array:
    band, encoding = surveyed.band, surveyed.encoding
    stored = dataset[:, start:stop].T if band.row_axis else dataset[start:stop]
    packed = stored.view(encoding.packed).reshape(stop - start, band.width)
    values, missing = encoding.unpack(packed), np.zeros(packed.shape, bool)
    for cells, _ in encoding.marked(packed):
        missing |= cells
    for gap in surveyed.unstored:
        missing[max(gap.start - start, 0) : max(gap.stop - start, 0)] = True
    if missing.any():
        values = np.ma.array(values, mask=missing)
    return values[:, 0] if band.width == 1 else values


def _is_column(table: Table, name: str, rows: int) -> bool:
    node = table.node.get(name)
    return isinstance(node, h5py.Dataset) and node.shape == (rows,) and node.dtype.kind in "OS"


def _storage(dataset: h5py.Dataset) -> dict[str, Any]:
    if not dataset.chunks:
        return {}
    packed = dataset.id.get_create_plist().get_nfilters() > dataset.shuffle + dataset.fletcher32
    known = dataset.compression in ("gzip", "lzf")
    return {
        "chunks": dataset.chunks,
        "maxshape": dataset.maxshape,
        "shuffle": dataset.shuffle,
        "fletcher32": dataset.fletcher32,
        "compression": dataset.compression if known else "gzip" if packed else None,
    }


def _self_contained(file: h5py.File) -> bool:
    """Whether a copy in another folder would still find all its data."""

    def elsewhere(name: str, link: Any) -> bool | None:
        if isinstance(link, h5py.ExternalLink):
            return True
        node = file.get(name)
        return (isinstance(node, h5py.Dataset) and bool(node.is_virtual or node.external)) or None

    return not file.visititems_links(elsewhere)
