"""An HDF5 input with labels: fields of a compound table, or datasets of a group."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5o, h5p, h5t

from mpi_cluster.formats.hdf5.bands import Band
from mpi_cluster.formats.hdf5.conventions import NewColumns, register_columns, stored_type
from mpi_cluster.formats.hdf5.files import prepare_to_read
from mpi_cluster.formats.hdf5.producers import is_matlab
from mpi_cluster.formats.hdf5.verbatim import (
    compound_of,
    copy_attributes,
    members_of,
    read_rows,
    require_room,
    write_rows,
)
from mpi_cluster.formats.reader import Added, row_ranges
from mpi_cluster.formats.records import extended, with_fields
from mpi_cluster.storage.opening import open_to_read, open_to_write

CHUNK_ROWS = 1 << 16  # such a chunk fits HDF5's default cache


def write_labelled(path: Path, home: str, points: Band, added: Added, draft: Path) -> None:
    """Copy the file, and add the columns to the group or compound dataset at `home`."""
    shutil.copyfile(path, draft)
    with open_to_read(path) as file:
        old, model = file[home], file[points.dataset]
        compound = isinstance(old, h5py.Dataset)
        row_bytes = added.dtype.itemsize + (old.dtype.itemsize if compound else 0)
        require_room(draft, points.rows * row_bytes)
        with open_to_write(draft, "r+") as copy:
            if compound:
                _add_fields(old, copy, home, added)
            else:
                _add_datasets(copy[home], model, points, added)
            same = copy.get(points.dataset, model)
            register_columns(NewColumns(copy[home], added.dtype, same, points.row_axis))


def _add_fields(old: h5py.Dataset, copy: h5py.File, home: str, added: Added) -> None:
    """Write a compound dataset anew, keeping its types, chunks, filters and attributes."""
    dtype, members = extended(old.dtype, added.dtype), members_of(old.id.get_type())
    members |= {name: stored_type(added.dtype[name], old) for name in added.names}
    stored, storage = compound_of(dtype, members), _storage(old, added)
    prepare_to_read(old)
    del copy[home]
    copy[home] = new = h5py.Dataset(h5d.create(copy.id, None, stored, old.id.get_space(), storage))
    copy_attributes(old, new)
    for low, high in row_ranges(len(old), dtype.itemsize):
        write_rows(new, low, with_fields(read_rows(old, low, high), dtype, added.take(high - low)))


def _storage(old: h5py.Dataset, added: Added) -> h5p.PropDCID:
    storage = before = old.id.get_create_plist()
    if not set(added.names).isdisjoint(old.dtype.names):  # its fill value may fit no longer
        storage = h5p.create(h5p.DATASET_CREATE)
        for place in range(before.get_nfilters()):
            storage.set_filter(*before.get_filter(place)[:3])
    if old.chunks:  # again, since the layout holds the size of a row
        storage.set_chunk(old.chunks)
    else:  # and not compact, which the longer rows may not fit
        storage.set_layout(h5d.CONTIGUOUS)
    return storage


def _add_datasets(group: h5py.Group, model: Any, points: Band, added: Added) -> None:
    """Add a dataset for each column. It is resizable if the points are, as netCDF may need."""
    shape: tuple[int, ...] = (points.rows,)
    storage: dict[str, Any] = {}
    if is_matlab(model):  # a column, unless the points' own vectors are rows
        shape = model.shape if model.size == points.rows else (1, points.rows)
    elif isinstance(model, h5py.Dataset) and model.maxshape[points.row_axis] is None:
        storage = {"maxshape": (None,), "chunks": (min(max(points.rows, 1), CHUNK_ROWS),)}
    for name in added.names:
        if name in group:
            _remove(group, name)
        group.create_dataset(name, shape, stored_type(added.dtype[name], model).dtype, **storage)
    for low, high in row_ranges(points.rows, added.dtype.itemsize):
        values, rows = added.take(high - low), tuple(np.s_[low:high] if n > 1 else 0 for n in shape)
        for name in added.names if high else ():
            group[name][rows] = values[name].astype(group[name].dtype)


def _remove(group: h5py.Group, name: str) -> None:
    for dimension in getattr(group[name], "dims", ()):
        for scale in dimension.values():
            dimension.detach_scale(scale)
    del group[name]


def is_self_contained(file: h5py.File) -> bool:
    """Whether a copy in another folder would still find all its data."""

    def elsewhere(name: str, link: Any) -> bool | None:
        if isinstance(link, h5py.ExternalLink):
            return True
        node = file.get(name)
        return (isinstance(node, h5py.Dataset) and bool(node.is_virtual or node.external)) or None

    return not file.visititems_links(elsewhere)


def is_referred_to(target: h5py.HLObject) -> bool:
    """Whether a second name or a reference would be left behind if it were written anew."""
    file = target.file

    def refers(_: str, node: Any) -> bool | None:
        return any(each and file[each] == target for each in _references(node)) or None

    if h5o.get_info(target.id).rc > 1 or "DIMENSION_LIST" in target.attrs:
        return True
    return bool(refers("/", file) or file.visititems(refers))


def _references(node: Any) -> Iterator[h5py.Reference]:
    def holds_some(stored: Any) -> bool:
        return stored.shape is not None and stored.get_type().get_class() == h5t.REFERENCE

    for name in node.attrs:
        yield from np.ravel(node.attrs[name]) if holds_some(node.attrs.get_id(name)) else ()
    if isinstance(node, h5py.Dataset) and holds_some(node.id):
        yield from np.ravel(node[()])
