"""Which of a table's columns are its coordinates, as far as their names leave no doubt."""

import re
from collections.abc import Sequence

from mpi_cluster.base.wording import listing, words_of
from mpi_cluster.errors import UserError
from mpi_cluster.points.angles import LATITUDES, LONGITUDES

POSITION = {"points", "point", "coordinates", "coords", "coord", "positions", "position", "pos"}
POINT_ARRAYS = {*POSITION, "xy", "xyz"}
UNITS = {"nm", "um", "mm", "m", "km", "px"}
AXES = [("x", "y", "z"), ("xnm", "ynm", "znm"), ("easting", "northing", "elevation")]
# Words in the names of what numbers the rows, or describes them beside their place.
OTHER_THINGS = {
    *("id", "ids", "index", "idx", "row", "key", "unnamed", "frame", "label", "labels", "cluster"),
    *("normal", "normals", "velocity", "velocities", "vel", "rgb", "color", "colour", "bbox"),
}


def named_coordinates(widths: dict[str, int]) -> list[str]:
    """The columns whose names mean coordinates; none where several sets of names do."""
    single = [name for name, width in widths.items() if width == 1]
    found = []
    for axes in AXES:
        matches = [[name for name in single if _axis(name) == axis] for axis in axes]
        found.append(matches if matches[2] else matches[:2])
    found.append([[n for n in single if words & words_of(n)] for words in (LATITUDES, LONGITUDES)])
    found.append([[n for n, width in widths.items() if width > 1 and n.lower() in POINT_ARRAYS]])
    first = next(filter(all, found), [])
    return [names[0] for names in first] if all(len(names) == 1 for names in first) else []


def likely_coordinates(widths: dict[str, int], indices: Sequence[str] = ()) -> list[str]:
    """Those so named; else the only array, or up to three columns if no others could be meant."""
    if named := named_coordinates(widths):
        return named
    rest = [n for n in widths if n not in indices and OTHER_THINGS.isdisjoint(words_of(n))]
    if arrays := [name for name in rest if widths[name] > 1]:
        return arrays if len(arrays) == 1 and (len(rest) < 3 or widths[arrays[0]] > 4) else []
    return rest if len(rest) <= 3 else []


def obvious_coordinates(widths: dict[str, int], indices: Sequence[str]) -> list[str]:
    """Those that their names point to, or all where none looks like anything else."""
    rest = {name: width for name, width in widths.items() if name not in indices}
    if rest and list(rest) == list(map(str, range(len(rest)))):  # as pandas saves an array
        return list(rest)
    likely = likely_coordinates(rest)
    lone_array = len(likely) == 1 and rest[likely[0]] > 1
    if likely and (named_coordinates(rest) or lone_array or likely == list(rest)):
        return likely
    raise UserError(
        "Name the coordinates with --columns or input.columns. These hold numbers: "
        f"{listing(list(widths))}."
    )


def _axis(name: str) -> str:
    """x, for X, x [nm] or pos_x."""
    return " ".join(words_of(re.sub(r"[(\[].*", "", name)) - POSITION - UNITS)
