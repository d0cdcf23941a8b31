"""Chooses the number of neighbours. All here is collective.

Few neighbours keep small clusters and narrow gaps, and many see a shallow valley. Each number costs
a spanning tree, so a large input gets one, and another only where the first gives a reason.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from mpi_cluster.clusters.clarity import confidence
from mpi_cluster.methods.peaks.background import MOST_UNEVEN, NORMAL_QUARTILES
from mpi_cluster.methods.peaks.density import FEWEST
from mpi_cluster.methods.peaks.summits import CHANCE_MARGIN, Rival, Summits
from mpi_cluster.methods.peaks.survey import Survey

NEIGHBOURS = (4, 6, 8, 12, 16, 24, 32, 64)  # for a small input
FEW, USUAL, MANY = 6, 16, 64  # for a large one
SMALL_INPUT = 1 << 16  # values: up to here, all those trees take less time than starting a job
SETTLED = 0.03  # of the points: with fewer in doubt, another terrain has little to mend
CHANCE_CONTRAST = 1.5  # scatters, which no branch of MANY even points reaches
FILLED = 2  # neighbourhoods: a peak of fewer points is blurred into its surroundings
COMMON = 0.01  # of the points in such peaks: chance leaves a few thousandths there
WINDOW = 256  # points, which hold several such peaks
WINDOWS = 16, 64  # the least and the most,
IN_WINDOWS = 1 / 8  # and between those, the share of the points that they hold

Merit = tuple[int, float, float]  # of a terrain's peaks; the greatest is taken


def best_summits(survey: Survey) -> Summits:
    """The tested peaks at the number of neighbours that shows most."""
    least = FEWEST * survey.near_copies()  # a finer terrain would show each bunch as a peak
    if is_large(survey) and survey.points >= 3 * MANY:
        return _best_of_few(survey, least)
    return _best_of_all(survey, least)


def is_large(survey: Survey) -> bool:
    return survey.points * survey.cloud.dims > SMALL_INPUT


def _best_of_all(survey: Survey, least: int) -> Summits:
    wanted, summits = survey.fitting(NEIGHBOURS), cache(survey.summits)
    may_stop = USUAL in wanted and least == FEWEST and _are_apart(summits(USUAL))
    if may_stop and summits(USUAL // 2).count == summits(USUAL).count:  # no narrow gap is missed
        return summits(USUAL)
    found, merits = list[Summits](), list[Merit]()
    for k in reversed(wanted):
        if k < least and any(shown for shown, *_ in merits):
            break
        found.append(summits(k))
        merits.append(_merit(found[-1]))
    # What the next number of neighbours shows too is less likely to be a fluke.
    shown = [0, *(each[0] for each in merits), 0]
    for place, (own, surest, plain) in enumerate(merits):
        merits[place] = 2 * own + min(own, max(shown[place], shown[place + 2])), surest, plain
    best = merits.index(max(merits))
    rivals = (
        Rival(each.terrain.neighbours, each.count, score / shown[best + 1])
        for each, score in zip(found, shown[1:-1], strict=True)
        if score
    )
    return replace(found[best], rivals=tuple(rivals))


def _are_apart(summits: Summits) -> bool:
    """Whether nearly every point is in one of several large peaks, and few are in doubt."""
    several = summits.count > 1 and summits.smallest >= MANY
    return several and max(1 - summits.above, summits.cut + summits.merged) < SETTLED


def _best_of_few(survey: Survey, least: int) -> Summits:
    if least > USUAL:
        first, others = MANY, (USUAL, FEW)
    elif least <= FEW and _share_in_small_peaks(survey) > COMMON:
        first, others = FEW, (USUAL, MANY)
    else:
        first, others = USUAL, (FEW, MANY)
    best = survey.summits(first)
    merit = _merit(best)
    if first == USUAL and not merit[0] and _is_even(survey, best):
        return best
    for k in others:
        if not merit[0] or (k >= least and _might_mend(best, k)):
            other = survey.summits(k)
            if (its := _merit(other)) > merit:
                best, merit = other, its
            del other
    return best


def _might_mend(summits: Summits, k: int) -> bool:
    """Fewer neighbours may part what is merged. More settle any doubt, if most peaks fill them."""
    terrain = summits.terrain
    if k < terrain.neighbours:
        return summits.merged > SETTLED
    if terrain.neighbours < USUAL:  # they were chosen for peaks that more would lose
        return False
    filling = int(np.count_nonzero(terrain.points[summits.held] >= FILLED * k))
    large = 2 * terrain.tree.comm.total(filling) > summits.count
    return large and summits.cut + summits.merged > SETTLED


def _is_even(survey: Survey, summits: Summits) -> bool:
    """Whether the density varies no more than by chance, both in the bulk and in any branch."""
    terrain, coarse = summits.terrain, survey.density(MANY)
    radii = survey.radii(MANY)
    if not ((radii > 0) & (radii < np.inf)).all():
        return False
    lower, upper = np.quantile(np.log(radii), [0.25, 0.75]) * coarse.ladder.dimension
    branches = (terrain.points >= MANY) & (2 * terrain.points < terrain.points[0])
    bar = CHANCE_CONTRAST * survey.density(terrain.neighbours).scatter / terrain.relief.step
    raised = terrain.tree.comm.total(bool((terrain.contrast[branches] > bar).any()))
    return not raised and upper - lower < MOST_UNEVEN * NORMAL_QUARTILES * coarse.scatter


def _share_in_small_peaks(survey: Survey) -> float:
    """Of the points, in peaks that are too small for USUAL neighbours.

    A thinned sample would lose those, so this one is of whole neighbourhoods. Only their middles
    count, since their rims cut small pieces from large peaks.
    """
    count = int(np.clip(IN_WINDOWS * survey.points / WINDOW, *WINDOWS))
    sample, in_middle = survey.windows(count, WINDOW, WINDOW // 4)
    if not in_middle.any():
        return 0
    summits = sample.summits(FEW)
    terrain, peaks = summits.terrain, summits.held
    small = confidence(summits.margin[peaks])
    small[terrain.tree.birth[peaks] == np.inf] = 1  # a whole group is not in doubt
    small[terrain.points[peaks] >= FILLED * USUAL] = 0
    shares = np.append(small, 0)[summits.numbers[terrain.tree.clusters[in_middle]]]
    return math.fsum(shares.tolist()) / len(shares)


def _merit(summits: Summits) -> Merit:
    shown, surest = summits.score()
    return shown, max(surest, CHANCE_MARGIN), -abs(math.log(summits.terrain.neighbours / USUAL))
