"""An HDF5 input with labels: a field of its table of points, or a dataset beside its columns."""

import os
import shutil
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mpi_cluster.formats.hdf5.bands import Band
from mpi_cluster.formats.hdf5.files import opened
from mpi_cluster.formats.hdf5.producers import is_matlab
from mpi_cluster.formats.reader import Added
from mpi_cluster.formats.records import extended, with_fields
from mpi_cluster.storage.columns import writing

PIECE_BYTES = 1 << 23
SPARE_BYTES = 1 << 20  # for HDF5's own records


def write_labelled(path: Path, home: str, points: Band, added: Added, draft: Path) -> None:
    """The whole file, byte for byte but for `home`: the points' compound dataset or group."""
    shutil.copyfile(path, draft)
    rows, compound = points.rows, points.field is not None
    with opened(path) as file:
        old, attributes = file[home], dict(file[home].attrs)
        matlab = is_matlab(file[points.dataset])
        kind = extended(old.dtype, added.dtype) if compound else added.dtype
        storage = _storage(old) if compound else {}
    step = max(PIECE_BYTES // kind.itemsize, 1)
    _require_room(draft, rows * kind.itemsize + SPARE_BYTES)
    with writing(draft, "r+") as copy:
        if compound:
            del copy[home]
            copy.create_dataset(home, (rows,), kind, **storage).attrs.update(attributes)
        for name in [] if compound else added.names:
            new = copy[home].create_dataset(name, (1, rows) if matlab else (rows,), kind[name])
            new.attrs.update({"MATLAB_class": np.bytes_(kind[name].name)} if matlab else {})
        for start in range(0, rows, step):
            values, own = added.take(min(step, rows - start)), slice(start, start + step)
            if compound:
                with opened(path) as file:
                    copy[home][own] = with_fields(file[home][own], kind, values)
            for name in [] if compound else added.names:
                copy[home][name][..., own] = values[name]


def _require_room(draft: Path, more: int) -> None:
    """Meet a full disk or quota here, since HDF5 would crash on it."""
    size = draft.stat().st_size
    with draft.open("r+b") as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), size, more)
        file.truncate(size)


def _storage(dataset: h5py.Dataset) -> dict[str, Any]:
    if not dataset.chunks:
        return {}
    packed = dataset.id.get_create_plist().get_nfilters() > dataset.shuffle + dataset.fletcher32
    known = dataset.compression in ("gzip", "lzf")
    return {
        "chunks": dataset.chunks,
        "maxshape": dataset.maxshape,
        "shuffle": dataset.shuffle,
        "fletcher32": dataset.fletcher32,
        "compression": dataset.compression if known else "gzip" if packed else None,
    }


def is_self_contained(file: h5py.File) -> bool:
    """Whether a copy in another folder would still find all its data."""

    def elsewhere(name: str, link: Any) -> bool | None:
        if isinstance(link, h5py.ExternalLink):
            return True
        node = file.get(name)
        return (isinstance(node, h5py.Dataset) and bool(node.is_virtual or node.external)) or None

    return not file.visititems_links(elsewhere)
