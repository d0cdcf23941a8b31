"""How the first two coordinates of an input lie on a map."""

from dataclasses import dataclass
from typing import Any

from mpi_cluster.formats.crs import is_geographic
from mpi_cluster.points.angles import angles_among
from mpi_cluster.tables.source import Source

DEGREES = "OGC:CRS84"


@dataclass(frozen=True)
class MapAxes:
    north_first: bool
    crs: str | None  # None where it is unknown, or is not that of these columns

    @classmethod
    def of(cls, source: Source, on_globe: bool) -> "MapAxes":
        names, crs = source.column_names[:2], source.crs
        angles = angles_among(names, source.column_units[:2])
        if on_globe or angles:
            north_first = on_globe or angles == tuple(names)
            return cls(north_first, crs if crs and is_geographic(crs) else DEGREES)
        letters = [name.lower().rpartition(".")[2] for name in names]  # as in geometry.x
        if crs is None or sorted(letters) != ["x", "y"]:
            return cls(False, None)
        return cls(letters[0] == "y", crs)

    def projjson(self) -> dict[str, Any] | None:
        if self.crs is None:
            return None
        import pyproj  # slow to load

        try:
            return dict(pyproj.CRS(self.crs).to_json_dict())
        except pyproj.exceptions.CRSError:
            return None
