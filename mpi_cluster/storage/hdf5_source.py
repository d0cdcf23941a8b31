"""HDF5 files as the input of a job."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mpi_cluster.base.arrays import Array, point_type, starts_of
from mpi_cluster.base.parameters import listed
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.storage.bands import SurveyedBand, copy_bands, survey_bands
from mpi_cluster.storage.candidates import advice
from mpi_cluster.storage.coordinate_names import POINT_ARRAYS
from mpi_cluster.storage.files import opened
from mpi_cluster.storage.hdf5_texts import TextColumn
from mpi_cluster.storage.layouts import looks_transposed
from mpi_cluster.storage.missing import Gap
from mpi_cluster.storage.selection import (
    NoSuchColumn,
    Selection,
    select,
    select_column,
    sole_candidate,
)
from mpi_cluster.storage.settings import InputSettings
from mpi_cluster.storage.snapshots import MASSES, Header, check_snapshots, particle_type
from mpi_cluster.storage.source import Column, FileColumn, Source, common_width

BandsByFile = dict[str, tuple[SurveyedBand, ...]]


@dataclass(frozen=True, kw_only=True)
class BandColumn(Column):
    bands: BandsByFile

    @classmethod
    def of(
        cls, name: str, bands: BandsByFile, key: str, common_type: Callable[..., np.dtype[Any]]
    ) -> "BandColumn":
        widths = {path: sum(each.band.width for each in held) for path, held in bands.items()}
        common_width(widths, key, ", or set input.transpose if they are stored as (columns, rows)")
        first = next(iter(bands.values()))
        values = tuple((each.band.name, index) for each in first for index in each.band.indices)
        dtypes = {each.encoding.dtype for held in bands.values() for each in held}
        return cls(name=name, values=values, dtype=common_type(*dtypes), bands=bands)

    def targets(self, path: str, values: Array) -> list[tuple[SurveyedBand, Array]]:
        """One file's bands, each with its own columns of `values`."""
        edges = starts_of([each.band.width for each in self.bands[path]])[1:-1]
        return list(zip(self.bands[path], np.split(values, edges, axis=1), strict=True))


@dataclass(frozen=True, kw_only=True)
class Hdf5Source(Source):
    reads_columns_apart: ClassVar[bool] = True

    parts: dict[str, Selection]  # of the files that have points, in row order
    masses: list[float]  # for each of those, what its header gives all its particles; or 0

    @classmethod
    def survey(cls, settings: InputSettings, files: list[str]) -> "Hdf5Source":
        resolved, found, bands, headers = _select_parts(settings, files)
        _require_right_way_round(resolved, found)
        filled = [path for path, part in found.items() if part.rows] or [next(iter(found))]
        first = found[filled[0]]
        dataset, rows = first.bands[0].name, {path: part.rows for path, part in found.items()}
        boxes = {_box(headers[path], first) for path in filled}
        spelt_out = list(map(Path, listed(settings.path))) == list(map(Path, files))
        return cls(
            resolved=resolved,
            files=files,
            part_rows={path: found[path].rows for path in filled},
            parts={path: found[path] for path in filled},
            coordinates=BandColumn.of(
                "points", {path: bands[path] for path in filled}, "input.columns", point_type
            ),
            column_names=first.column_names,
            box=boxes.pop() if len(boxes) == 1 else (),
            partial=headers[filled[0]].tells_of_more(dataset, sum(rows.values()), len(files)),
            masses=[headers[path].mass_of(dataset) for path in filled],
            notes=_notes(settings, resolved, files, found)
            + check_snapshots(headers, dataset, rows, spelt_out, settings),
        )

    def column(self, name: int | str, key: str, as_names: bool = False) -> Column:
        dataset, transpose = str(self.resolved.dataset), self.resolved.transpose
        last, found, bands = posixpath.basename(str(name).rstrip("/")), {}, {}
        try:
            for path, part in self.parts.items():
                with opened(path) as file:
                    found[path] = select_column(file, dataset, transpose, part.bands[0], name, key)
                    if found[path].dtype.kind in "biuf":
                        bands[path] = survey_bands(file, [found[path]])
        except NoSuchColumn:
            own = particle_type(str(name)) in (None, particle_type(dataset))
            if last != MASSES or not own or found or not all(self.masses):
                raise
            return FileColumn.of(MASSES, self.part_rows.values(), np.array(self.masses))
        if len(bands) == len(found):
            return BandColumn.of(last, bands, key, np.result_type)
        text = TextColumn.of(last, found, key)
        return text if as_names else text.as_dates(key, self.resolved.date_order)

    def refuse_unstored(self) -> None:
        columns = [each for each in self.clustered_columns if isinstance(each, BandColumn)]
        for path in self.parts:
            bands = [each for column in columns for each in column.bands[path]]
            if gaps := [each.unstored[0] for each in bands if each.unstored]:
                raise min(gaps, key=lambda gap: gap.first).refusal(path)

    def _files_read(self) -> list[str]:
        return list(self.parts)

    def _fill(
        self, path: str, columns: Sequence[Column], targets: list[Array], start: int, stop: int
    ) -> Iterator[tuple[int, Gap]]:
        bands = [
            (place, target)
            for place, column in enumerate(columns)
            if isinstance(column, BandColumn)
            for target in column.targets(path, targets[place])
        ]
        with opened(path) as file:
            gaps = copy_bands(file, [target for _, target in bands], start, stop)
            for (place, _), own in zip(bands, gaps, strict=True):
                yield from ((place, gap) for gap in own)
            for place, column in enumerate(columns):
                if isinstance(column, TextColumn):
                    yield from (
                        (place, gap) for gap in column.fill(file, path, targets[place], start)
                    )


