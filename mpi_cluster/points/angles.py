"""Which column is a latitude and which a longitude, on the Earth or the sky."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from mpi_cluster.base.wording import words_of
from mpi_cluster.errors import UserError
from mpi_cluster.points.space import SPHERES

LATITUDE, LONGITUDE = "latitude", "longitude"
LATITUDES, LONGITUDES = {"lat", "latitude"}, {"lon", "long", "lng", "longitude"}
# As the CF conventions spell them.
UNITS = {LATITUDE: r"degrees?_?n(orth)?", LONGITUDE: r"degrees?_?e(ast)?"}
# Whole names in catalogues of the sky, such as RAJ2000, DE_ICRS, GLON and obj_dec.
FRAME = r"[_ .]?(j?2000|b?1950|icrs|deg|mean|rad)?( ?[(\[].*)?"
SKY = {
    LATITUDE: rf"(?!pm)(.*[_ .])?(decl?|declination|de(?=.)|delta(?=_j)|[ges]lat){FRAME}",
    LONGITUDE: rf"(?!pm)(.*[_ .])?(ra|right[_ ]?ascension|alpha(?=_j)|[ges]lon){FRAME}",
}
# These say which way an angle runs, but not that a column is an angle.
DIRECTIONS = {
    LATITUDE: {"y", "north", "northing", "delta"},
    LONGITUDE: {"x", "east", "easting", "alpha"},
}
RADIANS, HOURS = {"rad", "radian", "radians"}, {"h", "hour", "hours", "hourangle"}
GALACTIC = {("l", "b"): 1, ("b", "l"): 0}


def angles_among(names: Sequence[str], units: Sequence[str] = ()) -> tuple[str, str] | None:
    """The names of a latitude and a longitude, if there are plainly both."""
    kinds = _kinds(names, units)
    if LATITUDE in kinds and LONGITUDE in kinds:
        return names[kinds.index(LATITUDE)], names[kinds.index(LONGITUDE)]
    return None


def sphere_metric(names: Sequence[str], units: Sequence[str] = ()) -> str:
    """For two angles: haversine if their units or names say radians, and else geographic."""
    words = [words_of(unit or name) for name, unit in zip_longest(names, units, fillvalue="")]
    radians = {bool(each & RADIANS) for each in words}
    if len(radians) > 1 or any(words_of(unit) & HOURS for unit in units):
        raise UserError(
            f"The columns {names[0]} and {names[1]} are not both in degrees, nor both in radians. "
            "Convert them with input.scale, and name the metric: geographic for degrees, or "
            "haversine for radians."
        )
    return "haversine" if all(radians) else "geographic"


def latitude_place(names: Sequence[str], units: Sequence[str] = ()) -> int | None:
    """Among two columns that are known to be angles. None where nothing says."""
    kinds = _kinds(names, units)
    if kinds[0] and kinds[0] == kinds[1]:
        raise UserError(
            f"The columns {names[0]} and {names[1]} are both a {kinds[0]}, by their names or "
            "units. Name a latitude and a longitude."
        )
    if not any(kinds):
        kinds = [_sole_kind(words_of(name), DIRECTIONS) for name in names]
    if kinds[0] == kinds[1]:
        return GALACTIC.get((names[0].lower(), names[1].lower()))
    return 0 if kinds[0] == LATITUDE or kinds[1] == LONGITUDE else 1


def planar_warning(metric: str, names: Sequence[str], units: Sequence[str] = ()) -> str | None:
    """What to tell a user whose latitudes and longitudes are measured as if on a plane."""
    if metric in SPHERES or not (angles := angles_among(names, units)):
        return None
    return (
        f"The columns {angles[0]} and {angles[1]} look like degrees, which metric {metric} "
        "measures as if on a plane. For distances in metres on the globe, use metric geographic, "
        "with these as the only columns."
    )


def _kinds(names: Sequence[str], units: Sequence[str]) -> list[str | None]:
    """What the file states counts before a name."""
    on_earth = {LATITUDE: LATITUDES, LONGITUDE: LONGITUDES}
    return [
        _matching(unit, UNITS) or _sole_kind(words_of(name), on_earth) or _matching(name, SKY)
        for name, unit in zip_longest(names, units, fillvalue="")
    ]


def _matching(text: str, patterns: dict[str, str]) -> str | None:
    return next((kind for kind in patterns if re.fullmatch(patterns[kind], text.lower())), None)


def _sole_kind(words: set[str], by_kind: dict[str, set[str]]) -> str | None:
    kinds = [kind for kind, own in by_kind.items() if own & words]
    return kinds[0] if len(kinds) == 1 else None
