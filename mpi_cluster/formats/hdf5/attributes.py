"""Attributes, which programs store as scalars or arrays, and as bytes or text."""

import h5py
import numpy as np

from mpi_cluster.base.arrays import Array


def numbers_attribute(owner: h5py.HLObject, name: str) -> Array:
    """An attribute's numbers, or none if it has none. Some programs write them as text."""
    values = np.ravel(owner.attrs.get(name, []))
    try:
        return values if values.dtype.kind in "iuf" else values.astype(np.float64)
    except (TypeError, ValueError):
        return np.empty(0)


def text_attribute(owner: h5py.HLObject, name: str) -> str:
    value = next(iter(np.ravel(owner.attrs.get(name, ""))), "")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