def _select_parts(
    settings: InputSettings, files: list[str]
) -> tuple[InputSettings, dict[str, Selection], BandsByFile, dict[str, Header]]:
    """The first file with points settles the dataset and columns."""
    parts, bands, headers = {}, {}, {}
    for path in files:
        with opened(path) as file:
            headers[path] = Header.of(file)
            name = settings.dataset or sole_candidate(file, settings.columns, settings.roles)
            if name is None:
                continue
            part = select(file, name, settings.columns, settings.transpose, settings.roles)
            if part is None:
                continue
            parts[path], bands[path] = part, survey_bands(file, part.bands)
        settings = replace(settings, dataset=name, columns=[*part.members] or settings.columns)
    if not parts:
        what = f"no points under {settings.dataset}" if settings.dataset else "no points to read"
        others = f", nor have the other {len(files) - 1:,} files" if len(files) > 1 else ""
        with opened(files[0]) as file:
            raise UserError(f"{files[0]} has {what}{others}. {advice(file)}")
    return settings, parts, bands, headers


def _box(header: Header, part: Selection) -> tuple[float, ...]:
    band = part.bands[0]
    positions = posixpath.basename(band.name).lower() in POINT_ARRAYS
    if not positions or len(part.bands) > 1 or min(header.box, default=0) <= 0:
        return ()
    return tuple(header.box[min(axis, len(header.box) - 1)] for axis in band.indices)


def _other_way_round(part: Selection) -> str:
    return f"input.transpose: {str(part.bands[0].row_axis == 0).lower()}"


def _require_right_way_round(settings: InputSettings, parts: dict[str, Selection]) -> None:
    path, tallest = max(parts.items(), key=lambda item: item[1].rows)
    width = tallest.stored_width or max(band.width for band in tallest.bands)
    if looks_transposed(tallest.rows, width) and sum(p.rows for p in parts.values()) < width:
        raise UserError(
            f"{settings.dataset} in {path} would be read as {tallest.rows} points of {width:,} "
            f"columns, so it is stored the other way round. Set {_other_way_round(tallest)}."
        )


def _notes(
    given: InputSettings, resolved: InputSettings, files: list[str], parts: dict[str, Selection]
) -> list[str]:
    notes = []
    if empty := [Path(file).name for file in files if file not in parts]:
        notes.append(f"Read as empty, having no {resolved.dataset}: {listing(empty)}.")
    first = next(iter(parts.values()))
    if given.columns is None and len(first.members) > 1:
        notes.append(f"Using all numeric columns: {listing(first.members)}.")
    rows = sum(part.rows for part in parts.values())
    if 1 < rows < min(first.stored_width, 16):
        notes.append(
            f"Read as {rows} points of {first.stored_width:,} columns. If it is the other way "
            f"round, set {_other_way_round(first)}."
        )
    return notes
