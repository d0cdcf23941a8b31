"""A table of places as GeoJSON points."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def write_geojson(
    draft: Path, tables: Iterable[pa.Table], latitude: str, longitude: str, half_turn: float
) -> None:
    """Every column is a property. The two that are named also place the point."""
    degrees, comma = 180 / half_turn, ""
    with draft.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for row in (row for table in tables for row in _rows(table)):
            place = [math.remainder(row[longitude] * degrees, 360), row[latitude] * degrees]
            feature = {
                "type": "Feature",
                "geometry": {"type": "Point", "coordinates": place},
                "properties": {name: _plain(value) for name, value in row.items()},
            }
            file.write(f"{comma}\n{json.dumps(feature, ensure_ascii=False)}")
            comma = ","
        file.write("\n]}\n")


def _rows(table: pa.Table) -> list[dict[str, Any]]:
    columns = [_iso(it) if pa.types.is_timestamp(it.type) else it for it in table.columns]
    return list(pa.Table.from_arrays(columns, table.column_names).to_pylist())


def _iso(dates: pa.ChunkedArray) -> pa.ChunkedArray:
    """By Arrow, since Python's dates end at microseconds."""
    texts = pc.strftime(dates, "%Y-%m-%dT%H:%M:%S" + ("%Ez" if dates.type.tz else ""))
    return pc.replace_substring_regex(texts, r"\.0+($|[-+])", r"\1")


def _plain(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
