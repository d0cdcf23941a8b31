"""Frames that pandas saved with `to_hdf`, in either of its formats."""

import sys
import warnings
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import tables

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.wording import listing
from mpi_cluster.errors import UserError
from mpi_cluster.formats.base import (
    BATCH_BYTES,
    Batches,
    Findings,
    Options,
    as_points,
    choose_columns,
)
from mpi_cluster.formats.pickles import only_plain_pickles
from mpi_cluster.storage.candidates import pandas_stores
from mpi_cluster.storage.files import opened


def read(path: Path, options: Options, findings: Findings) -> Batches:
    key = _key(path, options.key)
    try:
        quiet = warnings.catch_warnings(action="ignore")  # of pickles, which are guarded here
        with quiet, only_plain_pickles(), pd.HDFStore(path, "r") as store:
            yield from _batches(store, key, options, findings)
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


def _batches(store: pd.HDFStore, key: str, options: Options, findings: Findings) -> Batches:
    head = _frame(store, key, 0, 1)
    findings.indices += map(str, store.select(key, start=0, stop=1).index.names)
    names = ["_".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in head.columns]
    numeric = [dtype.kind in "biuf" for dtype in head.dtypes]
    chosen = choose_columns(names, numeric, options, findings)
    unnamed = list(head.columns) == list(range(len(names)))
    # The fixed format unpickles its text columns whole at every read, so it gets one read.
    whole = not store.get_storer(key).is_table and any(dtype.kind == "O" for dtype in head.dtypes)
    step = sys.maxsize if whole else max(BATCH_BYTES // (8 * len(names)), 1)
    for start in count(0, step):  # the length that a store states is not always its length
        frame = _frame(store, key, start, start + step)
        batch = {names[place]: _values(frame.iloc[:, place]) for place in chosen}
        yield as_points(batch) if unnamed else batch
        if len(frame) < step:
            return


def _frame(store: pd.HDFStore, key: str, start: int, stop: int) -> pd.DataFrame:
    """Some rows, with any index that has a name as a column."""
    frame = pd.DataFrame(store.select(key, start=start, stop=stop))
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named) if named else frame


def _values(column: pd.Series) -> Array:
    return np.asarray(column, None if isinstance(column.dtype, np.dtype) else np.float64)
