"""Records with more fields. One that has the name of an old field takes its place."""

from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array


def extended(dtype: np.dtype[Any], added: np.dtype[Any]) -> np.dtype[Any]:
    """New fields follow all its bytes, and whatever lies between its fields stays there."""
    old: Any = dtype.fields or {}
    names = added.names or ()
    growth = {old[it][1]: added[it].itemsize - dtype[it].itemsize for it in names if it in old}
    layout: Any = {}
    for name in dtype.names or ():
        kind, offset, *title = old[name]
        offset += sum(more for start, more in growth.items() if start < offset)
        layout[name] = added[name] if name in names else kind, offset, *title
    size = dtype.itemsize + sum(growth.values())
    for name in names:
        if name not in layout:
            layout[name] = added[name], size
            size += added[name].itemsize
    formats, offsets, titles = zip(*((*it, None)[:3] for it in layout.values()), strict=True)
    form: Any = {"names": [*layout], "formats": formats, "offsets": offsets, "titles": titles}
    longer: np.dtype[Any] = np.dtype(form | {"itemsize": size})
    return longer


def with_fields(records: Array, dtype: np.dtype[Any], added: Array) -> Array:
    """`dtype` has the fields of both."""
    joined, new = np.zeros(len(records), dtype), added.dtype.names
    before: Any = records.dtype.fields
    if dtype.hasobject or not before.items() <= (dtype.fields or {}).items():
        kept = [name for name in records.dtype.names or () if name not in (new or ())]
        joined[kept] = records[kept]
    else:  # as one field of bytes, which is many times quicker
        whole = np.dtype(f"V{records.itemsize}")
        np.ndarray(len(records), whole, joined, strides=dtype.itemsize)[:] = records.view(whole)
    for name in new or ():
        joined[name] = added[name]
    return joined
