"""What pandas, Spark and GeoParquet record about a Parquet file's columns."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mpi_cluster.formats.crs import common_crs, is_geographic

PANDAS, GEO, SPARK = b"pandas", b"geo", b"org.apache.spark.sql.parquet.row.metadata"
# What each one's document must have. Anything else under such a key is the user's own.
REQUIRED = {PANDAS: {"columns"}, GEO: {"columns", "primary_column"}, SPARK: {"fields"}}
UNNAMED_INDEX = "__index_level_"


@dataclass(frozen=True)
class Geometry:
    column: str
    axes: dict[str, int]  # in the order that a job takes them: each name, and its place in x, y, z
    crs: str | None


@dataclass(frozen=True)
class Metadata:
    indices: list[str]
    vectors: list[str]  # Spark's
    geometry: Geometry | None  # the primary one, if it can be points
    bookkeeping: list[str]  # columns that hold no data of their own

    @classmethod
    def of(cls, parts: dict[str, pa.Schema]) -> "Metadata":
        """From the parts of one table. Metadata may describe columns that were dropped since."""
        schemas = list(parts.values())
        frames, spark, maps = (documents(schemas, key) for key in (PANDAS, SPARK, GEO))
        present = {name for schema in schemas for name in schema.names}
        stored = [name for frame in frames for name in frame.get("index_columns", [])]
        indices = list({name for name in stored if isinstance(name, str)})
        vectors = [
            field["name"]
            for field in (spark[0]["fields"] if spark else [])
            if isinstance(field["type"], dict) and "VectorUDT" in field["type"].get("class", "")
        ]
        boxes = [
            column["covering"]["bbox"]["xmin"][0]
            for column in (maps[0]["columns"].values() if maps else [])
            if "covering" in column
        ]
        unnamed = [name for name in indices if name.startswith(UNNAMED_INDEX)]
        geometry = _geometry(maps, parts) if maps and maps[0]["primary_column"] in present else None
        return cls(indices, vectors, geometry, sorted(present.intersection(unnamed + boxes)))


def documents(schemas: list[pa.Schema], key: bytes) -> list[dict[str, Any]]:
    """The distinct JSON documents that the schemas have under a key."""
    found = []
    for text in dict.fromkeys((schema.metadata or {}).get(key, b"") for schema in schemas):
        with suppress(ValueError):
            document = json.loads(text)
            if isinstance(document, dict) and REQUIRED[key] <= document.keys():
                found.append(document)
    return found


def with_range_index(schema: pa.Schema, rows: int) -> tuple[pa.Schema, dict[str, range]]:
    """pandas stores an evenly spaced index only as metadata. One with a name becomes a column."""
    match documents([schema], PANDAS):
        case [{"index_columns": [{"kind": "range", "name": str(name)} as index]} as frame]:
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == rows and name not in schema.names:
                frame["index_columns"] = [name]
                frame["columns"].append(pandas_column(name, name, "int64"))
                metadata = schema.metadata | {PANDAS: json.dumps(frame).encode()}
                longer = schema.append(pa.field(name, pa.int64()))
                return longer.with_metadata(metadata), {name: values}
    return schema, {}


def pandas_column(label: str, field: str, kind: str) -> dict[str, Any]:
    """pandas' description of a column of plain numbers."""
    types = {"pandas_type": kind, "numpy_type": kind}
    return {"name": label, "field_name": field, **types, "metadata": None}


def joined_metadata(parts: dict[str, pa.Schema]) -> dict[bytes, bytes]:
    """The first part's, with GeoParquet's account of each geometry made to hold for all."""
    metadata = dict(next(iter(parts.values())).metadata or {})
    maps = documents(list(parts.values()), GEO)
    for name, first in maps[0]["columns"].items() if maps[1:] else ():
        stated = [each["columns"][name] for each in maps if name in each["columns"]]
        common_crs({path: _crs(schema, name) for path, schema in parts.items()})
        shapes, boxes = ([it.get(key) for it in stated] for key in ("geometry_types", "bbox"))
        first["geometry_types"] = sorted(set().union(*shapes)) if all(shapes) else []  # unknown
        first.pop("bbox", None)
        if all(boxes) and len(set(map(len, boxes))) == 1:
            lower, upper = np.hsplit(np.array(boxes), 2)
            if (lower <= upper).all():  # or else one crosses the antimeridian
                first["bbox"] = [*lower.min(axis=0).tolist(), *upper.max(axis=0).tolist()]
        metadata[GEO] = json.dumps(maps[0]).encode()
    return metadata


def _geometry(maps: list[dict[str, Any]], parts: dict[str, pa.Schema]) -> Geometry | None:
    name = maps[0]["primary_column"]
    stated = maps[0]["columns"][name]
    in_parts = [each["columns"].get(name, {}) for each in maps]
    shapes = {shape for each in in_parts for shape in each.get("geometry_types", [])}
    if stated["encoding"] not in ("WKB", "point") or any(s.split()[0] != "Point" for s in shapes):
        return None
    crs = common_crs({path: _crs(schema, name) for path, schema in parts.items()})
    # x is the longitude, whatever order the system gives its axes.
    axes = {"latitude": 1, "longitude": 0} if crs and is_geographic(crs) else {"x": 0, "y": 1}
    if any(shape.startswith("Point Z") for shape in shapes):
        axes["z"] = 2
    return Geometry(name, {f"{name}.{axis}": place for axis, place in axes.items()}, crs)


def _crs(schema: pa.Schema, column: str) -> str | None:
    """A geometry's system. If the key is absent it is CRS84; if it is null, it is unknown."""
    stated = [each["columns"].get(column, {}) for each in documents([schema], GEO)]
    crs = stated[0].get("crs", "OGC:CRS84") if stated else None
    return json.dumps(crs) if isinstance(crs, dict) else crs
