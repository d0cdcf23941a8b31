"""Parquet. A column of equally long lists, such as embeddings, becomes a 2-D dataset."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import UserError
from mpi_cluster.formats.base import BATCH_BYTES, Batches, Options, choose_columns


def read(path: Path, options: Options, notes: list[str]) -> Batches:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            yield from _batches(file, options, notes)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise UserError(f"The file is truncated or damaged ({error}). Write it again.") from None


def _batches(file: pq.ParquetFile, options: Options, notes: list[str]) -> Batches:
    empty = file.schema_arrow.empty_table().flatten()
    numeric = [
        _is_numeric(kind.value_type if _is_list(kind) else kind) for kind in empty.schema.types
    ]
    places = choose_columns(empty.column_names, numeric, options, notes)
    names = [empty.column_names[place] for place in places]
    if file.metadata.num_rows == 0:
        yield {name: np.empty(0) for name in names}
    widths: dict[str, int] = {}
    for batch in file.iter_batches(_batch_rows(file.metadata), columns=names):
        table = pa.Table.from_batches([batch]).flatten()
        yield {name: _values(name, table[name].combine_chunks(), widths) for name in names}


def _batch_rows(metadata: pq.FileMetaData) -> int:
    if metadata.num_row_groups == 0:
        return 1
    group = metadata.row_group(0)
    values = sum(group.column(place).num_values for place in range(group.num_columns))
    return int(max(BATCH_BYTES * group.num_rows // max(8 * values, 1), 1024))


def _values(name: str, column: pa.Array, widths: dict[str, int]) -> Array:
    if not _is_list(column.type):
        return _numbers(column)
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    width = widths.setdefault(name, int(lengths[0]))
    if width == 0 or (lengths != width).any():
        raise UserError(
            f"The lists in column {name} are missing or differ in length. Fill them, or pick "
            "other columns with --columns."
        )
    return _numbers(column.flatten()).reshape(-1, width)


def _numbers(column: pa.Array) -> Array:
    """Nulls become NaN."""
    if pa.types.is_decimal(column.type):  # by way of text, which rounds correctly
        column = column.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_boolean(column.type):
        column = column.cast(pa.uint8())
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)
