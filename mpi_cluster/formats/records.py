"""Records with more fields."""

from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array


def extended(dtype: np.dtype[Any], added: np.dtype[Any]) -> np.dtype[Any]:
    """With the fields of `added` after all its bytes. Every other field stays at its offset."""
    layout: Any = {name: each[:2] for name, each in (dtype.fields or dict[str, Any]()).items()}
    offset = dtype.itemsize
    for name in added.names or ():
        layout[name] = added[name], offset
        offset += added[name].itemsize
    longer: np.dtype[Any] = np.dtype(layout)
    return longer


def with_fields(records: Array, dtype: np.dtype[Any], added: Array) -> Array:
    """`dtype` is that of the records, with the fields of `added` after all their bytes."""
    joined = np.empty(len(records), dtype)
    if dtype.hasobject:
        joined[list(records.dtype.names or ())] = records
    else:  # as one field of bytes, which is many times quicker
        whole = np.dtype(f"V{records.itemsize}")
        np.ndarray(len(records), whole, joined, strides=dtype.itemsize)[:] = records.view(whole)
    for name in added.dtype.names or ():
        joined[name] = added[name]
    return joined
