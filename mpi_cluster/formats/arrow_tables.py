"""Arrow tables from arrays, and as CSV or Parquet files.

The usual columns are made from buffers: `pa.array` loads pandas, which outlasts a small job.
"""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.texts import decoded
from mpi_cluster.formats.arrow_columns import FLOATS
from mpi_cluster.formats.arrow_texts import texts_of

STAMPS = {np.dtype(f"M8[{unit}]"): unit for unit in ("s", "ms", "us", "ns")}
DICTIONARY_SAMPLE, NEARLY_ALL = 1 << 14, 0.95  # values looked at, and the share of them that differ
# A spreadsheet runs a cell that starts so, unless it is only a number.
FORMULA = r"^(\s*[=+\-@]|[\t\r])"
SIGNED_NUMBER = r"^\s*[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"


def from_arrays(arrays: Mapping[str, Array], zones: Mapping[str, str] | None = None) -> pa.Table:
    """`zones` are those of columns of dates."""
    columns = [to_arrow(values, (zones or {}).get(name)) for name, values in arrays.items()]
    return pa.Table.from_arrays(columns, list(arrays))


def to_arrow(values: Array, zone: str | None = None) -> pa.Array:
    if 0 in values.shape[1:]:
        return pa.nulls(len(values))
    if values.ndim > 1:
        flat = to_arrow(values.reshape(-1))
        return pa.FixedSizeListArray.from_arrays(flat, int(np.prod(values.shape[1:])))
    if hasattr(values, "mask"):  # asking np.ma would load it
        column = to_arrow(np.asarray(values), zone)
        return pc.if_else(to_arrow(values.mask), pa.nulls(len(column), column.type), column)
    if values.dtype.kind in "SU":
        texts = decoded(values) if values.dtype.kind == "S" else values
        return texts_of(texts.tolist()).cast(pa.string())
    if values.dtype.kind in "OVc":
        return pa.array(list(map(_text, values.tolist())), pa.string())
    values = np.ascontiguousarray(values, _arrow_compatible(values.dtype))
    if values.dtype in STAMPS and not np.isnat(values).any():
        return to_arrow(values.view(np.int64)).cast(pa.timestamp(STAMPS[values.dtype], zone))
    if values.dtype.kind == "b":
        return to_arrow(values.view(np.uint8)).cast(pa.bool_())
    if values.dtype.kind not in "iuf":
        column = pa.array(values)
        return column.cast(pa.timestamp(column.type.unit, zone)) if zone else column
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def _arrow_compatible(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Arrow has no long double, and few of NumPy's units of time."""
    if dtype.kind == "f" and dtype.itemsize > 8:
        return np.dtype(np.float64)
    if dtype.kind in "mM" and (unit := np.datetime_data(dtype)[0]) not in STAMPS.values():
        unit = "ns" if unit in ("ps", "fs", "as") else "D" if dtype == "M8[D]" else "s"
        return np.dtype(f"{dtype.kind}8[{unit}]")
    return dtype.newbyteorder("=")


def with_records(table: pa.Table, records: Array) -> pa.Table:
    """Each field takes the place of a column of its name, or else comes last."""
    for name in records.dtype.names or ():
        place, new = table.schema.get_field_index(name), (name, to_arrow(records[name]))
        table = table.append_column(*new) if place < 0 else table.set_column(place, *new)
    return table


def write_parquet(
    draft: Path, tables: Iterable[pa.Table], schema: pa.Schema | None, **options: Any
) -> None:
    """Without a `schema`, all have the first one's."""
    import pyarrow.parquet as pq

    tables = iter(tables)
    first = next(tables)
    schema = schema or first.schema
    first = first if len(first) else next(filter(len, tables), first)
    pairs = zip(first.column_names, first.columns, strict=True)
    repetitive = [name for name, column in pairs if not _is_varied(column)]
    with pq.ParquetWriter(draft, schema, use_dictionary=repetitive, **options) as file:
        for table in filter(len, chain([first], tables)):
            file.write_table(table if table.schema == schema else table.cast(schema), len(table))


def _is_varied(column: pa.ChunkedArray) -> bool:
    """If so, a dictionary would be built only to be given up."""
    sample = column[:DICTIONARY_SAMPLE]
    return column.type in FLOATS and len(sample.unique()) > NEARLY_ALL * len(sample)


def write_csv(draft: Path, tables: Iterable[pa.Table]) -> None:
    from pyarrow import csv as arrow_csv

    with draft.open("wb") as file:
        for table in tables:
            pairs = zip(table.column_names, table.columns, strict=True)
            names, columns = zip(*chain.from_iterable(_cells(*p) for p in pairs), strict=True)
            if not file.tell():
                header = io.StringIO()
                csv.writer(header).writerow(_inert(texts_of(names)).to_pylist())
                file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
            flat = pa.Table.from_arrays(columns, names)
            arrow_csv.write_csv(flat, file, arrow_csv.WriteOptions(include_header=False))


def common_schema(schemas: list[pa.Schema]) -> pa.Schema:
    """Of tables with the same names. Where their types have no common one, it is text."""

    def common(fields: tuple[pa.Field, ...]) -> pa.Field:
        try:
            alone = [pa.schema([field]) for field in fields]
            return pa.unify_schemas(alone, promote_options="permissive").field(0)
        except pa.ArrowTypeError:
            return pa.field(fields[0].name, pa.string())

    return pa.schema(map(common, zip(*schemas, strict=True)), schemas[0].metadata)


def _cells(name: str, column: pa.ChunkedArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """A column as those that a CSV can hold."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        yield from _cells(name, column.cast(kind.value_type))
    elif pa.types.is_struct(kind):
        for field, part in zip(kind, column.flatten(), strict=True):
            yield from _cells(f"{name}.{field.name}", part)
    elif pa.types.is_fixed_size_list(kind):
        for index in range(kind.list_size):
            yield from _cells(f"{name}_{index}", pc.list_element(column, index))
    elif pa.types.is_floating(kind):
        column = column.cast(pa.float32()) if kind == pa.float16() else column
        gaps = pc.is_nan(column)
        yield name, pc.if_else(gaps, None, column) if pc.any(gaps).as_py() else column
    elif pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        yield name, column
    elif kind in (pa.string(), pa.large_string()):
        yield name, _inert(column)
    else:
        texts = [each.hex() if isinstance(each, bytes) else each for each in column.to_pylist()]
        yield name, _inert(pa.array(list(map(_text, texts)), pa.string()))


def _inert(texts: pa.Array) -> pa.Array:
    """With an apostrophe before each that a spreadsheet would run."""
    number = pc.match_substring_regex(texts, SIGNED_NUMBER)
    return pc.if_else(number, texts, pc.replace_substring_regex(texts, FORMULA, r"'\1"))


def _text(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.ndarray | list | tuple | dict):
        return json.dumps(value.tolist() if isinstance(value, np.ndarray) else value, default=str)
    return None if value is None else str(value)
