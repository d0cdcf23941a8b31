"""Convex outlines as the geometries of map programs, and a table with them as GeoParquet."""

import json
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mpi_cluster.base.arrays import Floats, Ints, starts_of
from mpi_cluster.formats.arrow_tables import to_arrow
from mpi_cluster.formats.arrow_texts import binaries, texts_of
from mpi_cluster.formats.table_files import write_parquet
from mpi_cluster.kernels.clusters.hulls import hulls

KINDS = ("Point", "LineString", "Polygon")  # for one corner, two, and more; WKB numbers them from 1
MULTI = 3  # added to such a number, it gives WKB's for several parts
HEAD = np.dtype([("order", "u1"), ("kind", "<u4"), ("counts", "<u4", 2)])
DATE_LINE = 180.0


@dataclass(frozen=True)
class Outlines:
    """Convex polygons, with corners anticlockwise. On the globe, x is the longitude."""

    counts: Ints
    corners: Floats
    crossing: Ints  # those that pass the date line going east

    @classmethod
    def of(cls, counts: Ints, corners: Floats, half_turn: float | None = None) -> "Outlines":
        """Angles, with their `half_turn`, become degrees that start west of the date line."""
        if half_turn is None or not len(counts):
            return cls(counts, corners, counts[:0])
        corners, starts = corners * (DATE_LINE / half_turn), starts_of(counts)[:-1]
        turns = np.floor(np.minimum.reduceat(corners[:, 0], starts) / 360 + 0.5)
        corners[:, 0] -= 360 * turns.repeat(counts)
        eastmost = np.maximum.reduceat(corners[:, 0], starts)
        return cls(counts, corners, np.flatnonzero(eastmost > DATE_LINE))

    def as_geojson(self) -> Iterator[dict[str, Any]]:
        crossing = set(self.crossing.tolist())
        for place, corners in enumerate(self._each(range(len(self.counts)))):
            parts = _halves(corners) if place in crossing else [corners]
            kind, nested = KINDS[min(len(parts[0]), 3) - 1], list(map(_nested, parts))
            if len(parts) > 1:
                yield {"type": f"Multi{kind}", "coordinates": nested}
            else:
                yield {"type": kind, "coordinates": nested[0]}

    def as_wkb(self) -> pa.Array:
        whole = _wkb(self.counts, self.corners)
        if not len(self.crossing):
            return whole
        cut = []
        for corners in self._each(self.crossing):
            halves = _halves(corners)
            parts = _wkb(np.array(list(map(len, halves))), np.concatenate(halves)).to_pylist()
            head = struct.pack("<BII", 1, MULTI + min(len(halves[0]), 3), len(parts))
            cut.append(b"".join([head, *parts]))
        mask = to_arrow(np.isin(np.arange(len(whole)), self.crossing))
        return pc.replace_with_mask(whole, mask, texts_of(cut).view(whole.type))

    def _each(self, places: Iterable[int]) -> Iterator[Floats]:
        starts = starts_of(self.counts)
        return (self.corners[starts[place] : starts[place + 1]] for place in places)


def write_geoparquet(
    draft: Path, pieces: Iterable[tuple[pa.Table, Outlines]], crs: dict[str, Any] | None
) -> None:
    """`crs` is PROJJSON, or None where it is unknown."""
    column: dict[str, Any] = {"encoding": "WKB", "geometry_types": [], "crs": crs}
    geo = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": column}}
    tables = (
        table.append_column(
            "geometry", outlines.as_wkb().cast(pa.binary())
        ).replace_schema_metadata({"geo": json.dumps(geo)})
        for table, outlines in pieces
    )
    write_parquet(draft, tables, None)


def _nested(corners: Floats) -> Any:
    listed = corners.tolist()
    return listed[0] if len(listed) == 1 else listed if len(listed) == 2 else [[*listed, listed[0]]]


def _halves(corners: Floats) -> list[Floats]:
    """The parts on either side of the date line, as RFC 7946 asks. Those of a sliver are lines."""
    x, y = corners.T
    next_x, next_y = np.roll(corners, -1, axis=0).T
    edges = (np.minimum(x, next_x) < DATE_LINE) & (np.maximum(x, next_x) > DATE_LINE)
    cuts = y[edges] + (next_y - y)[edges] * (DATE_LINE - x[edges]) / (next_x - x)[edges]
    cuts = cuts[:1] if len(corners) == 2 else cuts
    points = np.vstack([corners, np.column_stack([np.full(len(cuts), DATE_LINE), cuts])])
    halves = []
    for side in points[points[:, 0] <= DATE_LINE], points[points[:, 0] >= DATE_LINE] - [360, 0]:
        rows, counts, _ = hulls(side, np.array([0, len(side)]), (1, 1), 1)
        halves.append(side[rows[: counts[0]]])
    if min(map(len, halves)) > 2:
        return halves
    return [each[[each[:, 0].argmin(), each[:, 0].argmax()]] for each in halves]


def _wkb(counts: Ints, corners: Floats) -> pa.Array:
    kinds, starts = counts.clip(max=3), starts_of(counts)
    rings = np.flatnonzero(kinds == 3)
    closed = np.insert(corners, starts[rings + 1], corners[starts[rings]], axis=0)
    heads = np.ones(len(counts), HEAD)
    heads["kind"] = kinds
    heads["counts"] = np.column_stack([1 + (kinds == 2), counts + 1])  # rings, then corners
    lengths = np.column_stack([1 + 4 * kinds, 16 * (counts + (kinds == 3))])  # head, then corners
    in_head = np.tile([True, False], len(counts)).repeat(lengths.ravel())
    data, used = np.empty(len(in_head), np.uint8), np.arange(HEAD.itemsize) < lengths[:, :1]
    data[in_head] = heads.view(np.uint8).reshape(used.shape)[used]
    data[~in_head] = closed.astype("<f8").reshape(-1).view(np.uint8)
    return binaries(starts_of(lengths.sum(axis=1)), data)
