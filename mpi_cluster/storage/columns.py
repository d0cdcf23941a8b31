"""Writing columns of unknown length, batch by batch, as plain datasets at a file's root."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import h5py
import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.storage.opening import open_to_write

CHUNK_BYTES = 1 << 20  # the most that a reader's default chunk cache holds


def write_columns(
    path: Path, batches: Iterable[Mapping[str, Array]], units: Mapping[str, str] | None = None
) -> None:
    """Append each batch's arrays to the datasets of their names, widening types as needed."""
    with open_to_write(path, "w") as file:
        for batch in batches:
            for name, values in batch.items():
                _append(file, name, values)
        for name, unit in (units or {}).items():
            if name in file:
                file[name].attrs["units"] = unit


def _append(file: h5py.File, name: str, values: Array) -> None:
    dataset = file[name] if name in file else _create(file, name, values)
    if not np.can_cast(values.dtype, dataset.dtype):
        dataset = _widen(file, name, np.result_type(values.dtype, dataset.dtype))
    done = len(dataset)
    dataset.resize(done + len(values), axis=0)
    dataset[done:] = values


def _create(file: h5py.File, name: str | None, first: Array) -> h5py.Dataset:
    row = first.shape[1:]
    height = max(min(len(first), CHUNK_BYTES // max(first[:1].nbytes, 1)), 1)
    return file.create_dataset(
        name, (0, *row), first.dtype, maxshape=(None, *row), chunks=(height, *row)
    )


def _widen(file: h5py.File, name: str, dtype: np.dtype[np.generic]) -> h5py.Dataset:
    """Rewrite a column that began with whole numbers."""
    narrow = file[name]
    wide = file.create_dataset_like(None, narrow, dtype=dtype)
    for chunk in narrow.iter_chunks() if len(narrow) else []:
        wide[chunk] = narrow[chunk]
    # The order of the links is the default order of the columns, so it must survive.
    names = list(file)
    for each in names[names.index(name) :]:
        dataset = wide if each == name else file[each]
        del file[each]
        file[each] = dataset
    return wide
