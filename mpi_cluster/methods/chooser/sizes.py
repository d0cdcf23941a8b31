"""HDBSCAN's min_samples, min_cluster_size and cluster_selection_epsilon. Collective."""

import math
from dataclasses import dataclass, replace

from mpi_cluster.methods.chooser.target import Target
from mpi_cluster.methods.chooser.trials import (
    NEIGHBOURS,
    in_weight,
    min_samples_to_try,
    quiet_span,
    two_rows,
)
from mpi_cluster.methods.hdbscan.condensed import condense_each
from mpi_cluster.methods.hdbscan.selection import Preference, select
from mpi_cluster.methods.hdbscan.spanning import Spanning
from mpi_cluster.methods.peaks.survey import Survey

MISSED = (
    "The most stable clusters differ from the peaks of density that the points show, as where "
    "clusters touch or lie in a background. Use method auto."
)
RATIO = 2  # between the sizes that are tried
MOST_SIZES = 6  # each costs a condensed tree


@dataclass(frozen=True)
class Choice:
    k: float
    least: float
    epsilon: float
    graphs: list[Spanning]  # empty, or the one for k


def closest(
    target: Target,
    survey: Survey,
    k: float | None,
    least: float | None,
    epsilon: float | None,
    wanted: Preference,
) -> Choice:
    """Fills in whichever is None. Of equally close values, the plainer and larger are taken."""
    if target.only_duplicates:
        pair = two_rows(survey)
        return Choice(k or pair, least or pair, epsilon or 0.0, [])
    ks, index = [k] if k else min_samples_to_try(survey, NEIGHBOURS[0]), survey.index
    # A given size gets the fewest neighbours, so that each of a list equals a run of its own.
    ks, sizes = (ks[:1], [least]) if least else (ks, _sizes(target, survey))
    if not target.stands_out:
        return Choice(ks[0], sizes[0], survey.resolution if epsilon is None else epsilon, [])
    # Stability alone shatters clusters where points repeat. An epsilon mends that.
    mending = [target.saddle / RATIO] if 0 < target.saddle < math.inf else []
    epsilons = [survey.resolution, *mending] if epsilon is None else [epsilon]
    best, closeness = Choice(ks[0], sizes[0], epsilons[0], []), -math.inf
    for each in ks:
        graph = quiet_span(survey, each)
        spare = replace(graph, cores=graph.cores.copy())
        trees = condense_each(survey.domain, index, spare, [index.units(it) for it in sizes])
        for size, tree in zip(sizes, trees, strict=True):
            for merged in epsilons:
                chosen = select(tree, replace(wanted, epsilon=merged))
                if (agreement := target.agreement(target.names(tree, chosen))) > closeness:
                    best, closeness = Choice(each, size, merged, [graph]), agreement
    return best


def _sizes(target: Target, survey: Survey) -> list[float]:
    """Falling from twice the root of the points, over which a small cluster might be hidden."""
    most = min(2 * math.sqrt(survey.points), survey.points / 3)
    least = max(min(most, target.smallest) / RATIO**2, 3)
    count = min(math.ceil(math.log(max(most / least, RATIO), RATIO)) + 1, MOST_SIZES)
    points = [most * (least / most) ** (step / (count - 1)) for step in range(count)]
    sizes = (in_weight(survey, max(round(it), 2)) for it in points)
    return sorted({2 if it == 1 else it for it in sizes}, reverse=True)  # the key refuses 1
