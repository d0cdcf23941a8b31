"""From the user's names for a dataset and its columns to the bands of one file."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

import h5py

from mpi_cluster.base.parameters import listed
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.formats.fields import NoSuchColumn, match_name
from mpi_cluster.formats.files import naming
from mpi_cluster.formats.hdf5.bands import Band
from mpi_cluster.formats.hdf5.candidates import (
    Candidate,
    advice,
    candidates,
    out_of_reach,
    require_reachable,
)
from mpi_cluster.formats.hdf5.nodes import TableNode, describe, find
from mpi_cluster.formats.hdf5.producers import annotations_of, is_matlab
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.points.coordinate_names import named_coordinates

ColumnNames = Sequence[int | str]


@dataclass(frozen=True)
class PointBands:
    bands: tuple[Band, ...]
    members: tuple[str, ...]  # of a table: one name for each band
    stored_width: int  # of an array, before columns are picked; 0 for a table

    @property
    def rows(self) -> int:
        return self.bands[0].rows


def sole_candidate(file: h5py.File, columns: ColumnNames | None, roles: ColumnNames) -> str | None:
    """The dataset to read where none is named, or None where the file offers nothing."""
    found = candidates(file)
    found = [c for c in found if not _all_taken(c, roles)] or found
    names = {str(column) for column in columns or []}
    named = [
        it for it in found if names and all(match_name(n, it.members) in it.members for n in names)
    ]
    if names and not named:  # as where the columns are arrays: obsm and [X_umap]
        homes = {posixpath.dirname(e.path) for e in found if posixpath.basename(e.path) in names}
        if len(homes) == 1 and all(isinstance(column, str) for column in columns or []):
            return homes.pop()
    likely = named or [each for each in found if not each.minor] or found
    unsure = likely and not named and not likely[0].named_as_points and out_of_reach(file)
    if unsure or len({each.path for each in likely}) > 1:
        raise UserError(f"Set input.dataset: {file.filename} has several. {advice(file)}")
    return likely[0].path if likely else None


def select(file: h5py.File, name: str, settings: InputSettings) -> PointBands | None:
    """The coordinates. None where the file lacks the dataset, as empty parts of a snapshot do."""
    columns, transpose, roles = settings.columns, settings.transpose, settings.roles
    require_reachable(file, name)
    held = find(file, name, transpose)
    if held is None and (node := file.get(name)) is not None:
        raise UserError(
            f"{name} in {file.filename} ({describe(node)}) is not an array of real numbers with "
            f"one or two dimensions. {advice(file)}"
        )
    if held is None:
        return None
    if isinstance(held, Band):
        whole = [held]
        chosen = PointBands((_pick_indices(file, held, columns, roles),), (), held.width)
    elif members := _pick_members(file, held, columns, roles):
        whole = list(members.values())
        chosen = PointBands(tuple(whole), tuple(members), 0)
    else:
        return None
    for band in whole:
        _require_same_length(file, whole[0], band)
        if transpose is None:
            _require_clear_orientation(file, band)
    return chosen


def select_column(
    file: h5py.File, dataset: str, transpose: bool | None, points: Band, name: int | str
) -> Band:
    held = find(file, dataset, transpose)
    if isinstance(held, Band) and isinstance(name, int):
        return replace(held, indices=(_index(file, held, name),))
    annotations = listed(annotations_of(file, points.name, points.row_axis))
    for path in [*(posixpath.join(it, str(name)) for it in annotations), *places_of(dataset, name)]:
        require_reachable(file, path)
        table = find(file, posixpath.dirname(path), transpose)
        if not isinstance(table, TableNode):
            continue
        last = match_name(posixpath.basename(path), table.names)
        if band := table.member(last) or table.text(last):
            _require_same_length(file, points, band)
            return band
    raise NoSuchColumn(
        f"{file.filename} has no numeric dataset or field named {name}, nor one of text. "
        f"{advice(file)}"
    )


def places_of(dataset: str, name: int | str) -> list[str]:
    """Where a column may be: within the points' dataset, beside it, or named from the root."""
    home = posixpath.join("/", dataset.strip("/"))
    return [posixpath.join(folder, str(name)) for folder in (home, posixpath.dirname(home), "/")]


