"""Arrow tables from arrays.

The usual columns are made from buffers: `pa.array` loads pandas, which outlasts a small job.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.texts import decoded
from mpi_cluster.formats.arrow_texts import texts_of

STAMPS = {np.dtype(f"M8[{unit}]"): unit for unit in ("s", "ms", "us", "ns")}


def from_arrays(arrays: Mapping[str, Array], zones: Mapping[str, str] | None = None) -> pa.Table:
    """A table of the arrays. `zones` gives the time zone of each column of dates that has one."""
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
        return pa.array(list(map(cell_text, values.tolist())), pa.string())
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
    """Add a column for each field. It replaces any column of its name, or else comes last."""
    for name in records.dtype.names or ():
        place, new = table.schema.get_field_index(name), (name, to_arrow(records[name]))
        table = table.append_column(*new) if place < 0 else table.set_column(place, *new)
    return table


def common_schema(schemas: list[pa.Schema]) -> pa.Schema:
    """Unify schemas with the same names. A column whose types cannot be unified becomes text."""

    def common(fields: tuple[pa.Field, ...]) -> pa.Field:
        try:
            alone = [pa.schema([field]) for field in fields]
            return pa.unify_schemas(alone, promote_options="permissive").field(0)
        except pa.ArrowTypeError:
            return pa.field(fields[0].name, pa.string())

    return pa.schema(map(common, zip(*schemas, strict=True)), schemas[0].metadata)


def cell_text(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.ndarray | list | tuple | dict):
        return json.dumps(value.tolist() if isinstance(value, np.ndarray) else value, default=str)
    return None if value is None else str(value)
