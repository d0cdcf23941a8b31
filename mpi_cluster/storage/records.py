"""Records with one more field."""

from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array


def extended(dtype: np.dtype[Any], name: str, added: np.dtype[Any]) -> np.dtype[Any]:
    """Every field stays at its offset."""
    fields = {each: layout[:2] for each, layout in (dtype.fields or dict[str, Any]()).items()}
    layout: Any = fields | {name: (added, dtype.itemsize)}
    longer: np.dtype[Any] = np.dtype(layout)
    return longer


def with_field(records: Array, dtype: np.dtype[Any], values: Array) -> Array:
    """`dtype` is that of the records, with a last field for `values` after all their bytes."""
    joined, names = np.empty(len(records), dtype), list(dtype.names or ())
    if dtype.hasobject:
        joined[names[:-1]] = records
    else:  # as one field of bytes, which is many times quicker
        whole = np.dtype(f"V{records.itemsize}")
        np.ndarray(len(records), whole, joined, strides=dtype.itemsize)[:] = records.view(whole)
    joined[names[-1]] = values
    return joined
