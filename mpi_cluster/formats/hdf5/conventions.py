"""What each program must find in its HDF5 file to take a new column for one of its own."""

from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5t

from mpi_cluster.formats import astropy_header
from mpi_cluster.formats.hdf5.attributes import text_attribute
from mpi_cluster.formats.hdf5.producers import (
    dimension_of,
    field_categories,
    is_matlab,
    is_netcdf,
    is_pytable,
)
from mpi_cluster.formats.reader import LABEL_DESCRIPTION

MATLAB_CLASSES = {"float64": "double", "float32": "single", "bool": "logical"}
ASTROPY_HEADER = "__table_column_meta__"


@dataclass(frozen=True)
class NewColumns:
    home: Any  # the compound dataset or the group, which has the columns by now
    added: np.dtype[Any]
    points: Any  # a dataset of them
    row_axis: int

    @property
    def names(self) -> list[str]:
        return list(self.added.names or ())


def stored_type(dtype: np.dtype[Any], points: h5py.HLObject) -> h5t.TypeID:
    """HDF5 has no boolean, so each program has its own."""
    if dtype.kind == "b" and is_pytable(points):
        return h5t.STD_B8LE
    if dtype.kind == "b" and (is_matlab(points) or is_netcdf(points)):
        return h5t.STD_U8LE if is_matlab(points) else h5t.STD_I8LE
    return h5t.py_create(dtype, logical=True)


def register_columns(columns: NewColumns) -> None:
    of_groups = isinstance(columns.home, h5py.Group)
    of_tables = _pytables, _astropy, _older_anndata
    for register in (_anndata, _netcdf, _matlab, _swift) if of_groups else of_tables:
        register(columns)


def _anndata(it: NewColumns) -> None:
    kind = text_attribute(it.home, "encoding-type")
    for name in it.names if kind else ():
        it.home[name].attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    if kind == "dataframe":
        order = dict.fromkeys([*it.home.attrs["column-order"], *it.names])
        it.home.attrs["column-order"] = np.array([*order], h5py.string_dtype())


def _older_anndata(it: NewColumns) -> None:
    """Labels that replace a categorical field would be taken for its codes."""
    for name in it.names:
        if (categories := field_categories(it.home, name)) is not None:
            del it.home.file[categories.name]


def _netcdf(it: NewColumns) -> None:
    """Without its dimension, netCDF would give a variable the first one of that length."""
    for name in it.names:
        if (dimension := dimension_of(it.points, it.row_axis)) is not None:
            it.home[name].dims[0].attach_scale(dimension)
        if is_netcdf(it.points) and it.added[name].kind == "b":
            it.home[name].attrs["dtype"] = np.bytes_("bool")  # for xarray


def _matlab(it: NewColumns) -> None:
    for name in it.names if is_matlab(it.points) else ():
        kind, attributes = it.added[name].name, it.home[name].attrs
        attributes["MATLAB_class"] = np.bytes_(MATLAB_CLASSES.get(kind, kind))
        attributes.update({"MATLAB_int_decode": np.int32(1)} if kind == "bool" else {})
    if "MATLAB_fields" in it.home.attrs:  # a struct's, each as a list of letters
        old = [letters.tobytes() for letters in it.home.attrs["MATLAB_fields"]]
        names = dict.fromkeys([*old, *map(str.encode, it.names)])
        fields = np.empty(len(names), h5py.vlen_dtype(np.dtype("S1")))
        for place, encoded in enumerate(names):
            fields[place] = np.frombuffer(encoded, "S1")
        it.home.attrs["MATLAB_fields"] = fields


def _swift(it: NewColumns) -> None:
    """SWIFT's fields all state their unit. Make the new ones dimensionless."""
    if "U_L exponent" not in it.points.attrs:
        return
    for name in it.names:
        attributes = it.home[name].attrs
        attributes["Description"] = np.bytes_(LABEL_DESCRIPTION if name == it.names[0] else name)
        for key in it.points.attrs:
            if key.endswith(" exponent") or key.startswith("Conversion factor"):
                attributes[key] = np.full_like(it.points.attrs[key], key.startswith("Conversion"))
    if "NumberOfFields" in it.home.attrs:
        it.home.attrs.modify("NumberOfFields", [len(it.home)])


def _pytables(it: NewColumns) -> None:
    """PyTables numbers its names by field, and its defaults by column, nested ones last."""
    if not is_pytable(it.home):
        return
    dtype, attributes = it.home.dtype, it.home.attrs
    plain = [name for name in dtype.names if not dtype[name].names]
    for name in it.names:
        key, column = f"FIELD_{dtype.names.index(name)}_NAME", plain.index(name)
        defaults = sum(each.endswith("_FILL") for each in attributes)
        for later in reversed(range(column, 0 if key in attributes else defaults)):
            h5a.rename(it.home.id, b"FIELD_%d_FILL" % later, b"FIELD_%d_FILL" % (later + 1))
        attributes[key] = np.bytes_(name)
        if defaults:
            kind = np.uint8 if it.added[name].kind == "b" else it.added[name]
            attributes[f"FIELD_{column}_FILL"] = np.zeros((), kind)
        indices = it.home.parent.get(f"_i_{it.home.name.rpartition('/')[2]}", {})
        if name in indices:  # of the values that were replaced
            del indices[name]


def _astropy(it: NewColumns) -> None:
    """astropy's header is a dataset of lines, or in older files an attribute."""
    beside = it.home.file, f"{it.home.name}.{ASTROPY_HEADER}"
    for owner, key in [beside, (it.home.attrs, ASTROPY_HEADER)]:
        if key in owner:
            old = b"\n".join(np.asarray(owner[key], bytes).tolist()).decode()
            del owner[key]
            owner[key] = np.array(astropy_header.with_columns(old, it.added).encode().splitlines())
