"""The points of a job: surveyed once, then read by any rank, any rows at a time."""

import zlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points, point_type
from mpi_cluster.base.parameters import BOOLEAN, NULL, POSITIVE, TEXT, list_of, parameter, whole
from mpi_cluster.errors import UserError
from mpi_cluster.storage.bands import Band, copy_bands
from mpi_cluster.storage.candidates import advice, listing, looks_transposed
from mpi_cluster.storage.conventions import Packing, declared_parts
from mpi_cluster.storage.files import expand, opened
from mpi_cluster.storage.selection import Selection, select, sole_candidate

COLUMN = TEXT | whole(0)
CHECKSUM_BYTES = 1 << 24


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
    transpose: bool = parameter(BOOLEAN, "True for a dataset stored as (columns, rows).", False)
    scale: list[float] | None = parameter(
        list_of(POSITIVE, "a list of positive numbers") | NULL,
        "A factor for each column, applied before distances are taken.",
        None,
    )
    weights: int | str | None = parameter(
        COLUMN | NULL, "The dataset, field or column that holds each point's weight.", None
    )


@dataclass(frozen=True)
class Source:
    """A plan for reading. It holds no open file, so it can be sent to other ranks."""

    resolved: InputSettings
    files: list[str]
    parts: dict[str, Selection]  # of the files that have the dataset, in row order
    rows: int
    dims: int
    dtype: np.dtype[np.floating[Any]]
    notes: list[str]

    @classmethod
    def survey(cls, settings: InputSettings) -> "Source":
        """Check all that can be checked without reading a point."""
        patterns = [settings.path] if isinstance(settings.path, str) else settings.path
        files = expand(patterns)
        _require_distinct(settings.columns or [])
        resolved, parts, rescaled = _select_parts(settings, files)
        filled = [part for part in parts.values() if part.rows] or list(parts.values())
        _require_right_way_round(resolved, parts)
        _require_one_width(parts)
        dims, stored = filled[0].width, {band.dtype for part in filled for band in part.bands}
        if settings.scale is not None and len(settings.scale) != dims:
            raise UserError(
                f"input.scale has {len(settings.scale)} factors, but the points have {dims} "
                "columns. Give one factor for each."
            )
        return cls(
            replace(resolved, path=files[0] if len(files) == 1 else files),
            files,
            {file: part for file, part in parts.items() if part.rows or part is filled[0]},
            sum(part.rows for part in filled),
            dims,
            np.dtype(np.float64) if rescaled else point_type(*stored),
            _notes(settings, resolved, files, parts) + _missing_parts(patterns, files),
        )

    @property
    def column_names(self) -> list[str]:
        return next(iter(self.parts.values())).column_names

    @property
    def weighted(self) -> bool:
        return self.resolved.weights is not None

    def read(self, start: int, stop: int) -> tuple[Points, Floats | None]:
        """Rows `start` to `stop`, counted through all files."""
        points = np.empty((stop - start, self.dims), self.dtype)
        weights = np.empty(stop - start) if self.weighted else None
        first = 0
        for path, part in self.parts.items():
            low, high = max(start, first), min(stop, first + part.rows)
            if low < high:
                rows = slice(low - start, high - start)
                targets = _targets(part, points[rows], None if weights is None else weights[rows])
                with opened(path) as file:
                    copy_bands(file, targets, low - first)
                    for band, values in targets:
                        packing = Packing.of(file[band.dataset])
                        packing.unpack(values, low - first, f"{band.name} in {path}")
            first += part.rows
        return points, weights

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


def _targets(part: Selection, points: Points, weights: Floats | None) -> list[tuple[Band, Array]]:
    targets: list[tuple[Band, Array]] = []
    column = 0
    for band in part.bands:
        targets.append((band, points[:, column : column + band.width]))
        column += band.width
    if part.weights is not None and weights is not None:
        targets.append((part.weights, weights[:, None]))
    return targets


def _select_parts(
    settings: InputSettings, files: list[str]
) -> tuple[InputSettings, dict[str, Selection], bool]:
    """The first file with points settles the dataset and columns. Last: whether any are packed."""
    parts, rescaled = {}, False
    for path in files:
        with opened(path) as file:
            name = settings.dataset or sole_candidate(file, settings.columns)
            if name is None:
                continue
            part = select(file, name, settings.columns, settings.transpose, settings.weights)
            for dataset in {band.dataset for band in part.bands} if part else ():
                rescaled |= Packing.of(file[dataset]).rescales
        if part is not None:
            parts[path] = part
            settings = replace(settings, dataset=name, columns=[*part.members] or settings.columns)
    if not parts:
        what = f"no points under {settings.dataset}" if settings.dataset else "no points to read"
        others = f", nor have the other {len(files) - 1:,} files" if len(files) > 1 else ""
        with opened(files[0]) as file:
            raise UserError(f"{files[0]} has {what}{others}. {advice(file)}")
    return settings, parts, rescaled


def _missing_parts(patterns: list[str], files: list[str]) -> list[str]:
    """Refuse a glob that finds too few parts of a snapshot. Parts named one by one get a note."""
    with opened(files[0]) as file:
        declared = declared_parts(file)
    if declared <= len(files):
        return []
    fault = f"The header of {files[0]} says that the snapshot has {declared:,} files"
    if list(map(Path, patterns)) != list(map(Path, files)):
        raise UserError(
            f"{fault}, but input.path matches {len(files):,}. Find the others, or list the files "
            "to cluster only these."
        )
    return [f"{fault}; this job reads {len(files):,}."]


def _require_distinct(columns: list[int | str]) -> None:
    for column, count in Counter(map(str, columns)).items():
        if count > 1:
            raise UserError(f"input.columns has {column} twice. To stress it, use input.scale.")


def _require_right_way_round(settings: InputSettings, parts: dict[str, Selection]) -> None:
    path, tallest = max(parts.items(), key=lambda item: item[1].rows)
    width = tallest.stored_width or max(band.width for band in tallest.bands)
    if looks_transposed(tallest.rows, width) and sum(p.rows for p in parts.values()) < width:
        raise UserError(
            f"{settings.dataset} in {path} would be read as {tallest.rows} points of {width:,} "
            f"columns, so it is stored the other way round. Set input.transpose: "
            f"{str(not settings.transpose).lower()}."
        )


def _require_one_width(parts: dict[str, Selection]) -> None:
    widths = {part.width: path for path, part in parts.items() if part.rows}
    if len(widths) > 1:
        told = " but ".join(f"{width} in {path}" for width, path in list(widths.items())[:2])
        raise UserError(
            f"The files differ in their number of columns: {told}. Pick the same ones with "
            "input.columns, or set input.transpose if they are stored as (columns, rows)."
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
            f"round, set input.transpose: {str(not given.transpose).lower()}."
        )
    return notes
