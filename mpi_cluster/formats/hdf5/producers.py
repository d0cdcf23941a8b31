"""What MATLAB, AnnData, netCDF and pandas say of the things that they put into an HDF5 file."""

import h5py

from mpi_cluster.formats.hdf5.encoding import text_attribute

SPARSE_MEMBERS = ({"data", "indices", "indptr"}, {"data", "ir", "jc"})
CODED_COLUMNS = {"categorical", "nullable-integer", "nullable-boolean"}
# AnnData's points are its observations. These have a row for each variable, or none.
NOT_OBSERVATIONS = {"var", "varm", "varp", "obsp", "uns", "raw.var", "raw.varm"}


def is_pandas_store(node: h5py.HLObject | None) -> bool:
    return isinstance(node, h5py.Group) and "pandas_type" in node.attrs


def is_matlab(dataset: h5py.Dataset) -> bool:
    """If so, it is stored with its axes reversed."""
    return "MATLAB_class" in dataset.attrs


def disguise(node: h5py.HLObject) -> str | None:
    """For data whose stored numbers are not its values: what it is, and how to get at them."""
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


def is_categorical(node: h5py.HLObject | None) -> bool:
    """AnnData's: its `codes` are places among its `categories`, or -1."""
    return isinstance(node, h5py.Group) and text_attribute(node, "encoding-type") == "categorical"


def is_aside(file: h5py.File, path: str) -> bool:
    """Whether a place holds no points, though it may hold arrays."""
    steps = path.strip("/").split("/")
    anndata = not NOT_OBSERVATIONS.isdisjoint(steps) and "obs" in file and "var" in file
    return anndata or steps[-1].startswith("#") or steps[-1] == "__categories"


def column_order(group: h5py.Group) -> list[str]:
    """A group's names. AnnData records their order, and which of them is the index."""
    names = [name for name in group if isinstance(name, str)]
    if text_attribute(group, "encoding-type") != "dataframe":
        return names
    return [name for name in group.attrs.get("column-order", names) if name in names]
