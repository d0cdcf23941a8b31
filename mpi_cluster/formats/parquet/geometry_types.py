"""Parquet's own types for geometry, which Arrow reads as plain bytes, and so would drop."""

import json
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq


class WellKnownBinary(pa.ExtensionType):  # type: ignore[misc]
    """GeoArrow's type, by whose name and description Arrow writes one of Parquet's."""

    def __init__(self, storage: pa.DataType, description: bytes) -> None:
        self._description = description
        super().__init__(storage, "geoarrow.wkb")

    def __arrow_ext_serialize__(self) -> bytes:
        return self._description

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, description: bytes) -> Self:
        return cls(storage, description)


def geometry_types(path: str) -> dict[str, pa.DataType]:
    """An Arrow type for each column that has one of Parquet's types for geometry."""
    found = {}
    for leaf in pq.read_metadata(path).schema:
        stated = json.loads(leaf.logical_type.to_json())  # in pyarrow 24, `type` is UNKNOWN
        if stated["Type"] in ("Geometry", "Geography"):
            crs = stated.get("crs") or "OGC:CRS84"
            description = {"crs": json.loads(crs) if crs.startswith("{") else crs}
            if stated["Type"] == "Geography":
                description["edges"] = stated.get("algorithm", "spherical")
            found[leaf.path] = WellKnownBinary(pa.binary(), json.dumps(description).encode())
    return found