def _taken(path: str, among: list[str], roles: ColumnNames) -> bool:
    places = (place for name in roles for place in places_of(posixpath.dirname(path), name))
    return path in (match_name(place, among) for place in places)


def _all_taken(candidate: Candidate, roles: ColumnNames) -> bool:
    paths = [posixpath.join(candidate.path, name) for name in candidate.members]
    return all(_taken(path, paths, roles) for path in paths or [candidate.path])


def _pick_indices(
    file: h5py.File, array: Band, columns: ColumnNames | None, roles: ColumnNames
) -> Band:
    if columns is None:
        if any(isinstance(each, int) for each in roles):
            return replace(array, indices=tuple(i for i in array.indices if i not in roles))
        return array
    with naming("input.columns"):
        indices = tuple(_index(file, array, column) for column in columns)
    whole = len(indices) == array.width and indices == tuple(array.indices)
    return array if whole else replace(array, indices=indices)


def _index(file: h5py.File, array: Band, column: int | str) -> int:
    if isinstance(column, str) or column >= array.width:
        raise UserError(
            f"There is no column {column!r}: those of {array.name} in {file.filename} are "
            f"numbered from 0 to {array.width - 1}. {advice(file)}"
        )
    return column


def _pick_members(
    file: h5py.File, table: TableNode, columns: ColumnNames | None, roles: ColumnNames
) -> dict[str, Band]:
    for name in table.names if columns is None else map(str, columns):
        if isinstance(table.node, h5py.Group) and (columns or table.node.get(name) is None):
            require_reachable(file, posixpath.join(table.path, name))
    if columns is None:
        paths = [band.name for band in table.data.values()]
        members = {n: it for n, it in table.data.items() if not _taken(it.name, paths, roles)}
        # Mixed types mean identifiers, counts or flags among the coordinates.
        if len({(band.rows, band.width, band.dtype) for band in members.values()}) > 1 or (
            len(members) > 1 and any(band.width > 1 for band in members.values())
        ):
            raise UserError(
                f"Set input.columns: {table.path} in {file.filename} has members of several kinds "
                f"({listing(list(members))}). {advice(file)}"
            )
        named = named_coordinates(dict.fromkeys(members, 1))
        if 0 < len(named) < len(members):
            raise UserError(
                f"Set input.columns: {table.path} in {file.filename} has more than "
                f"{listing(named)}. {advice(file)}"
            )
        return members
    names = [match_name(str(column), table.names) for column in columns]
    if not table.data and not set(names) & set(table.names):
        return {}
    return {name: _member(file, table, name) for name in names}


def _member(file: h5py.File, table: TableNode, name: str) -> Band:
    if band := table.member(name):
        return band
    where = f"{table.path} in {file.filename}"
    if name in table.names:
        raise UserError(f"Column {name} of {where} does not hold numbers. {advice(file)}")
    lower_case = {each.lower(): each for each in table.data}
    close = get_close_matches(name.lower(), lower_case, n=1)
    hint = f" Did you mean {lower_case[close[0]]}?" if close else ""
    raise UserError(f"{where} has no column named {name}.{hint} {advice(file)}")


def _require_same_length(file: h5py.File, first: Band, band: Band) -> None:
    if band.rows != first.rows:
        raise UserError(
            f"In {file.filename}, {first.name} has {first.rows:,} rows but {band.name} has "
            f"{band.rows:,}. Name columns of one length."
        )


def _require_clear_orientation(file: h5py.File, band: Band) -> None:
    """MATLAB's users keep points in rows and in columns, so a wide matrix could be either."""
    if band.row_axis == 1 and band.rows < band.width and is_matlab(file[band.dataset]):
        raise UserError(
            f"{band.name} in {file.filename} is a {band.rows:,} by {band.width:,} MATLAB matrix. "
            f"Set input.transpose: true for {band.rows:,} points, or false for {band.width:,}."
        )
