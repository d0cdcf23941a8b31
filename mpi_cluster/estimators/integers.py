"""Refusing a caller's integers that became other numbers on their way to float64."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing  # public, in spite of its name

from mpi_cluster.base.arrays import EXACT_INTEGERS, Array, first_rounded
from mpi_cluster.errors import UserError


def require_exact(given: Any, validated: Any) -> None:
    """`validated` is the 2-D array or CSR matrix that scikit-learn's checks made of `given`."""
    if (isinstance(given, np.ndarray) and given.dtype.kind == "f") or not validated.size:
        return
    if sparse.issparse(validated):
        entries = validated.tocoo()
        if found := first_rounded(entries.data):
            raise _refusal(entries.row[found], entries.col[found], entries.data[found])
        return
    if validated.dtype.kind != "f":
        validated = validated.astype(float)
    if max(-float(validated.min()), float(validated.max())) < EXACT_INTEGERS:
        return
    # Column by column, since one array of them all would already be rounded.
    for column in np.flatnonzero((np.abs(validated) >= EXACT_INTEGERS).any(axis=0)):
        values = _column(given, int(column))
        if found := first_rounded(values):
            raise _refusal(found[0], column, values[found])


def _column(table: Any, place: int) -> Array:
    if hasattr(table, "columns"):
        return np.asarray(_safe_indexing(table, place, axis=1))
    return np.asarray(table, None if hasattr(table, "dtype") else object)[:, place]


def _refusal(row: Any, column: Any, value: Any) -> UserError:
    return UserError(
        f"Row {row}, column {column} (counting from 0) of X holds {value}, which float64 cannot "
        "hold exactly. Subtract an offset or use a coarser unit; leave out an identifier."
    )
