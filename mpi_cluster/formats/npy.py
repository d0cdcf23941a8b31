"""NumPy's .npy: a plain array becomes /points, and a structured one a dataset per field."""

from pathlib import Path
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import UserError
from mpi_cluster.formats.base import Batches, Findings, Options, choose_columns, row_ranges


def read(path: Path, options: Options, findings: Findings) -> Batches:
    array = _mapped(path)
    fields = array.dtype.names
    if array.ndim not in ((1,) if fields else (1, 2)):
        raise UserError(f"The array has shape {array.shape}. Reshape it to (rows, columns).")
    if not fields and array.ndim == 1:
        array = array[:, None]
    names = fields or [str(place) for place in range(array.shape[1])]
    numeric = [_is_numeric(array.dtype[name] if fields else array.dtype) for name in names]
    chosen = choose_columns(names, numeric, options, findings)
    for start, stop in row_ranges(len(array), array[:1].nbytes):
        rows = _mapped(path).reshape(array.shape)[start:stop]  # anew, so that pages are let go
        if fields:
            yield {names[place]: rows[names[place]] for place in chosen}
        else:
            yield {"points": rows.take(chosen, axis=1) if options.columns else rows}


def _mapped(path: Path) -> Array:
    try:
        array: Array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise UserError(
            f"The array is truncated or holds Python objects ({error}). Save it again, as numbers."
        ) from None
    return array


def _is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.base.kind in "biuf" and dtype.ndim <= 1 and dtype.itemsize > 0
