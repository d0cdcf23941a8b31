"""Copying within HDF5 in the stored types.

By way of NumPy's, PyTables' booleans would become numbers, and full strings would lose a letter.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5s, h5t

from mpi_cluster.base.arrays import Array
from mpi_cluster.storage.opening import open_to_read, open_to_write

SPARE_BYTES = 1 << 20  # for HDF5's own records


def members_of(compound: h5t.TypeID) -> dict[str, h5t.TypeID]:
    places = range(compound.get_nmembers())
    return {compound.get_member_name(it).decode(): compound.get_member_type(it) for it in places}


def compound_of(dtype: Any, members: dict[str, h5t.TypeID]) -> h5t.TypeID:
    """A compound type of these members, at the offsets that `dtype` gives them."""
    compound = h5t.create(h5t.COMPOUND, dtype.itemsize)
    for name in dtype.names:
        compound.insert(name.encode(), dtype.fields[name][1], members[name])
    return compound


def in_memory(stored: h5t.TypeID) -> h5t.TypeID:
    """The type that moves values to and from an array of `stored.dtype` as they are."""
    dtype = stored.dtype
    if dtype.hasobject and dtype.names:
        return compound_of(dtype, {n: in_memory(it) for n, it in members_of(stored).items()})
    return h5t.py_create(dtype) if dtype.hasobject else stored


def has_bit_fields(node: h5py.HLObject) -> bool:
    """PyTables' booleans, which h5py cannot convert."""
    return isinstance(node, h5py.Dataset) and bool(node.id.get_type().detect_class(h5t.BITFIELD))


def read_rows(dataset: h5py.Dataset, start: int, stop: int) -> Array:
    rows = np.zeros((stop - start, *dataset.shape[1:]), dataset.dtype)
    dataset.id.read(*_spaces(dataset, start, stop), rows, in_memory(dataset.id.get_type()))
    return rows


def write_rows(dataset: h5py.Dataset, start: int, rows: Array) -> None:
    spaces = _spaces(dataset, start, start + len(rows))
    dataset.id.write(*spaces, rows, in_memory(dataset.id.get_type()))


def _spaces(dataset: h5py.Dataset, start: int, stop: int) -> tuple[h5s.SpaceID, h5s.SpaceID]:
    """The dataspaces of some rows: in memory, and in the file."""
    shape, stored = (stop - start, *dataset.shape[1:]), dataset.id.get_space()
    stored.select_hyperslab((start, *[0] * (dataset.ndim - 1)), shape)
    return h5s.create_simple(shape), stored


def copy_attributes(
    source: h5py.HLObject, target: h5py.HLObject, outdated: Callable[[str], Any] | None = None
) -> None:
    """Copy the attributes that the target lacks, unless they are `outdated`."""
    for name in source.attrs:
        if name in target.attrs or (outdated and outdated(name)):
            continue
        old = source.attrs.get_id(name)
        new = h5a.create(target.id, old.name, old.get_type(), old.get_space())
        if old.shape is not None:
            values = np.zeros(old.shape, old.dtype)
            old.read(values, in_memory(old.get_type()))
            new.write(values, in_memory(old.get_type()))


def restore_group(original: Path, draft: Path, path: str, outdated: Callable[[str], Any]) -> None:
    """Give a group that was written anew the members and attributes that it has lost."""
    require_room(draft, original.stat().st_size)
    with open_to_read(original) as file, open_to_write(draft, "r+") as copy:
        old, new = file[path], copy[path]
        for name in old:
            if name not in new and not outdated(name):
                link = old.get(name, getlink=True)
                if isinstance(link, h5py.HardLink):
                    old.copy(name, new)
                else:
                    new[name] = link
        copy_attributes(old, new, outdated)
        if "table" in old:
            copy_attributes(old["table"], new["table"], outdated)


def require_room(draft: Path, more: int) -> None:
    """Meet a full disk or quota here, since HDF5 would crash on it."""
    size = draft.stat().st_size
    with draft.open("r+b") as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), size, more + SPARE_BYTES)
        file.truncate(size)
