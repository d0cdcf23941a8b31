"""Coordinate reference systems, as files state them: an EPSG code, WKT or PROJJSON."""

import re
from collections.abc import Mapping
from typing import Any

from mpi_cluster.errors import UserError

EAST, NORTH = "degrees_east", "degrees_north"  # the units of the CF conventions


def is_geographic(crs: str) -> bool:
    """A projected system names the geographic one that it is based on, too."""
    return bool(re.search("GEOGCR?S|GeographicCRS|CRS84", crs)) and not re.search(
        "PROJCR?S|ProjectedCRS", crs
    )


def common_crs(by_file: Mapping[str, str | None]) -> str | None:
    """Refuses files whose systems differ. One that states none contradicts no other."""
    stated = {crs: path for path, crs in reversed(list(by_file.items())) if crs}
    first = next(filter(None, by_file.values()), None)
    for crs, path in stated.items():
        if first and crs != first and (names := _difference(first, crs)):
            raise UserError(
                f"The inputs are in different coordinate systems: {stated[first]} in {names[0]}, "
                f"but {path} in {names[1]}. Reproject them to one, or cluster each by itself."
            )
    return first


def _difference(one: str, other: str) -> list[str]:
    """The names of their first parts that differ: the horizontal, then any vertical of both."""
    import pyproj  # slow to load, and most inputs spell one system in one way

    def parts(text: str) -> list[Any]:
        crs = pyproj.CRS(text)
        return [each.source_crs if each.is_bound else each for each in crs.sub_crs_list or [crs]]

    try:
        pairs = list(zip(parts(one), parts(other), strict=False))
    except pyproj.exceptions.CRSError:
        return [one[:60], other[:60]]
    for mine, theirs in pairs:
        same = mine.to_2d().equals(theirs.to_2d(), ignore_axis_order=True)
        if not same and (mine.to_authority() or mine) != theirs.to_authority():
            return [mine.name, theirs.name]
    return []
