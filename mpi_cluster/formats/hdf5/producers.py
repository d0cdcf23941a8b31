"""What MATLAB, AnnData, netCDF and others say of the things that they put into an HDF5 file."""

import posixpath

import h5py

from mpi_cluster.formats.hdf5.attributes import text_attribute

SPARSE_MEMBERS = ({"data", "indices", "indptr"}, {"data", "ir", "jc"})
NULLABLE_COLUMNS = {"nullable-integer", "nullable-boolean", "nullable-string-array"}
CODED_COLUMNS = {"categorical", *NULLABLE_COLUMNS}
# AnnData's points are its observations. These have a row for each variable, or none.
VARIABLES = {"var", "varm", "varp", "raw.var", "raw.varm"}
NOT_OBSERVATIONS = {*VARIABLES, "obsp", "uns"}


def is_pandas_store(node: h5py.HLObject | None) -> bool:
    return isinstance(node, h5py.Group) and "pandas_type" in node.attrs


def is_matlab(dataset: h5py.Dataset) -> bool:
    """Whether MATLAB wrote it, and so stored it with its axes reversed."""
    return "MATLAB_class" in dataset.attrs


def is_netcdf(dataset: h5py.Dataset) -> bool:
    return "_NCProperties" in dataset.file.attrs or "_Netcdf4Dimid" in dataset.attrs


def is_pytable(node: h5py.HLObject) -> bool:
    return text_attribute(node, "CLASS") == "TABLE"


def dimension_of(node: h5py.HLObject, axis: int) -> h5py.Dataset | None:
    """The dimension scale of an axis, which is netCDF's dimension."""
    if not isinstance(node, h5py.Dataset):
        return None
    return node if node.is_scale and not axis else next(iter(node.dims[axis].values()), None)


def why_unreadable(node: h5py.HLObject) -> str | None:
    """What a node is and how to convert it, if its stored numbers are not its values."""
    if is_pandas_store(node):
        return "a pandas store: name it with input.key, not input.dataset"
    if "MATLAB_object_decode" in node.attrs:
        return (
            f"a MATLAB {text_attribute(node, 'MATLAB_class')}, which only MATLAB can read: save "
            "its numbers as a matrix, as in `X = table2array(T); save('X.mat', 'X', '-v7.3')`"
        )
    if isinstance(node, h5py.Group) and any(all(map(node.get, m)) for m in SPARSE_MEMBERS):
        return "a sparse matrix: save it dense, or save a reduction such as its PCA"
    return None


def is_bookkeeping(node: h5py.HLObject) -> bool:
    """Numbers that stand for no quantity: bare dimensions, text, codes and empty arrays."""
    return (
        "MATLAB_empty" in node.attrs
        or text_attribute(node, "MATLAB_class") == "char"
        or "not a netCDF variable" in text_attribute(node, "NAME")
        or text_attribute(node, "encoding-type") in CODED_COLUMNS
        or isinstance(node.attrs.get("categories"), h5py.Reference)
    )


def codes_of(node: h5py.HLObject | None) -> tuple[h5py.Dataset, h5py.HLObject] | None:
    """The codes and the categories of AnnData's categorical column. A code of -1 is missing."""
    if isinstance(node, h5py.Group) and text_attribute(node, "encoding-type") == "categorical":
        return node["codes"], node["categories"]
    older = node.attrs.get("categories") if isinstance(node, h5py.Dataset) else None
    return (node, node.file[older]) if node and isinstance(older, h5py.Reference) else None


def field_categories(table: h5py.Dataset, field: str) -> h5py.Dataset | None:
    """The categories of a compound dataset's field, as AnnData stored them before 0.7."""
    if table.name not in ("/obs", "/var") or not _is_frame(table) or table.dtype[field].kind != "i":
        return None
    categories = table.file.get(f"uns/{field}_categories")
    if not isinstance(categories, h5py.Dataset):
        return None
    # Both tables may have a field of one name. As in anndata, it is of those whose codes fit.
    codes = table.fields(field)[()]
    return categories if ((codes >= -1) & (codes < categories.size)).all() else None


def values_of(node: h5py.HLObject) -> h5py.HLObject:
    """The dataset of values within AnnData's nullable column. Any other node is returned as is."""
    nullable = isinstance(node, h5py.Group) and "mask" in node
    nullable = nullable and text_attribute(node, "encoding-type") in NULLABLE_COLUMNS
    return node["values"] if nullable else node


def annotations_of(file: h5py.File, path: str, row_axis: int) -> str | None:
    """AnnData's table for the rows of an array: `obs`, or `var` where the points are variables."""
    steps = path.strip("/").split("/")
    table = "var" if bool(row_axis) == VARIABLES.isdisjoint(steps) else "obs"
    for depth in reversed(range(0 if "uns" in steps else len(steps))):  # MuData nests several
        root = posixpath.join("/", *steps[:depth])
        found = [file.get(posixpath.join(root, name)) for name in (table, "var")]
        if all(map(_is_frame, found)):
            return posixpath.join(root, table)
    return None


def _is_frame(node: h5py.HLObject | None) -> bool:
    if isinstance(node, h5py.Dataset):  # before AnnData 0.7
        return node.id.get_type().get_class() == h5py.h5t.COMPOUND and "X" in node.parent
    return node is not None and text_attribute(node, "encoding-type") == "dataframe"


def holds_no_points(file: h5py.File, path: str) -> bool:
    """Whether a path is a program's own storage, which may have arrays but never points."""
    steps = path.strip("/").split("/")
    anndata = not NOT_OBSERVATIONS.isdisjoint(steps) and "obs" in file and "var" in file
    return anndata or steps[-1].startswith(("#", "_i_")) or steps[-1] == "__categories"


def column_order(group: h5py.Group) -> list[str]:
    """A group's names. AnnData records their order, and which of them is the index."""
    names = [name for name in group if isinstance(name, str)]
    if text_attribute(group, "encoding-type") != "dataframe":
        return names
    order = [text_attribute(group, "_index"), *group.attrs.get("column-order", names)]
    return [name for name in dict.fromkeys(order) if name in names]
