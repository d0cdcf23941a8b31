"""An HDF5 file as a table: its points, and all beside them that has a row for each."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mpi_cluster.base.parameters import listed
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.formats.fields import Field, NoSuchColumn
from mpi_cluster.formats.hdf5.bands import Band, read_bands
from mpi_cluster.formats.hdf5.candidates import advice
from mpi_cluster.formats.hdf5.fields import BandField, ConstantField, fields_of
from mpi_cluster.formats.hdf5.files import opened
from mpi_cluster.formats.hdf5.labelled import is_referred_to, is_self_contained, write_labelled
from mpi_cluster.formats.hdf5.nodes import TableNode, looks_transposed
from mpi_cluster.formats.hdf5.producers import annotations_of, dimension_of
from mpi_cluster.formats.hdf5.selection import PointBands, select, select_column, sole_candidate
from mpi_cluster.formats.hdf5.snapshots import (
    MASSES,
    SnapshotHeader,
    check_snapshots,
    particle_type,
)
from mpi_cluster.formats.reader import Added, Batches, Parts, Reader, row_ranges
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.formats.signatures import HDF5_SUFFIXES
from mpi_cluster.points.coordinate_names import POINT_ARRAYS

FEW_ROWS = 16  # fewer rows than this, if there are more columns, may well be the coordinates


class Hdf5Reader(Reader):
    seeks_columns = True
    suffixes = HDF5_SUFFIXES

    def __init__(self, file: h5py.File, settings: InputSettings, points: PointBands) -> None:
        super().__init__(Path(file.filename), settings)
        self.points, self.rows, self.header = points, points.rows, SnapshotHeader.of(file)
        self.named, first = bool(points.members), points.bands[0]
        self.home = first.dataset if first.field else posixpath.dirname(first.dataset)
        names = points.members or ["points"]
        self._coordinates = fields_of(file, dict(zip(names, points.bands, strict=True)))

    @classmethod
    def open_parts(cls, files: list[str], settings: InputSettings) -> Parts:
        resolved, found, headers = _select_parts(settings, files)
        _require_right_way_round(resolved, found)
        filled = {path: part for path, part in found.items() if part.rows}
        filled = filled or dict([next(iter(found.items()))])
        first = next(iter(filled.values()))
        dataset, rows = first.points.bands[0].name, {path: it.rows for path, it in found.items()}
        boxes = {_box(part.header, first.points) for part in filled.values()}
        all_named = list(map(Path, listed(settings.path))) == list(map(Path, files))
        notes = _notes(settings, resolved, files, found)
        return Parts(
            {**filled},
            resolved,
            notes + check_snapshots(headers, dataset, rows, all_named, settings),
            box=boxes.pop() if len(boxes) == 1 else (),
            partial=first.header.counts_more(dataset, sum(rows.values()), len(files)),
        )

    @cached_property
    def fields(self) -> list[Field]:  # type: ignore[override]
        with opened(self.path) as file:
            bands: dict[str, Band] = {}
            for table in dict.fromkeys([self._annotations(file), self.home]):
                for name, band in self._columns(file, table).items():
                    bands[band.name.lstrip("/") if name in bands else name] = band
            return [*fields_of(file, bands)]

    def field(self, name: int | str) -> Field:
        """Find a column anywhere in the file, or by its index in the points' array."""
        dataset, points = str(self.settings.dataset), self.points.bands[0]
        last = posixpath.basename(str(name).rstrip("/"))
        try:
            with opened(self.path) as file:
                band = select_column(file, dataset, self.settings.transpose, points, name)
                own_name = last if isinstance(name, int) else posixpath.basename(band.name)
                return fields_of(file, {own_name: band})[0]
        except NoSuchColumn:
            own = particle_type(str(name)) in (None, particle_type(dataset))
            if last != MASSES or not own or not (mass := self.header.mass_of(dataset)):
                raise
            return ConstantField(MASSES, np.dtype(np.float64), value=mass)

    def coordinates(self, names: Sequence[int | str] | None) -> list[Field]:
        return [*self._coordinates]

    def passes(self, fields: Sequence[Field]) -> list[list[Field]]:
        """Read each dataset in a pass of its own, so that its chunks bound the batches."""
        passes: dict[Any, list[Field]] = {}
        for each in fields:
            place = each.band.place if isinstance(each, BandField) else each
            passes.setdefault(place, []).append(each)
        return list(passes.values())

    def read(self, fields: Sequence[Any], start: int = 0, stop: int | None = None) -> Batches:
        stop = self.rows if stop is None else stop
        if isinstance(fields[0], ConstantField):
            for low, high in row_ranges(stop, 8, start):
                yield low, [np.full(high - low, fields[0].value)]
            return
        with opened(self.path) as file:
            for row, stored in read_bands(file, [each.band for each in fields], start, stop):
                yield row, [it.decoded(each, row) for it, each in zip(fields, stored, strict=True)]

    def why_missing(self, field: Field, row: int) -> str:
        if isinstance(field, BandField):
            with opened(self.path) as file:
                ((_, (stored,)),) = read_bands(file, [field.band], row, row + 1)
            for cells, cause in field.marked(stored, row):
                if cells.any():
                    return cause
        return super().why_missing(field, row)

    def first_unstored(self, field: Field) -> int | None:
        return field.unstored[0][0] if isinstance(field, BandField) and field.unstored else None

    def has_column(self, name: str) -> bool:
        with opened(self.path) as file:
            return name in self._places or name in self._label_group(file)

    def copy_obstacle(self, added: list[str], others: Sequence[Any]) -> str | None:
        with opened(self.path) as file:
            if not is_self_contained(file):
                return f"{self.path} keeps data in other files, which a copy would lack"
            if self.home.startswith("/#refs#"):
                return "the points are within a cell array, where MATLAB would not find labels"
            group = self._label_group(file)
            for name in (name for name in added if name in group):
                if name not in self._places or getattr(group[name], "is_scale", False):
                    return f"its {name} is more than a column, so it cannot be replaced"
        return super().copy_obstacle(added, others)

    def copy_with(self, added: Added, draft: Path, others: Sequence[Any]) -> None:
        write_labelled(self.path, self._label_home, self.points.bands[0], added, draft)

    @cached_property
    def _label_home(self) -> str:
        """A compound table that cannot be written anew has its labels beside it."""
        with opened(self.path) as file:
            table = file[home := self._annotations(file)]
            tied = isinstance(table, h5py.Dataset) and is_referred_to(table)
        return posixpath.dirname(home) if tied else home

    def _label_group(self, file: h5py.File) -> Any:
        home = file[self._label_home]
        return home if isinstance(home, h5py.Group) else {}

    def _annotations(self, file: h5py.File) -> str:
        """The table that describes the points' rows: AnnData's, or else their own."""
        points = self.points.bands[0]
        table = annotations_of(file, points.name, points.row_axis)
        return table if table and self._columns(file, table) else self.home

    def _columns(self, file: h5py.File, table: str) -> dict[str, Band]:
        """A table's members with a row for each point.

        Other dimensions may be as long by chance.
        """

        dimension = cache(lambda dataset, axis: dimension_of(file[dataset], axis))
        own = dimension(*self.points.bands[0].place)
        members = TableNode(table, file[table], self.settings.transpose).with_rows(self.rows)
        return {
            n: it for n, it in members.items() if own is None or dimension(*it.place) in (None, own)
        }


