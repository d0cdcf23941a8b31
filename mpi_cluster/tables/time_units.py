"""Times after the CF conventions: numbers in a unit such as `hours since 2024-05-01`."""

import re
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.durations import NANOSECONDS

STEPS = {
    "d": "d|days?",
    "h": "h|hrs?|hours?",
    "min": "mins?|minutes?",
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millisec(ond)?s?",
    "us": "us|microsec(ond)?s?",
    "ns": "ns|nanosec(ond)?s?",
}
# In lower case. `unit_of` puts any calendar but the usual one at the end.
UNIT = re.compile(
    r"(?P<step>\w+) +since +(?P<year>\d{1,4})-(?P<month>\d\d?)-(?P<day>\d\d?)"
    r"([t ]+(?P<h>\d\d?)(:(?P<min>\d\d?)(:(?P<s>\d\d?(\.\d+)?))?)?)?"
    r" *(z|utc|gmt)? *((?P<sign>[-+]?)(?P<zone_h>\d\d?)(:?(?P<zone_min>\d\d))?)?"
    r"(?P<proleptic> *\(proleptic_gregorian\))?"
)
REFORM = date(1582, 10, 15)  # before which the usual calendar is the Julian one
NOT_A_TIME = np.iinfo(np.int64).min


@dataclass(frozen=True)
class TimeUnit:
    step: str  # one of NANOSECONDS
    origin: int  # in nanoseconds from 1970, in UTC

    @staticmethod
    @cache
    def of(unit: str) -> "TimeUnit | None":
        """None for any other unit, and for months, years and models' calendars."""
        found = UNIT.fullmatch(unit.lower())
        step = found and next((s for s in STEPS if re.fullmatch(STEPS[s], found["step"])), None)
        if not found or not step:
            return None
        try:
            day = date(*(int(found[part]) for part in ("year", "month", "day")))
        except ValueError:
            return None
        days = (day - date(1970, 1, 1)).days
        if day < REFORM and not found["proleptic"]:
            # From the Julian calendar to the Gregorian.
            century = (day.year - (day.month < 3)) // 100
            days += century - century // 4 - 2
        clock = sum(Fraction(found[part] or 0) * NANOSECONDS[part] for part in ("h", "min", "s"))
        zone = sum(int(found[f"zone_{part}"] or 0) * NANOSECONDS[part] for part in ("h", "min"))
        origin = days * NANOSECONDS["d"] + clock + (zone if found["sign"] == "-" else -zone)
        return TimeUnit(step, int(origin))

    @property
    def dtype(self) -> np.dtype[Any]:
        """Microseconds drop the rounding error of a fraction of a day."""
        return np.dtype("M8[ns]" if self.step == "ns" or self.origin % 1000 else "M8[us]")

    @property
    def counts_seconds(self) -> bool:
        """Whether every whole count is a whole second."""
        return not (NANOSECONDS[self.step] % NANOSECONDS["s"] or self.origin % NANOSECONDS["s"])

    def dates(self, counts: Array) -> Array:
        """NaT for what no date can hold, as xarray's own NaT is."""
        tick = NANOSECONDS[np.datetime_data(self.dtype)[0]]
        step, origin = NANOSECONDS[self.step] // tick, self.origin // tick
        # The margin covers the rounding of this estimate.
        inside = np.abs(counts * np.float64(step) + origin) < 0.999 * -NOT_A_TIME
        inside &= counts != float(NOT_A_TIME)
        counts = np.where(inside, counts, 0)
        whole = np.floor(counts) if counts.dtype.kind == "f" else counts
        rest = np.rint((counts - whole) * np.float64(step)).astype(np.int64)
        ticks = whole.astype(np.int64) * step + rest + origin
        return np.where(inside, ticks, NOT_A_TIME).view(self.dtype)
