"""Takes every point to a peak.

A peak has the points above its saddle. Any other point follows the nearest higher one, as in Jiang,
Jang and Kpotufe, "Quickshift++". A *bump*, which is a branch that does not stand, is first levelled
to its saddle, and goes as a whole by the shortest step of any of its points.
"""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints
from mpi_cluster.kernels.base.labels import look_up
from mpi_cluster.kernels.points.uphill import path_ends
from mpi_cluster.methods.peaks.background import Background
from mpi_cluster.methods.peaks.summits import Summits
from mpi_cluster.neighbours.index import NOBODY
from mpi_cluster.neighbours.uphill import LAST, uphill_for
from mpi_cluster.parallel.route import Route, fetch


@dataclass(frozen=True)
class Ascent:
    """Where a rank's points end. The background, and groups under a neighbourhood, end nowhere."""

    peaks: Ints  # the numbers of the peaks that it knows of, ascending
    places: Array  # by position: of the point's peak in `peaks`, or their count for nowhere

    @classmethod
    def of(cls, background: Background) -> "Ascent":
        """Collective."""
        summits = background.summits
        terrain, tree = summits.terrain, summits.terrain.tree
        first, threads = terrain.index.first, terrain.domain.cloud.threads
        placed, climbing = tree.exits < np.inf, (summits.numbers < 0)[tree.clusters]
        if background.is_found:
            placed &= ~climbing | background.clear(summits.levelled())
        climbing &= placed
        peaks = np.unique(summits.numbers[summits.numbers >= 0])
        numbers = np.empty(0, np.int64)
        ends = leavers = np.empty(0, np.intp)
        if anyone := tree.comm.total(bool(climbing.any())):
            targets = _steps(summits, climbing)
            ends = path_ends(targets, first)
            leavers = np.flatnonzero((targets != NOBODY) & (ends == np.arange(len(ends))))
            numbers = _followed_abroad(summits, targets, ends, leavers)
            peaks = np.union1d(peaks, numbers[numbers >= 0])

        def places_of(numbers: Ints) -> Array:
            places = np.where(numbers < 0, len(peaks), np.searchsorted(peaks, numbers))
            return places.astype(np.int32)

        places = look_up(tree.clusters, places_of(summits.numbers), 0, threads)
        places[leavers], places[~placed] = places_of(numbers), len(peaks)
        return cls(peaks, look_up(ends, places, 0, threads) if anyone else places)


def _followed_abroad(summits: Summits, targets: Ints, ends: Array, leavers: Ints) -> Ints:
    """The peaks of the points that step to another rank, or -1. Each round halves the way left."""
    index, tree = summits.terrain.index, summits.terrain.tree
    goals = -2 - targets[leavers]  # a peak's number, -1, or a point to ask, coded under that
    while tree.comm.total(bool((goals < -1).any())):
        asking = np.flatnonzero(goals < -1)
        route = Route.to_holders(tree.comm, index.starts, -2 - goals[asking])
        asked = ends[route.forward(-2 - goals[asking]) - index.first]
        answers, leaving = summits.numbers[tree.clusters[asked]], targets[asked] != NOBODY
        answers[leaving] = goals[np.searchsorted(leavers, asked[leaving])]
        goals[asking] = route.back(answers)
    return goals


def _steps(summits: Summits, climbing: Bools) -> Ints:
    """By position, the id that each climber steps to, and NOBODY for other points. Collective."""
    clusters = summits.terrain.tree.clusters
    in_bump = climbing & ~summits.standing[clusters]
    targets, rivals, reduced, keys = _own_steps(summits, climbing, in_bump)
    best = in_bump[rivals] & (targets[rivals] != NOBODY)
    for column, none in ((reduced, np.inf), (keys, LAST), (targets[rivals], LAST)):
        chosen = _least_in_bump(summits, rivals[best], column[best], none)
        best &= column == chosen[clusters[rivals]]
    targets[in_bump] = np.where(chosen == LAST, NOBODY, chosen)[clusters[in_bump]]
    return targets


def _own_steps(
    summits: Summits, climbing: Bools, in_bump: Bools
) -> tuple[Ints, Ints, Floats, Ints]:
    """Each climber's own step, but in a bump only one that may be the shortest. Collective.

    With it, some positions that include those, and the lengths and keys of their steps.
    """
    terrain, tree, index = summits.terrain, summits.terrain.tree, summits.terrain.index
    own_keys, levels = terrain.keys(), tree.inherited(~summits.standing, tree.birth)[tree.clusters]
    ground = uphill_for(terrain.domain, index, np.maximum(levels, tree.exits, out=levels), own_keys)
    reduced, targets, searched = ground.nearby(climbing, summits.bumps[tree.clusters])
    found = np.flatnonzero(in_bump & (targets != NOBODY))
    shortest = _least_in_bump(summits, found, reduced[found], np.inf)
    shortest[summits.standing] = np.inf
    is_longer = reduced[found] > shortest[tree.clusters[found]]
    targets[found[is_longer]] = NOBODY

    # A step may be bettered, or tied, beyond where the search was complete.
    unsure = np.flatnonzero(climbing & (searched <= reduced))
    unsure = unsure[searched[unsure] <= shortest[tree.clusters[unsure]]]
    rivals = np.append(unsure, np.setdiff1d(found[~is_longer], unsure, assume_unique=True))
    reduced = np.minimum(reduced[rivals], shortest[tree.clusters[rivals]])
    keys = fetch(tree.comm, index.starts, targets[rivals], own_keys)
    keys[targets[rivals] == NOBODY] = LAST
    for asked, (more, more_keys, ids) in ground.farther(unsure, reduced[: len(unsure)].copy()):
        order = np.lexsort((more_keys, more, asked))
        order = order[np.diff(asked[order], prepend=-1) > 0]
        at, more, more_keys, ids = asked[order], more[order], more_keys[order], ids[order]
        wins = np.where(more == reduced[at], more_keys < keys[at], more < reduced[at])
        at = at[wins]
        reduced[at], keys[at], targets[unsure[at]] = more[wins], more_keys[wins], ids[wins]
    return targets, rivals, reduced, keys


def _least_in_bump(summits: Summits, positions: Ints, values: Array, none: float) -> Array:
    """By node in a bump: the least of the values of all ranks' points in that bump. Collective."""
    tree = summits.terrain.tree
    least = np.full(len(tree), none, values.dtype)
    np.minimum.at(least, tree.clusters[positions], values)
    return tree.inherited(~summits.standing, tree.least_below(least))
