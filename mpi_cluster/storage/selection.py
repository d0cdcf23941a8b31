"""From the user's names for a dataset, its columns and its weights, to the bands of one file."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

import h5py

from mpi_cluster.errors import UserError
from mpi_cluster.storage.bands import Band
from mpi_cluster.storage.candidates import advice, candidates, listing
from mpi_cluster.storage.files import require_readable
from mpi_cluster.storage.layouts import Table, describe, find, is_pandas_store

Columns = Sequence[int | str]


@dataclass(frozen=True)
class Selection:
    bands: tuple[Band, ...]
    members: tuple[str, ...]  # of a table: one name for each band
    weights: Band | None
    stored_width: int  # of an array, before columns are picked; 0 for a table

    @property
    def rows(self) -> int:
        return self.bands[0].rows

    @property
    def width(self) -> int:
        return sum(band.width for band in self.bands)

    @property
    def column_names(self) -> list[str]:
        if not self.members:
            return [f"column {index}" for index in self.bands[0].indices]
        return [
            name if band.width == 1 else f"{name}[{index}]"
            for name, band in zip(self.members, self.bands, strict=True)
            for index in band.indices
        ]


def sole_candidate(file: h5py.File, columns: Columns | None) -> str | None:
    """The dataset to read where none is named, or None where the file offers nothing."""
    found = candidates(file)
    names = {str(column) for column in columns or []}
    named = [each for each in found if names and names <= set(each.members)]
    if names and not named:  # as where the columns are arrays: obsm and [X_umap]
        homes = {posixpath.dirname(e.path) for e in found if posixpath.basename(e.path) in names}
        if len(homes) == 1 and all(isinstance(column, str) for column in columns or []):
            return homes.pop()
    likely = named or [each for each in found if not each.minor] or found
    if len({each.path for each in likely}) > 1:
        raise UserError(f"Set input.dataset: {file.filename} has several. {advice(file)}")
    return likely[0].path if likely else None


def select(
    file: h5py.File, name: str, columns: Columns | None, transpose: bool, weights: int | str | None
) -> Selection | None:
    """None where the file lacks the dataset, as the empty parts of a snapshot do."""
    held = find(file, name, transpose)
    if is_pandas_store(file.get(name)):
        raise UserError(f"{file.filename} cannot be read as it is. {advice(file)}")
    if held is None and (node := file.get(name)) is not None:
        raise UserError(
            f"{name} in {file.filename} ({describe(node)}) is not an array of real numbers with "
            f"one or two dimensions. {advice(file)}"
        )
    if held is None:
        _refuse_broken_link(file, name)
        return None
    if isinstance(held, Band):
        chosen = Selection((_pick_indices(file, held, columns, weights),), (), None, held.width)
    elif members := _pick_members(file, held, columns, weights):
        chosen = Selection(tuple(members.values()), tuple(members), None, 0)
    else:
        return None
    if weights is not None:
        chosen = replace(chosen, weights=_pick_weights(file, held, weights))
    _require_sound(file, [*chosen.bands, *filter(None, [chosen.weights])])
    return chosen


def _refuse_broken_link(file: h5py.File, name: str) -> None:
    """A link to a lost file must not pass for an empty part."""
    path = ""
    for step in filter(None, name.split("/")):
        path += f"/{step}"
        if not isinstance(file.get(posixpath.dirname(path)), h5py.Group):
            return
        link = file.get(path, getlink=True)
        if link is not None and file.get(path) is None:
            target = getattr(link, "filename", "its target")
            raise UserError(
                f"{path} in {file.filename} cannot be opened: {target} is missing or damaged."
            )


def _pick_indices(
    file: h5py.File, array: Band, columns: Columns | None, weights: int | str | None
) -> Band:
    if columns is None:
        if isinstance(weights, int):
            return replace(array, indices=tuple(i for i in array.indices if i != weights))
        return array
    indices = tuple(_index(file, array, column, "columns") for column in columns)
    whole = len(indices) == array.width and indices == tuple(array.indices)
    return array if whole else replace(array, indices=indices)


def _index(file: h5py.File, array: Band, column: int | str, key: str) -> int:
    if isinstance(column, str) or column >= array.width:
        raise UserError(
            f"input.{key} has {column!r}, but the columns of {array.name} in {file.filename} are "
            f"numbered from 0 to {array.width - 1}. {advice(file)}"
        )
    return column


def _pick_members(
    file: h5py.File, table: Table, columns: Columns | None, weights: int | str | None
) -> dict[str, Band]:
    if columns is None:
        members = {name: band for name, band in table.data.items() if name != weights}
        # Mixed types mean identifiers, counts or flags among the coordinates.
        if len({(band.rows, band.width, band.dtype) for band in members.values()}) > 1 or (
            len(members) > 1 and any(band.width > 1 for band in members.values())
        ):
            raise UserError(
                f"Set input.columns: {table.path} in {file.filename} has members of several kinds "
                f"({listing(list(members))}). {advice(file)}"
            )
        return members
    names = [str(column) for column in columns]
    if not table.data and not set(names) & set(table.names):
        return {}
    return {name: _member(file, table, name) for name in names}


def _member(file: h5py.File, table: Table, name: str) -> Band:
    if band := table.member(name):
        return band
    where = f"{table.path} in {file.filename}"
    if name in table.names:
        raise UserError(f"Column {name} of {where} does not hold numbers. {advice(file)}")
    lower_case = {each.lower(): each for each in table.data}
    close = get_close_matches(name.lower(), lower_case, n=1)
    hint = f" Did you mean {lower_case[close[0]]}?" if close else ""
    raise UserError(f"{where} has no column named {name}.{hint} {advice(file)}")


def _pick_weights(file: h5py.File, held: Band | Table, weights: int | str) -> Band:
    """A column of the points' own dataset, a dataset beside it, or one named from the root."""
    if isinstance(held, Band) and isinstance(weights, int):
        return replace(held, indices=(_index(file, held, weights, "weights"),))
    home = held.path if isinstance(held, Table) else held.name
    for folder in (home, posixpath.dirname(home), "/"):
        parent, name = posixpath.split(posixpath.join(folder, str(weights)))
        table = find(file, parent, False)
        if isinstance(table, Table) and (band := table.member(name)):
            if band.width != 1:
                raise UserError(f"input.weights must be one column; {band.name} has {band.width}.")
            return band
    raise UserError(
        f"input.weights: {file.filename} has no numeric dataset or field named {weights}. "
        f"{advice(file)}"
    )


def _require_sound(file: h5py.File, bands: list[Band]) -> None:
    for band in bands:
        if band.rows != bands[0].rows:
            raise UserError(
                f"In {file.filename}, {bands[0].name} has {bands[0].rows:,} rows but {band.name} "
                f"has {band.rows:,}. Name columns and weights of one length."
            )
    for name in {band.dataset for band in bands}:
        require_readable(file[name])
