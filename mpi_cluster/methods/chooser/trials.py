"""The values that are tried, as the keys take them."""

import math
from dataclasses import replace
from decimal import ROUND_CEILING, Context

from mpi_cluster.base.run_log import RunLog
from mpi_cluster.methods.hdbscan.spanning import Spanning, span
from mpi_cluster.methods.peaks.survey import Survey
from mpi_cluster.methods.peaks.tuning import is_large

NEIGHBOURS = (4, 8, 16, 32)  # each costs a tree, so a large input gets only one number
DIGITS = 4  # as many as one would type
MOST_WEIGHT, MOST_DISTANCE = 2.0**61, 1e150  # a key takes the first; the second has a square


def min_samples_to_try(survey: Survey, if_one: int) -> list[float]:
    wanted = survey.fitting([if_one] if is_large(survey) else NEIGHBOURS)
    return sorted({in_weight(survey, k) for k in wanted})


def in_weight(survey: Survey, points: int) -> float:
    """A min_samples that stands for so many typical points."""
    return as_min_samples(survey.weight_of(points))


def two_rows(survey: Survey) -> float:
    """A min_samples that a repeated point reaches."""
    row = survey.census.typical_weight / survey.census.usual_copies
    fraction = as_min_samples(1.5 * row)
    return fraction if fraction < 1 else 2


def as_min_samples(weight: float) -> float:
    """The next value up that the key takes: a whole number, or a short fraction."""
    fraction = rounded_up(weight)
    return fraction if 0 < fraction < 1 else max(math.ceil(min(weight, MOST_WEIGHT)), 1)


def rounded_up(value: float) -> float:
    return float(Context(DIGITS, ROUND_CEILING).create_decimal(repr(min(value, MOST_DISTANCE))))


def quiet_span(survey: Survey, min_samples: float) -> Spanning:
    """Its stages are part of choosing. Collective."""
    index = survey.index
    enough = index.units(min_samples) <= index.total
    return span(replace(survey.cloud, log=RunLog()), index, min_samples if enough else 1)
