"""The input of a job: surveyed once, then read by any rank, any columns and rows at a time."""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points, point_type, starts_of
from mpi_cluster.base.parameters import BOOLEAN, NULL, TEXT, list_of, parameter, whole
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.points.column_scales import SCALE
from mpi_cluster.storage.bands import SurveyedBand, copy_bands, survey_bands
from mpi_cluster.storage.candidates import advice
from mpi_cluster.storage.files import expand, opened
from mpi_cluster.storage.layouts import looks_transposed
from mpi_cluster.storage.missing import Missing
from mpi_cluster.storage.selection import Selection, select, select_column, sole_candidate
from mpi_cluster.storage.snapshots import Header, check_snapshot, particle_type

COLUMN = TEXT | whole(0)
CHECKSUM_BYTES = 1 << 24

BandsByFile = dict[str, tuple[SurveyedBand, ...]]


@dataclass(frozen=True)
class InputSettings:
    path: str | list[str] = parameter(
        TEXT | list_of(TEXT, "a list of paths"),
        "An HDF5 file, a list of them, or a glob, whose files follow in natural order.",
    )
    dataset: str | None = parameter(
        TEXT | NULL, "The dataset or group to read. Needed where the file has several.", None
    )
    columns: list[int | str] | None = parameter(
        list_of(COLUMN, "a list of column names or of indices from 0") | NULL,
        "Indices of a 2-D dataset, fields of a compound one, or datasets of a group.",
        None,
    )
    transpose: bool | None = parameter(
        BOOLEAN | NULL,
        "True for a dataset stored as (columns, rows). A MATLAB file says so itself.",
        None,
    )
    scale: list[float] | str | None = parameter(
        SCALE | NULL,
        "A factor for each column, applied before distances are taken. standard is 1 over each "
        "column's standard deviation.",
        None,
    )
    weights: int | str | None = parameter(
        COLUMN | NULL, "The dataset, field or column that holds each point's weight.", None
    )


@dataclass(frozen=True)
class Column:
    """A value, or several, for each row of a source. `dtype` is the type to read them as."""

    bands: BandsByFile
    width: int
    dtype: np.dtype[Any]

    @classmethod
    def of(
        cls, bands: BandsByFile, key: str, common_type: Callable[..., np.dtype[Any]]
    ) -> "Column":
        widths = {sum(each.band.width for each in held): path for path, held in bands.items()}
        if len(widths) > 1:
            told = " but ".join(f"{width} in {path}" for width, path in list(widths.items())[:2])
            raise UserError(
                f"The files differ in their number of columns: {told}. Pick the same ones with "
                f"{key}, or set input.transpose if they are stored as (columns, rows)."
            )
        dtypes = {each.encoding.dtype for held in bands.values() for each in held}
        return cls(bands, next(iter(widths)), common_type(*dtypes))

    def blank(self, rows: int) -> Array:
        return np.empty((rows, self.width), self.dtype)

    def targets(self, path: str, values: Array) -> list[tuple[SurveyedBand, Array]]:
        """One file's bands, each with its own columns of `values`."""
        edges = starts_of([each.band.width for each in self.bands[path]])[1:-1]
        return list(zip(self.bands[path], np.split(values, edges, axis=1), strict=True))


