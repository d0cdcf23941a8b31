"""Contracts a skeleton onto a few *seeds*, by Borůvka's rounds.

In a round, each component without a seed takes its lightest edge. So a vertex first meets any seed
at the level of the heaviest edge that its components took, and the edges that are left join the
seeds at the same levels as the whole graph does.
"""

from typing import NamedTuple

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.methods.hdbscan.skeleton import Skeleton
from mpi_cluster.parallel.route import Route, fetch

LEAF_LEVEL = -1.0  # as in a `MergeTree`
# A vertex's way to the leader of its component. Seeds go by the complements of their numbers.
LINK = np.dtype([("target", "i8"), ("level", "f8")])
HALF_EDGE = np.dtype([("source", "i8"), *LINK.descr])


class Contraction(NamedTuple):
    seeds: Array  # by own vertex: the number of the first seed that it meets,
    meets: Floats  # and the level at which it does, or LEAF_LEVEL if it is that seed
    total: int  # of all seeds
    ends: Ints  # of this rank's edges between seeds
    levels: Floats


def contract(skeleton: Skeleton, vertices: Ints, levels: Floats) -> Contraction:
    """Seeds are new leaves that join these own vertices at these levels. Collective.

    So are the leaders of the last components without one: on average at most one for each rank,
    and one for each group. Groups all join at infinity, where no sample could part them.
    """
    comm, starts, own = skeleton.comm, skeleton.starts, skeleton.first + np.arange(skeleton.count)
    links, given = np.empty(len(own), LINK), comm.starts(len(vertices))
    leaders = links["target"]
    leaders[:], links["level"] = own, LEAF_LEVEL
    stalks = np.column_stack([own[vertices], ~np.arange(*given[comm.rank :][:2])])
    ends, levels = np.concatenate([skeleton.ends, stalks]), np.append(skeleton.levels, levels)
    ends, levels = ends[levels < np.inf], levels[levels < np.inf]
    while True:
        free = ends >= 0
        halves = np.empty(ends.shape, HALF_EDGE)
        halves["source"], halves["target"], halves["level"] = ends, ends[:, ::-1], levels[:, None]
        route = Route.to_holders(comm, starts, ends[free])
        arrived = route.forward(halves[free])
        lightest = _lightest(arrived)
        if comm.total(len(lightest)) <= comm.size:
            break
        _take(skeleton, links, lightest)
        ends[free] = route.back(leaders[arrived["source"] - skeleton.first])
        apart = ends[:, 0] != ends[:, 1]
        ends, levels = ends[apart], levels[apart]
    _follow(skeleton, links, np.arange(len(own)))
    named, leading = np.append(leaders, ends), leaders == own
    counted = given[-1] + comm.starts(int(leading.sum()))
    numbers = fetch(comm, starts, named, counted[comm.rank] + np.cumsum(leading) - 1)
    numbers = np.where(named < 0, ~named, numbers)
    edges = _lightest_of_pairs(numbers[len(own) :].reshape(-1, 2), levels)
    seeds = numbers[: len(own)].astype(np.int32)
    return Contraction(seeds, links["level"].copy(), int(counted[-1]), *edges)


def _lightest(halves: Array) -> Array:
    """Of each source. Ties go to the lowest target, so the only cycles are pairs."""
    halves = halves[np.lexsort((halves["target"], halves["level"], halves["source"]))]
    return np.asarray(halves[np.diff(halves["source"], prepend=-1) > 0])


def _take(skeleton: Skeleton, links: Array, halves: Array) -> None:
    """Link each source to its new leader. The lower of a pair leads."""
    sources, targets, first = halves["source"], halves["target"], skeleton.first
    links[sources - first] = halves[["target", "level"]]
    paired = fetch(skeleton.comm, skeleton.starts, targets, links["target"]) == sources
    leading = sources[paired & (sources < targets)]
    links["target"][leading - first], links["level"][leading - first] = leading, LEAF_LEVEL
    _follow(skeleton, links, sources[~paired] - first)


def _follow(skeleton: Skeleton, links: Array, moving: Ints) -> None:
    """Lead these links to the ends of their ways, which each step halves."""
    comm, targets, levels = skeleton.comm, links["target"], links["level"]
    moving = moving[targets[moving] >= 0]
    while comm.total(len(moving)):
        asked = targets[moving]
        route = Route.to_holders(comm, skeleton.starts, asked)
        onward = route.back(links.take(route.forward(asked) - skeleton.first))
        targets[moving] = onward["target"]
        levels[moving] = np.maximum(levels[moving], onward["level"])
        moving = moving[(onward["target"] >= 0) & (onward["target"] != asked)]


def _lightest_of_pairs(ends: Ints, levels: Floats) -> tuple[Ints, Floats]:
    ends = np.sort(ends, axis=1)
    order = np.lexsort((levels, *ends.T))
    order = order[np.diff(ends[order], axis=0, prepend=-1).any(axis=1)]
    return ends[order], levels[order]
