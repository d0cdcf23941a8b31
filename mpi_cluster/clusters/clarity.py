"""How far to trust an automatic answer: a number from 0 to 1, and the reasons where it is low."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.base.wording import counted

CLEAR, DOUBTFUL = 0.8, 0.5  # under the first a note gives the reason, and under the next a warning
SHARPNESS = 4  # of the rise in confidence, from 6% at half the bar to 94% at twice
DIGITS = 6  # of the clarity, so that no processor's last bit of a power shows


@dataclass(frozen=True)
class Doubt:
    share: float  # of the answer, that may be wrong for this reason
    reason: str  # sentences: what is so, and then what to try


def clarity_of(doubts: Sequence[Doubt]) -> float:
    return round(math.prod(1 - each.share for each in doubts), DIGITS)


def confidence(margin: Floats | float) -> Floats:
    """From 0 to 1, for evidence of so many times its bar: a half at the bar."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(1 / (1 + np.maximum(margin, 0.0) ** -SHARPNESS))


def shown(clarity: float) -> str:
    """Rounded down, so that it never seems to reach a bar that it misses."""
    return f"{math.floor(round(100 * clarity, DIGITS)) / 100:.2f}"


def tell(log: RunLog, count: int, doubts: Sequence[Doubt]) -> None:
    """The clarity in words, with the greatest of the doubts unless the answer is clear."""
    clarity = clarity_of(doubts)
    told = f"{counted(count, 'cluster')}, with clarity {shown(clarity)} of 1"
    if clarity >= CLEAR:
        log.note(f"The answer is {told}: little of it is in doubt.")
        return
    reason = max(doubts, key=lambda each: each.share).reason
    if clarity >= DOUBTFUL:
        log.note(f"The answer is {told}: part of it is in doubt. {reason}")
    else:
        log.warn(f"The answer is {told}: much of it is in doubt. {reason}")
