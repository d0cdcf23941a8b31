"""Takes every point to a peak.

A peak has the points above its saddle. Any other point follows the nearest higher one, as in Jiang,
Jang and Kpotufe, "Quickshift++". A *bump*, which is a branch that does not stand, is first levelled
to its saddle, and goes as a whole by the shortest step of any of its points.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints, Points
from mpi_cluster.domain.queries import ask
from mpi_cluster.kernels.base.labels import look_up
from mpi_cluster.kernels.peaks.uphill import Uphill, path_ends
from mpi_cluster.methods.peaks.background import Background
from mpi_cluster.methods.peaks.summits import Summits
from mpi_cluster.methods.peaks.terrain import Terrain
from mpi_cluster.neighbours.index import NOBODY
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.neighbours.wide.index import CellIndex, ascending
from mpi_cluster.parallel.route import Route, fetch
from mpi_cluster.points.index import Index

LAST = np.iinfo(np.int64).max  # as a key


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
        if not np.isnan(background.levels).all():
            placed &= ~climbing | background.clear(summits.levelled)
        climbing &= placed
        peaks = np.unique(summits.numbers[summits.is_peak])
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
    terrain, tree, index = summits.terrain, summits.terrain.tree, summits.terrain.index
    cloud, bumps = terrain.domain.cloud, summits.bumps[tree.clusters]
    levels = np.maximum(tree.exits, np.append(tree.birth, 0)[bumps])
    bumped = np.flatnonzero(climbing & (bumps >= 0))
    ground = _Ground(terrain, levels)
    reduced, targets, searched = ground.nearby(climbing, bumps)
    bumps = bumps[bumped]

    def least_in_bump(values: Array, none: float) -> Array:
        least = np.full(len(tree.parent), none, values.dtype)
        np.minimum.at(least, bumps, values)
        return np.asarray(tree.agreed(least, "min")[bumps])

    shortest = least_in_bump(reduced[bumped], np.inf)
    targets[bumped[reduced[bumped] > shortest]], reduced[bumped] = NOBODY, shortest
    unsure = np.flatnonzero(climbing & (searched <= reduced))
    keys, rivals = np.empty(len(targets), np.int64), np.append(unsure, bumped)
    theirs = fetch(cloud.comm, index.starts, targets[rivals], terrain.keys)
    keys[rivals] = np.where(targets[rivals] == NOBODY, LAST, theirs)
    for asked, (more, more_keys, ids) in ground.farther(unsure, reduced[unsure]):
        order = np.lexsort((more_keys, more, asked))
        order = order[np.diff(asked[order], prepend=-1) > 0]
        at, more, more_keys, ids = unsure[asked[order]], more[order], more_keys[order], ids[order]
        wins = np.where(more == reduced[at], more_keys < keys[at], more < reduced[at])
        at = at[wins]
        reduced[at], keys[at], targets[at] = more[wins], more_keys[wins], ids[wins]

    best = targets[bumped] != NOBODY
    for column, none in ((reduced, np.inf), (keys, LAST), (targets, LAST)):
        chosen = least_in_bump(np.where(best, column[bumped], none), none)
        best &= column[bumped] == chosen
    targets[bumped] = np.where(chosen == LAST, NOBODY, chosen)
    return targets


class _Ground:
    """Finds the nearest point at a lower level: first nearby, and then on any rank."""

    def __init__(self, terrain: Terrain, levels: Floats) -> None:
        self._terrain, self._levels, index = terrain, levels, terrain.index
        self._cloud, self._points = terrain.domain.cloud, terrain.domain.vectors.plain()
        self._positions, keys = None, terrain.keys
        if isinstance(index, TreeIndex):
            self._local = index.local
        else:  # the cells know nothing of levels, so the few that their lists fail go to a tree
            self._local = Index(self._points, index.space, self._cloud.threads)
            self._positions = self._local.by_position(index.local.by_row(np.arange(len(levels))))
            levels, keys = levels[self._positions], keys[self._positions]
        self._search = None if self._local.tree is None else Uphill(self._local.tree, levels, keys)

    def nearby(self, asking: Bools, bumps: Array) -> tuple[Floats, Ints, Floats | float]:
        """By position: the distance, the id or NOBODY, and how far the search was complete."""
        index, comm, levels = self._terrain.index, self._cloud.comm, self._levels
        if isinstance(index, TreeIndex):
            reduced, ids = np.where(asking, np.inf, -1), np.empty(0, np.int64)
            if self._search is not None and self._local.tree is not None:
                ids = self._search.nearest(self._local.tree, levels, reduced, bumps, index.first)
            return reduced, ids, index.clearances() if comm.size > 1 else np.inf
        assert isinstance(index, CellIndex)
        lists, ids = ascending(index.neighbours(comm))
        rows = np.flatnonzero(asking)
        reduced, targets = np.full(len(ids), np.inf), np.full(len(ids), NOBODY)
        near, ids = lists[rows], ids[rows]
        higher = (fetch(comm, index.starts, ids, levels) < levels[rows, None]) & (ids != NOBODY)
        reduced[rows] = near.min(axis=1, initial=np.inf, where=higher)
        nearest = higher & (near == reduced[rows, None])
        keys = np.where(nearest, fetch(comm, index.starts, ids, self._terrain.keys), LAST)
        chosen = ids[np.arange(len(ids)), keys.argmin(axis=1)]
        targets[rows] = np.where(higher.any(axis=1), chosen, NOBODY)
        return reduced, targets, lists[:, -1]

    def farther(self, asking: Ints, bounds: Floats) -> Iterator[tuple[Array, list[Array]]]:
        """As `ask`: each rank's distance, key and id for the points at some positions."""
        index, cloud = self._terrain.index, self._cloud
        queries = self._points[index.local.rows[asking]]
        if isinstance(index, TreeIndex):
            pairs = index.map.reached(cloud, queries, index.space.reach(bounds), others=True)
        else:
            pairs = np.divmod(np.arange(len(asking) * cloud.comm.size), cloud.comm.size)
        return ask(cloud, pairs, self._answer, queries, self._levels[asking], bounds)

    def _answer(self, queries: Points, levels: Floats, bounds: Floats) -> list[Array]:
        reduced, keys = np.full(len(queries), np.inf), np.full(len(queries), LAST)
        ids = np.full(len(queries), NOBODY)
        if self._search is not None and len(queries):
            asking = self._local.tree_of(queries)
            bounds, alone = bounds[asking.rows], np.full(len(queries), -1, np.int32)
            found = self._search.nearest(asking, levels[asking.rows], bounds, alone, 0)
            rows, bounds, found = asking.rows[found >= 0], bounds[found >= 0], found[found >= 0]
            found = found if self._positions is None else self._positions[found]
            reduced[rows], keys[rows] = bounds, self._terrain.keys[found]
            ids[rows] = found + np.int64(self._terrain.index.first)
        return [reduced, keys, ids]
