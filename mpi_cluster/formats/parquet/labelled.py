"""A labelled Parquet file, in which each library's own account of the columns is true."""

import json
from ast import literal_eval
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mpi_cluster.formats import astropy_header
from mpi_cluster.formats.arrow_tables import common_schema
from mpi_cluster.formats.parquet.metadata import PANDAS, SPARK, documents, pandas_column
from mpi_cluster.formats.reader import Added, Tables
from mpi_cluster.formats.table_files import write_parquet

SPARK_TYPES = {"int32": "integer", "int64": "long", "float32": "float", "float64": "double"}
ASTROPY = b"table_meta_yaml"
PANDAS_TEXT = {"unicode", "string", "mixed", "mixed-integer"}


def write_labelled(
    draft: Path,
    parts: Sequence[Callable[[], Tables]],
    added: Added,
    metadata: dict[bytes, bytes] | None = None,
    types: dict[str, pa.DataType] | None = None,
    **options: Any,
) -> None:
    """Write the tables of all parts as one file.

    It has `metadata`, or else the first table's. `types` overrides the types of some columns, by
    name.
    """
    tables = (added.beside(table) for records in parts for table in records())
    first = next(tables)
    heads = (added.beside(next(records()).slice(0, 0)) for records in parts[1:])
    schema = common_schema([each.schema for each in (first, *heads)]) if parts[1:] else first.schema
    for place, name in enumerate(schema.names):
        if types and name in types and name not in added.names:
            schema = schema.set(place, pa.field(name, types[name], schema.field(place).nullable))
    schema = _annotated(schema.with_metadata(metadata) if metadata else schema, added.dtype)
    write_parquet(draft, chain([first], tables), schema, **options)


def _annotated(schema: pa.Schema, added: np.dtype[Any]) -> pa.Schema:
    metadata = dict(schema.metadata or {})
    for key, describe in [(PANDAS, _pandas), (SPARK, _spark)]:
        for document in documents([schema], key):
            describe(document, added)
            metadata[key] = json.dumps(document).encode()
    if ASTROPY in metadata:
        metadata[ASTROPY] = astropy_header.with_columns(metadata[ASTROPY].decode(), added).encode()
    return schema.with_metadata(metadata) if metadata else schema


def _pandas(frame: dict[str, Any], added: np.dtype[Any]) -> None:
    """Describe the added columns.

    pandas casts all labels of a level to one type, so a level of numbers must become one of mixed
    labels.
    """
    levels = frame.get("column_indexes") or [{}]
    columns = {each.get("field_name", each["name"]): each for each in frame["columns"]}
    for depth, level in enumerate(levels):
        if level.get("pandas_type", "unicode") in PANDAS_TEXT:
            continue
        number = {"int": int, "uin": int, "flo": float}.get(level["pandas_type"][:3])
        level.update(pandas_type="mixed", numpy_type="object", metadata=None)
        for field, column in columns.items() if number else ():
            if number and field not in frame["index_columns"]:
                name = [*literal_eval(column["name"])] if levels[1:] else [column["name"]]
                name[depth] = number(name[depth])
                column["name"] = str(tuple(name)) if levels[1:] else name[0]
    for field in added.names or ():
        padded = str((field, *[""] * len(levels[1:]))) if levels[1:] else field
        columns[field] = pandas_column(padded, field, added[field].name)
    frame["columns"] = list(columns.values())


def _spark(struct: dict[str, Any], added: np.dtype[Any]) -> None:
    fields = {each["name"]: each for each in struct["fields"]}
    for name in added.names or ():
        kind = SPARK_TYPES.get(added[name].name, "boolean")
        fields[name] = {"name": name, "type": kind, "nullable": True, "metadata": {}}
    struct["fields"] = list(fields.values())
