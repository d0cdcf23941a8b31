"""Frames that pandas saved with `to_hdf`, in either of its formats."""

import errno
import re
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
from mpi_cluster.formats.fields import Field
from mpi_cluster.formats.hdf5.candidates import pandas_stores
from mpi_cluster.formats.hdf5.files import opened
from mpi_cluster.formats.hdf5.verbatim import restore_group
from mpi_cluster.formats.pandas_store.pickles import only_plain_pickles
from mpi_cluster.formats.reader import BATCH_BYTES, Added, Batches, SequentialReader, Tables
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.formats.signatures import HDF5_SUFFIXES

# The members and attributes that describe a frame or a series, and so are written anew.
PANDAS_OWN = re.compile(
    r"(axis|block|values_block_|FIELD_)\d.*|(index|values)(_(level|label)\d+)?|_i_table|meta"
)


class PandasReader(SequentialReader):
    suffixes = HDF5_SUFFIXES

    def __init__(self, path: Path, settings: InputSettings) -> None:
        super().__init__(path, settings)
        self._key = _key(path, settings.key)
        with _store(path) as store:
            head = pd.DataFrame(store.select(self._key, start=0, stop=1))
            self._appendable = store.get_storer(self._key).is_table
        self.findings.indices += map(str, head.index.names)
        self._top_labels = {label[0] for label in head if isinstance(label, tuple)}
        head = _with_index(head)
        self.named = list(head.columns) != list(range(head.shape[1]))
        self.fields = [_field(name, dtype) for name, dtype in head.dtypes.items()]
        # The fixed format unpickles its text columns whole at every read, so it gets one read.
        whole = not self._appendable and any(dtype.kind == "O" for dtype in head.dtypes)
        self._step = sys.maxsize // 2 if whole else max(BATCH_BYTES // (8 * head.shape[1]), 1)

    def count_rows(self, coordinate: Field) -> None:
        self.rows = sum(len(frame) for _, frame in self._frames())

    def batches(self, fields: Sequence[Field], start: int) -> Batches:
        for first, frame in self._frames(start):
            yield first, [_values(frame.iloc[:, self._places[each.name]]) for each in fields]

    def tables(self) -> Tables:
        for _, frame in self._frames():
            yield pa.Table.from_pandas(frame.set_axis(self.names, axis=1), preserve_index=False)

    def has_column(self, name: str) -> bool:
        return super().has_column(name) or name in self._top_labels

    def copy_obstacle(self, added: list[str], others: Sequence[Any]) -> str | None:
        for name in {*self.findings.indices, *self._top_labels}.intersection(added):
            return f"{name} names an index or several columns, so it cannot be replaced"
        return super().copy_obstacle(added, others)

    def copy_with(self, added: Added, draft: Path, others: Sequence[Any]) -> None:
        """The frame is held whole, since pandas sizes text columns by their first rows."""
        with _store(self.path) as store:
            frame, storer = pd.DataFrame(store.select(self._key)), store.get_storer(self._key)
            filters, options = _storage(storer, frame.drop(columns=added.names, errors="ignore"))
        values = added.take(len(frame))
        for name in added.names:
            frame[name] = values[name]
        shutil.copyfile(self.path, draft)
        try:
            with _store(draft, "a", **filters) as store:
                store.put(self._key, frame, **options)
            with _store(draft) as store:  # PyTables says nothing of a write that failed
                whole = store.select(self._key).equals(frame)
        except (UserError, KeyError):
            whole = False
        if not whole:
            raise OSError(errno.EIO, "The store could not be written whole, as on a full disk")
        restore_group(self.path, draft, self._key, PANDAS_OWN.fullmatch)

    def _frames(self, start: int = 0) -> Iterator[tuple[int, pd.DataFrame]]:
        for first in count(start, self._step):  # a store's stated length is not always its length
            with _store(self.path) as store:
                frame = pd.DataFrame(store.select(self._key, start=first, stop=first + self._step))
            yield first, _with_index(frame)
            if len(frame) < self._step:
                return


@contextmanager
def _store(path: Path, mode: str = "r", **filters: Any) -> Iterator[pd.HDFStore]:
    try:
        quiet = warnings.catch_warnings(action="ignore")  # of pickles, which are guarded here
        with quiet, only_plain_pickles(), pd.HDFStore(path, mode, **filters) as store:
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


def _storage(storer: Any, kept: pd.DataFrame) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of the store and of `put` that the frame was written with."""
    leaves = [storer.table] if storer.is_table else storer.group._v_leaves.values()
    used = max((leaf.filters for leaf in leaves), key=lambda each: each.complevel)
    filters = {name: getattr(used, name) for name in ("complevel", "complib", "fletcher32")}
    options = {"encoding": storer.encoding, "errors": storer.errors}
    if storer.is_table:
        columns = [name for name in storer.data_columns if name in kept]
        widths = {
            name: kind.base.itemsize
            for name, kind in storer.table.coldtypes.items()
            if kind.base.kind == "S"
        }
        blocks = [widths.pop(name) for name in [*widths] if name.startswith("values_block_")]
        options |= {
            "format": "table",
            "data_columns": columns,
            "index": list(storer.table.colindexes) or False,
            "nan_rep": storer.nan_rep,
            "min_itemsize": {name: widths[name] for name in widths if name in (*columns, "index")}
            | ({"values": min(blocks)} if blocks else {}),
        }
    return filters, options


def _key(path: Path, wanted: int | str | None) -> str:
    with opened(str(path)) as file:
        keys = pandas_stores(file)
    if not keys:
        raise UserError("It holds no pandas store. Remove input.key.")
    matching = [key for key in keys if wanted is None or key.strip("/") == str(wanted).strip("/")]
    if len(matching) != 1:
        raise UserError(f"The store holds {listing(keys)}. Pick one with --key.")
    return matching[0]


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Make a column of each level of the index that has a name."""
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
