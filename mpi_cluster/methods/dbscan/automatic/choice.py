"""Automatic eps and min_samples: those of the best view, carried over to the whole cloud."""

import math
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.domain.neighbours import Neighbours
from mpi_cluster.methods.dbscan.automatic.match import Match, Matcher
from mpi_cluster.methods.dbscan.automatic.sample import NEIGHBOURS, Sample
from mpi_cluster.methods.dbscan.automatic.scales import best_scale
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

CLEAR = 0.45  # the least clarity that counts as structure
MOST_MIN_SAMPLES = 1000  # in points: more would cost time, and estimate density little better
PROBES = 200
KEPT_CORES = 0.9  # the share of a view's cores that must stay core in the whole cloud
DIGITS = 4


class Choice(NamedTuple):
    eps: float
    min_samples: int
    facts: dict[str, float]
    k_distances: Floats | None


def choose_parameters(
    cloud: Cloud, space: Space, eps: float | None, min_samples: int | None
) -> Choice:
    """Fill in whichever is None, for an embedded cloud. Collective."""
    neighbours, view = Neighbours(cloud, space), Sample(cloud, space)
    scale = best_scale(cloud, space, view) if len(view.gaps) else None
    clarity = scale.match.clarity if scale else 0.0
    if scale is None or (clarity < CLEAR and len(view) ** 2 <= view.rows):
        cloud.log.note("The points lie in only a few places, each of which is taken alone.")
        eps, min_samples = eps or _rounded_eps(space, view.within_piles()), min_samples or 2
    else:
        cloud.log.note(_verdict(scale.match))
        if eps is None:
            limit, min_samples = _limit_for(neighbours, scale, min_samples)
            eps = _rounded_eps(space, limit)
        elif min_samples is None:
            min_samples = _min_samples_for(neighbours, scale, space.reduced(eps))
    return Choice(eps, min_samples, {"clarity": float(clarity)}, neighbours.curve(min_samples))


def _rounded_eps(space: Space, limit: float) -> float:
    """The eps of a reduced distance, rounded up to a few digits, and allowed in the space."""
    eps = float(space.distance(np.array(min(limit, 1e300))))
    eps = float(Context(DIGITS, ROUND_CEILING).create_decimal(repr(eps)))
    return min(eps, min(space.periods or [math.inf]) / 2)


def _verdict(match: Match) -> str:
    if match.outline.count == 1:
        return (
            "The points have no clear structure of separate clusters, so the automatic parameters "
            "take their dense part as one."
        )
    if match.clarity < CLEAR:
        return (
            f"The points have no clear structure (clarity {match.clarity:.2f} of 1), so the "
            "automatic parameters are a guess. Check the columns' units, or set the parameters."
        )
    return f"The points show separate clusters, with clarity {match.clarity:.2f} of 1."


def _limit_for(neighbours: Neighbours, scale: Matcher, given: int | None) -> tuple[float, int]:
    """The reduced eps, and min_samples if none is given."""
    view, match = scale.view, scale.match
    if given is not None and view.thinning == 1 and given <= NEIGHBOURS * view.typical_weight:
        return view.ladder[scale.match_for(given / view.typical_weight).level], given
    limit, wanted = float(view.ladder[match.level]), _unthinned(view, match)
    most = MOST_MIN_SAMPLES * max(neighbours.mean_weight, 0.01)
    min_samples = given or _whole(min(wanted, most))
    if abs(min_samples - wanted) <= 0.1 * wanted:
        return limit, min_samples
    # Keep the density that makes a core, by shrinking eps as the k-distances shrink.
    rows = _some_cores(view, match)
    probes = view.points[rows]
    if given is None and wanted > most and not np.median(neighbours.kth(probes, most / 8)):
        return limit, _whole(wanted)  # a lattice, which a smaller eps would take apart
    after = neighbours.kth(probes, min_samples)
    before = view.ladder[view.level_of(match.k)[rows]]
    scaled = max(limit * np.median(after / before), np.quantile(after, KEPT_CORES))
    return float(scaled) or limit, min_samples


def _min_samples_for(neighbours: Neighbours, scale: Matcher, limit: float) -> int:
    """Keep the density that makes a core, by scaling min_samples as the neighbourhoods grow."""
    view, match = scale.view, scale.match
    probes = view.points[_some_cores(view, match)]
    before, after = (neighbours.counts(probes, each) for each in (view.ladder[match.level], limit))
    scaled = _unthinned(view, match) * np.median(after / before)
    most = np.quantile(after, 1 - KEPT_CORES) * neighbours.mean_weight
    return max(_whole(float(min(scaled, most))), 2)


def _unthinned(view: Sample, match: Match) -> float:
    """Thinning removes a point's neighbours, but not the point."""
    return ((match.k - 1) * view.thinning + 1) * view.typical_weight


def _some_cores(view: Sample, match: Match) -> Array:
    rows = np.flatnonzero(view.level_of(match.k) <= match.level)
    return rows[:: -(-len(rows) // PROBES)]


def _whole(weight: float) -> int:
    return max(round(min(weight, 2**61)), 1)