@dataclass(frozen=True)
class Source:
    """A plan for reading. It holds no open file, so it can be sent to other ranks."""

    resolved: InputSettings
    files: list[str]
    parts: dict[str, Selection]  # of the files that have points, in row order
    coordinates: Column
    box: tuple[float, ...]  # a snapshot's side for each coordinate; else empty
    notes: list[str]
    weights: Column | None = None

    @classmethod
    def survey(cls, settings: InputSettings) -> "Source":
        """Check all that can be checked without reading a point."""
        patterns = [settings.path] if isinstance(settings.path, str) else settings.path
        files = expand(patterns)
        _require_distinct(settings.columns or [])
        resolved, found, bands, headers = _select_parts(settings, files)
        _require_right_way_round(resolved, found)
        filled = [path for path, part in found.items() if part.rows] or [next(iter(found))]
        coordinates = Column.of({path: bands[path] for path in filled}, "input.columns", point_type)
        if isinstance(settings.scale, list) and len(settings.scale) != coordinates.width:
            raise UserError(
                f"input.scale has {len(settings.scale)} factors, but the points have "
                f"{coordinates.width} columns. Give one factor for each."
            )
        first, rows = found[filled[0]], sum(part.rows for part in found.values())
        listed = list(map(Path, patterns)) == list(map(Path, files))
        source = cls(
            replace(resolved, path=files[0] if len(files) == 1 else files),
            files,
            {path: found[path] for path in filled},
            coordinates,
            _box(headers[filled[0]], first),
            _notes(settings, resolved, files, found)
            + check_snapshot(headers, first.bands[0].name, rows, listed),
        )
        return source if settings.weights is None else source._with_weights(settings.weights)

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts.values())

    @property
    def dims(self) -> int:
        return self.coordinates.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.coordinates.dtype

    @property
    def column_names(self) -> list[str]:
        return next(iter(self.parts.values())).column_names

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    @property
    def clustered_columns(self) -> list[Column]:
        return [self.coordinates, *filter(None, [self.weights])]

    def column(self, name: int | str, key: str) -> Column:
        """Survey another column, in its own type. `key` is the setting that names it."""
        dataset, transpose, bands = str(self.resolved.dataset), self.resolved.transpose, {}
        for path, part in self.parts.items():
            with opened(path) as file:
                band = select_column(file, dataset, transpose, part.bands[0], name, key)
                bands[path] = survey_bands(file, [band])
        return Column.of(bands, key, np.result_type)

    def read_columns(
        self, columns: Sequence[Column], start: int, stop: int
    ) -> tuple[list[Array], Missing]:
        """Rows `start` to `stop`, counted through all files: (rows, width) for each column."""
        arrays, missing = [column.blank(stop - start) for column in columns], Missing(stop - start)
        first = 0
        for path, part in self.parts.items():
            low, high = max(start, first), min(stop, first + part.rows)
            if low < high:
                targets = [
                    target
                    for column, values in zip(columns, arrays, strict=True)
                    for target in column.targets(path, values[low - start : high - start])
                ]
                with opened(path) as file:
                    for gap in copy_bands(file, targets, low - first, high - first):
                        missing.add(gap, path, first - start)
            first += part.rows
        return arrays, missing

    def read(self, start: int, stop: int) -> tuple[Points, Floats | None]:
        """The points and their weights. Refuses a missing row."""
        (points, *weights), missing = self.read_columns(self.clustered_columns, start, stop)
        missing.refuse()
        return points, weights[0][:, 0] if weights else None

    def refuse_unstored(self) -> None:
        """The part of `read`'s refusal that needs no reading."""
        for path in self.parts:
            bands = [each for column in self.clustered_columns for each in column.bands[path]]
            if gaps := [each.unstored[0] for each in bands if each.unstored]:
                raise min(gaps, key=lambda gap: gap.first).refusal(path)

    def fingerprint(self) -> str:
        """A checksum of small inputs, which survives copying; of large ones, sizes and times."""
        paths = [Path(file) for file in self.parts]
        stamps = [(status.st_size, int(status.st_mtime)) for status in map(Path.stat, paths)]
        size = sum(size for size, _ in stamps)
        checksum = 0
        for path, stamp in zip(paths, stamps, strict=True):
            content = path.read_bytes() if size <= CHECKSUM_BYTES else repr(stamp).encode()
            checksum = zlib.crc32(content, checksum)
        return f"{self.rows}x{self.dims}-{size}-{checksum:08x}"

    def _with_weights(self, name: int | str) -> "Source":
        weights = self.column(name, "input.weights")
        if weights.width != 1:
            raise UserError(f"input.weights must be one column; {name} has {weights.width}.")
        return replace(self, weights=replace(weights, dtype=np.dtype(np.float64)))


def _select_parts(
    settings: InputSettings, files: list[str]
) -> tuple[InputSettings, dict[str, Selection], BandsByFile, dict[str, Header]]:
    """The first file with points settles the dataset and columns."""
    parts, bands, headers = {}, {}, {}
    for path in files:
        with opened(path) as file:
            headers[path] = Header.of(file)
            name = settings.dataset or sole_candidate(file, settings.columns)
            if name is None:
                continue
            part = select(file, name, settings.columns, settings.transpose, settings.weights)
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
    positions = particle_type(band.name) is not None and band.name.endswith("/Coordinates")
    if not positions or len(part.bands) > 1 or min(header.box, default=0) <= 0:
        return ()
    return tuple(header.box[min(axis, len(header.box) - 1)] for axis in band.indices)


def _require_distinct(columns: list[int | str]) -> None:
    for column, count in Counter(map(str, columns)).items():
        if count > 1:
            raise UserError(f"input.columns has {column} twice. To stress it, use input.scale.")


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
