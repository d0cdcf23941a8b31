"""A table of places as GeoJSON."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def write_geojson(draft: Path, pieces: Iterable[tuple[pa.Table, Iterable[dict[str, Any]]]]) -> None:
    """A geometry for each row, and every column as a property."""
    comma = ""
    with draft.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for table, geometries in pieces:
            for row, geometry in zip(_rows(table), geometries, strict=True):
                properties = {name: _plain(value) for name, value in row.items()}
                feature = {"type": "Feature", "geometry": geometry, "properties": properties}
                file.write(f"{comma}\n{json.dumps(feature, ensure_ascii=False)}")
                comma = ","
        file.write("\n]}\n")


def points_of(
    table: pa.Table, latitude: str, longitude: str, half_turn: float
) -> Iterator[dict[str, Any]]:
    """A point geometry for each row, from a column of latitudes and one of longitudes."""
    degrees = 180 / half_turn
    for north, east in zip(table[latitude].to_pylist(), table[longitude].to_pylist(), strict=True):
        place = [math.remainder(east * degrees, 360), north * degrees]
        yield {"type": "Point", "coordinates": place}


def _rows(table: pa.Table) -> list[dict[str, Any]]:
    columns = [_iso(it) if pa.types.is_timestamp(it.type) else it for it in table.columns]
    return list(pa.Table.from_arrays(columns, table.column_names).to_pylist())


def _iso(dates: pa.ChunkedArray) -> pa.ChunkedArray:
    """Format dates as ISO 8601. Arrow does it, since Python's dates stop at microseconds."""
    texts = pc.strftime(dates, "%Y-%m-%dT%H:%M:%S" + ("%Ez" if dates.type.tz else ""))
    return pc.replace_substring_regex(texts, r"\.0+($|[-+])", r"\1")


def _plain(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
