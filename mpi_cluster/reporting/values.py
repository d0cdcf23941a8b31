"""Users' own values as text: the names of groups, and times."""

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.reporting.markup import short_name

LONG_SPAN = np.timedelta64(1, "m")  # a span whose parts of a second do not matter


def value_texts(values: Array, zone: str | None = None) -> list[str]:
    """Dates are on the clocks of `zone`, with no more digits than they need."""
    if values.dtype.kind == "f":
        return [f"{value:.12g}" for value in values.tolist()]
    if values.dtype.kind != "M":
        return [short_name(str(value)) for value in values.tolist()]
    if zone:
        from mpi_cluster.formats.arrow_tables import to_arrow  # slow to load

        clocks = to_arrow(values.astype("M8[s]"), zone).to_pylist()
        values = values + np.array([clock.utcoffset() if clock else 0 for clock in clocks], "m8[s]")
    coarser = (values.astype(f"M8[{unit}]") for unit in ("D", "s", "ms", "us"))
    values = next((each for each in coarser if np.array_equal(each, values, True)), values)
    return [text.replace("T", " ") for text in np.datetime_as_string(values).tolist()]


def with_zone(heading: str, zone: str | None) -> str:
    return f"{heading}, {short_name(zone)}" if zone else heading


def spans_as_texts(firsts: Array, lasts: Array, zone: str | None) -> tuple[list[str], list[str]]:
    """Dates are to the second if most spans are long."""
    times = np.concatenate([firsts, lasts])
    if times.dtype.kind == "M" and np.mean(lasts - firsts >= LONG_SPAN) > 0.5:
        times = times.astype("M8[s]")
    texts = value_texts(times, zone)
    return texts[: len(firsts)], texts[len(firsts) :]
