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

from mpi_cluster.storage.bands import Band


@dataclass(frozen=True)
class Table:
    path: str
    node: h5py.Group | h5py.Dataset
    transpose: bool

    @cached_property
    def names(self) -> list[str]:
        """Of all members, numeric or not."""
        if isinstance(self.node, h5py.Group):
            return [name for name in self.node if isinstance(name, str)]
        return list(self.node.dtype.names)

    def member(self, name: str) -> Band | None:
        """A member that holds numbers. Here (1, n) is a column, as MATLAB writes one."""
        if isinstance(self.node, h5py.Dataset):
            return _field(self.path, self.node, name)
        dataset = self.node.get(name)
        if not isinstance(dataset, h5py.Dataset):
            return None
        flat = dataset.ndim == 2 and 1 in dataset.shape
        transpose = dataset.shape[0] == 1 if flat else self.transpose
        return _array(posixpath.join(self.path, name), dataset, transpose)

    @cached_property
    def data(self) -> dict[str, Band]:
        """The numeric members, without those that only serve the file's format."""
        members = {name: self.member(name) for name in self.names}
        return {
            name: band
            for name, band in members.items()
            if band and (band.field or not _is_bookkeeping(self.node[name]))
        }


def find(file: h5py.File, name: str, transpose: bool) -> Band | Table | None:
    """What `name` holds, or None where it is absent or cannot be points."""
    path = posixpath.normpath("/" + name.strip("/"))
    node = file.get(path)
    if node is None:
        parent, field = posixpath.split(path)
        owner = file.get(parent)
        return _field(parent, owner, field) if _is_compound(owner) else None
    if isinstance(node, h5py.Group) or _is_compound(node):
        return Table(path, node, transpose)
    return _array(path, node, transpose) if isinstance(node, h5py.Dataset) else None


def describe(node: Any) -> str:
    """A few words on what a node holds, for messages."""
    if not isinstance(node, h5py.Dataset):
        return "not a dataset"
    dtype = _dtype(node)
    kind = "text or objects" if dtype.kind in "OS" else "records" if dtype.names else dtype.name
    return f"shape {node.shape}, {kind}"


def is_pandas_store(group: Any) -> bool:
    return isinstance(group, h5py.Group) and "pandas_type" in group.attrs


def _array(path: str, dataset: h5py.Dataset, transpose: bool) -> Band | None:
    dtype = _dtype(dataset)
    if not _is_numeric(dtype) or dataset.ndim not in ((1,) if dtype.shape else (1, 2)):
        return None
    axis = int(transpose and dataset.ndim == 2)
    width = dataset.shape[1 - axis] if dataset.ndim == 2 else prod(dtype.shape)
    return Band(path, None, axis, dataset.shape[axis], range(width), dtype.base)


def _field(path: str, dataset: h5py.Dataset, name: str) -> Band | None:
    records = dataset.dtype
    if name not in records.fields or not _is_numeric(records[name]):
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


def _is_bookkeeping(dataset: h5py.Dataset) -> bool:
    """netCDF's bare dimensions, and MATLAB's text and empty arrays."""
    attributes = dataset.attrs
    if "MATLAB_class" in attributes:
        return "MATLAB_empty" in attributes or "char" in str(attributes["MATLAB_class"])
    return "NAME" in attributes and "not a netCDF variable" in str(attributes["NAME"])
