"""A length of time as users give it: a number, or a number with a unit."""

import re
from fractions import Fraction
from numbers import Integral

from mpi_cluster.base.parameters import POSITIVE, Kind

NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
NANOSECONDS |= {"min": 60 * 10**9, "h": 3600 * 10**9, "d": 86_400 * 10**9}
WITH_UNIT = re.compile(rf"\s*(\d{{1,30}}\.?\d{{0,30}}|\.\d{{1,30}})\s*({'|'.join(NANOSECONDS)})\s*")


def nanoseconds(duration: float | str) -> Fraction:
    """Exactly, as the decimal number reads. A bare number is in seconds; 0 is for other text."""
    if not isinstance(duration, str):
        return Fraction(repr(duration)) * NANOSECONDS["s"]
    found = WITH_UNIT.fullmatch(duration)
    return Fraction(found[1]) * NANOSECONDS[found[2]] if found else Fraction(0)


DURATION = Kind(
    f"a positive number, alone or with one of {', '.join(NANOSECONDS)}",
    lambda value: nanoseconds(value) > 0 if isinstance(value, str) else POSITIVE.accepts(value),
    lambda it: it if isinstance(it, str) else int(it) if isinstance(it, Integral) else float(it),
)
