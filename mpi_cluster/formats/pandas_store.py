"""Frames that pandas saved with `to_hdf`, in either of its formats."""

import errno
import shutil
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import tables

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.formats.base import BATCH_BYTES, Batches, Field, Labels, Options, Records, Table
from mpi_cluster.formats.pickles import only_plain_pickles
from mpi_cluster.storage.candidates import pandas_stores
from mpi_cluster.storage.files import opened
from mpi_cluster.storage.signatures import HDF5_SUFFIXES


class PandasTable(Table):
    suffixes = HDF5_SUFFIXES

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        self._key = _key(path, options.key)
        with _store(path) as store:
            head = pd.DataFrame(store.select(self._key, start=0, stop=1))
            self._appendable = store.get_storer(self._key).is_table
        self.findings.indices += map(str, head.index.names)
        head = _with_index(head)
        self.named = list(head.columns) != list(range(head.shape[1]))
        self.fields = [_field(name, dtype) for name, dtype in head.dtypes.items()]
        # The fixed format unpickles its text columns whole at every read, so it gets one read.
        whole = not self._appendable and any(dtype.kind == "O" for dtype in head.dtypes)
        self._step = sys.maxsize // 2 if whole else max(BATCH_BYTES // (8 * head.shape[1]), 1)

    def count_rows(self, name: str) -> None:
        self.rows = sum(len(frame) for _, frame in self._frames())

    def batches(self, names: list[str], start: int = 0, optional: bool = False) -> Batches:
        places = {name: place for place, name in enumerate(self.names)}
        for first, frame in self._frames(start):
            yield first, {name: _values(frame.iloc[:, places[name]]) for name in names}

    def records(self) -> Records:
        for _, frame in self._frames():
            yield pa.Table.from_pandas(frame.set_axis(self.names, axis=1), preserve_index=False)

    def copy(self, others: Sequence[Any], draft: Path, labels: Labels) -> None:
        """The frame is held whole, since pandas sizes text columns by their first rows."""
        with _store(self.path) as store:
            frame, options = pd.DataFrame(store.select(self._key)), {}
            if self._appendable:
                indexed = [n for n in store.get_storer(self._key).data_columns if n in frame]
                options = {"format": "table", "data_columns": indexed}
        frame[labels.name] = labels.take(len(frame))
        shutil.copyfile(self.path, draft)
        try:
            with _store(draft, "a") as store:
                store.put(self._key, frame, **options)
            with _store(draft) as store:  # PyTables says nothing of a write that failed
                whole = store.select(self._key).equals(frame)
        except (UserError, KeyError):
            whole = False
        if not whole:
            raise OSError(errno.EIO, "The store could not be written whole, as on a full disk")

    def _frames(self, start: int = 0) -> Iterator[tuple[int, pd.DataFrame]]:
        for first in count(start, self._step):  # a store's stated length is not always its length
            with _store(self.path) as store:
                frame = pd.DataFrame(store.select(self._key, start=first, stop=first + self._step))
            yield first, _with_index(frame)
            if len(frame) < self._step:
                return


@contextmanager
def _store(path: Path, mode: str = "r") -> Iterator[pd.HDFStore]:
    try:
        quiet = warnings.catch_warnings(action="ignore")  # of pickles, which are guarded here
        with quiet, only_plain_pickles(), pd.HDFStore(path, mode) as store:
            yield store
    except tables.HDF5ExtError:
        raise UserError("The store is damaged or still being written. Write it again.") from None
    except UserError:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"pandas {pd.__version__} cannot read this store ({error}). If a later pandas wrote "
            "it, upgrade; or save the frame with to_parquet."
        ) from None


def _key(path: Path, wanted: str | None) -> str:
    with opened(str(path)) as file:
        keys = pandas_stores(file)
    if not keys:
        raise UserError("This is plain HDF5 already. Give it to the job as input.path.")
    matching = [key for key in keys if wanted is None or key.strip("/") == wanted.strip("/")]
    if len(matching) != 1:
        raise UserError(f"The store holds {listing(keys)}. Pick one with --key.")
    return matching[0]


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """With any index that has a name as a column."""
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named) if named else frame


def _field(label: Any, dtype: Any) -> Field:
    name = "_".join(map(str, label)) if isinstance(label, tuple) else str(label)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Field(name, dtype.base, pa.array(pd.array([], dtype)).type.tz)
    if isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype.kind in "iu":
        return Field(name, dtype.categories.dtype)
    if dtype.kind not in "biufM":
        return Field(name, None, text=dtype.kind == "O")
    return Field(name, dtype if isinstance(dtype, np.dtype) else np.dtype(np.float64))


def _values(column: pd.Series) -> Array:
    field = _field(column.name, column.dtype)
    if field.text:  # or any objects, such as Python's dates
        return np.where(column.notna(), column.astype(str).to_numpy(object), "")
    return np.asarray(column, None if column.dtype == "category" else field.dtype)