def _select_parts(
    settings: InputSettings, files: list[str]
) -> tuple[InputSettings, dict[str, Hdf5Reader], dict[str, SnapshotHeader]]:
    """The first file with points settles the dataset and columns."""
    parts, headers = {}, {}
    for path in files:
        with opened(path) as file:
            name = settings.dataset or sole_candidate(file, settings.columns, settings.roles)
            points = name and select(file, name, settings)
            if points:
                columns: Any = [*points.members] or settings.columns
                settings = replace(settings, dataset=name, columns=columns)
                parts[path] = Hdf5Reader(file, settings, points)
            headers[path] = parts[path].header if points else SnapshotHeader.of(file)
    if not parts:
        what = f"no points under {settings.dataset}" if settings.dataset else "no points to read"
        others = f", nor have the other {len(files) - 1:,} files" if len(files) > 1 else ""
        with opened(files[0]) as file:
            raise UserError(f"{files[0]} has {what}{others}. {advice(file)}")
    return settings, parts, headers


def _box(header: SnapshotHeader, part: PointBands) -> tuple[float, ...]:
    band = part.bands[0]
    positions = posixpath.basename(band.name).lower() in POINT_ARRAYS
    if not positions or len(part.bands) > 1 or min(header.box, default=0) <= 0:
        return ()
    return tuple(header.box[min(axis, len(header.box) - 1)] for axis in band.indices)


def _other_way_round(part: PointBands) -> str:
    return f"input.transpose: {str(part.bands[0].row_axis == 0).lower()}"


def _require_right_way_round(settings: InputSettings, parts: dict[str, Hdf5Reader]) -> None:
    path = max(parts, key=lambda each: parts[each].rows)
    tallest = parts[path].points
    width = tallest.stored_width or max(band.width for band in tallest.bands)
    if looks_transposed(tallest.rows, width) and sum(p.rows for p in parts.values()) < width:
        raise UserError(
            f"{settings.dataset} in {path} would be read as {tallest.rows} points of {width:,} "
            f"columns, so it is stored the other way round. Set {_other_way_round(tallest)}."
        )


def _notes(
    given: InputSettings, resolved: InputSettings, files: list[str], parts: dict[str, Hdf5Reader]
) -> list[str]:
    notes = []
    if empty := [Path(file).name for file in files if file not in parts]:
        notes.append(f"Read as empty, having no {resolved.dataset}: {listing(empty)}.")
    first = next(iter(parts.values())).points
    if given.columns is None and len(first.members) > 1:
        notes.append(f"Using all numeric columns: {listing(first.members)}.")
    rows = sum(part.rows for part in parts.values())
    if 1 < rows < min(first.stored_width, FEW_ROWS):
        notes.append(
            f"Read as {rows} points of {first.stored_width:,} columns. If it is the other way "
            f"round, set {_other_way_round(first)}."
        )
    return notes
