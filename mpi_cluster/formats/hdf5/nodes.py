"""What a name in an HDF5 file holds: an array, or a table with named members.

A table is a compound dataset or a group. An array is a numeric dataset, or one field of a
compound one, named as if that were a group: obsm/X_pca.
"""

import posixpath
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import h5py
import numpy as np

from mpi_cluster.formats.hdf5.bands import Band
from mpi_cluster.formats.hdf5.producers import (
    codes_of,
    column_order,
    field_categories,
    is_bookkeeping,
    is_matlab,
    values_of,
    why_unreadable,
)


@dataclass(frozen=True)
class TableNode:
    """A group or a compound dataset, seen as a table whose columns are its members."""

    path: str
    node: h5py.Group | h5py.Dataset
    transpose: bool | None  # None: as the file says

    @cached_property
    def names(self) -> list[str]:
        """The names of all members, numeric or not."""
        if isinstance(self.node, h5py.Group):
            return column_order(self.node)
        return list(self.node.dtype.names)

    def member(self, name: str) -> Band | None:
        """A member that holds numbers. Here (1, n) is a column, as MATLAB writes one."""
        if isinstance(self.node, h5py.Dataset):
            return _field(self.path, self.node, name)
        dataset, path = self.node.get(name), posixpath.join(self.path, name)
        if not isinstance(dataset, h5py.Dataset):
            values = values_of(dataset)
            if values is dataset or not _is_numeric(values.dtype):
                return None
            return Band(path, None, 0, len(values), range(1), values.dtype)
        flat = dataset.ndim == 2 and 1 in dataset.shape
        transpose = dataset.shape[0] == 1 if flat else self.transpose
        return _array(path, dataset, transpose)

    def text(self, name: str) -> Band | None:
        """A member with a text or a date for each row."""
        if isinstance(self.node, h5py.Dataset):
            if name not in self.names:
                return None
            is_coded = field_categories(self.node, name) is not None
            dtype = h5py.string_dtype() if is_coded else self.node.dtype[name]
            band = Band(self.path, name, 0, len(self.node), range(1), dtype)
            return band if is_text(dtype) else None
        node, path = values_of(self.node.get(name)), posixpath.join(self.path, name)
        if coded := codes_of(node):
            return Band(path, None, 0, len(coded[0]), range(1), h5py.string_dtype())
        if not isinstance(node, h5py.Dataset) or not is_text(_dtype(node)):
            return None
        letters = node.ndim == 2 and node.dtype == "S1"  # as netCDF has text
        column = node.ndim == 1 or letters or node.shape[1:] == (1,)
        return Band(path, None, 0, len(node), range(1), node.dtype) if column else None

    @cached_property
    def data(self) -> dict[str, Band]:
        """The members that hold numbers."""
        return {name: band for name in self.names if (band := self.member(name))}

    def with_rows(self, rows: int) -> dict[str, Band]:
        """The members of this length, whatever they hold."""
        bands = {n: self.member(n) or self.text(n) or self._other(n) for n in self.names}
        return {
            name: band for name, band in bands.items() if band and band.rows == rows and band.width
        }

    def _other(self, name: str) -> Band | None:
        """A member that is neither numbers nor text, such as a nested record or ragged lists."""
        if isinstance(self.node, h5py.Dataset):
            dtype = self.node.dtype[name]
            return Band(self.path, name, 0, len(self.node), range(prod(dtype.shape)), dtype.base)
        node = self.node.get(name)
        if not isinstance(node, h5py.Dataset) or node.ndim != 1 or not node.dtype.hasobject:
            return None
        return Band(posixpath.join(self.path, name), None, 0, len(node), range(1), node.dtype)


def find(file: h5py.File, name: str, transpose: bool | None) -> Band | TableNode | None:
    """What `name` holds, or None where it is absent or cannot be points."""
    path = posixpath.normpath("/" + name.strip("/"))
    node = file.get(path)
    if node is None:
        parent, field = posixpath.split(path)
        owner = file.get(parent)
        return _field(parent, owner, field) if _is_compound(owner) else None
    if isinstance(node, h5py.Group) and (why_unreadable(node) or is_bookkeeping(node)):
        return None
    if isinstance(node, h5py.Group) or _is_compound(node):
        return TableNode(path, node, transpose)
    return _array(path, node, transpose) if isinstance(node, h5py.Dataset) else None


def looks_transposed(rows: int, width: int) -> bool:
    """Whether a shape is surely (columns, rows).

    Up to 4 rows are x, y, z and a time. Five embeddings of 300 columns are plausible, and so is any
    width that embeddings have, up to 4,096.
    """
    return (0 < rows <= 4 and width > 32) or (width > 4096 and width > 100 * rows > 0)


def is_text(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "M" or h5py.check_string_dtype(dtype) is not None


def describe(node: Any) -> str:
    """A few words on what a node holds, for messages."""
    if is_bookkeeping(node) or is_bookkeeping(node.parent):
        return "codes, text or a placeholder, by its attributes"
    if not isinstance(node, h5py.Dataset):
        return "not a dataset"
    dtype = _dtype(node)
    kind = "text or objects" if dtype.kind in "OS" else "records" if dtype.names else dtype.name
    return f"shape {node.shape}, {kind}"


def _array(path: str, dataset: h5py.Dataset, transpose: bool | None) -> Band | None:
    dtype = _dtype(dataset)
    if not _is_numeric(dtype) or dataset.ndim not in ((1,) if dtype.shape else (1, 2)):
        return None
    if why_unreadable(dataset) or is_bookkeeping(dataset) or is_bookkeeping(dataset.parent):
        return None
    if transpose is None and dataset.ndim == 2 and is_matlab(dataset):
        # MATLAB's rows are the points, unless they are plainly the coordinates.
        transpose = dataset.shape[1] > 1 and not looks_transposed(*dataset.shape[::-1])
    axis = int(bool(transpose) and dataset.ndim == 2)
    width = dataset.shape[1 - axis] if dataset.ndim == 2 else prod(dtype.shape)
    return Band(path, None, axis, dataset.shape[axis], range(width), dtype.base)


def _field(path: str, dataset: h5py.Dataset, name: str) -> Band | None:
    records = dataset.dtype
    if name not in records.fields or not _is_numeric(records[name]):
        return None
    if field_categories(dataset, name) is not None:
        return None
    return Band(path, name, 0, len(dataset), range(prod(records[name].shape)), records[name].base)


def _dtype(dataset: h5py.Dataset) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = dataset.dtype
    except (TypeError, ValueError):  # an HDF5 type that NumPy lacks
        return np.dtype(object)
    return dtype


def _is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.base.kind in "biuf"


def _is_compound(node: Any) -> bool:
    return isinstance(node, h5py.Dataset) and node.ndim == 1 and bool(_dtype(node).names)
