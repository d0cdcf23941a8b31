"""Clusters followed from each group to the next. Everything here is collective."""

import re
from dataclasses import replace

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Ints, even_starts
from mpi_cluster.base.texts import is_text, text_type
from mpi_cluster.clusters.pair_counts import PairCounts, by_hash
from mpi_cluster.kernels.base.columns import group_rows, take_rows
from mpi_cluster.neighbours.choice import domain_for, index_for
from mpi_cluster.neighbours.index import NOBODY, UNSURE
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import fetch
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extra_axes import with_groups
from mpi_cluster.points.groups import Coded, Groups
from mpi_cluster.points.space import Space

BATCH_ROWS = 1 << 16  # the fewest on each rank, so that a batch outweighs its fixed costs
NUMBER_IN_NAME = re.compile(rb"(\d+)(\.\d+)?")
PADDED_DIGITS = 20  # those of the largest 64-bit number


def in_natural_order(cloud: Cloud, groups: Groups) -> Cloud:
    """With groups of text renumbered, so that frame10 follows frame9 and not frame1."""
    assert cloud.groups is not None
    if not is_text(groups.names):
        return cloud

    def padded(number: re.Match[bytes]) -> bytes:
        return number[1].zfill(PADDED_DIGITS) + (number[2] or b"")

    # The name itself comes last, to keep 7 and 007 apart.
    comm, names = cloud.comm, groups.names.tolist()
    keys = [NUMBER_IN_NAME.sub(padded, name) + b" " + name for name in names]
    dtype = text_type(comm.most(max(map(len, keys), default=0)))
    places = Groups.of(comm, Coded(np.array(keys, dtype), np.arange(len(keys))))[1]
    return replace(cloud, groups=fetch(comm, groups.starts, cloud.groups, places))


def flows_by_position(cloud: Cloud, labels: Array, space: Space, distance: float) -> PairCounts:
    """How many members go from each cluster to each other. The cloud and its space are scaled.

    Each goes to the nearest clustered point of the next group, the lowest row among equals.
    """
    assert cloud.groups is not None
    last = cloud.group_count() - 1
    rows, found = _in_batches(cloud, cloud.groups, labels, last), []
    batches = len(rows)
    for batch in range(batches):
        sources, targets = rows[batch], rows[(batch + 1) % batches]
        of_sources, of_targets = cloud.groups.take(sources), cloud.groups.take(targets) - 1
        before, after = of_sources < last, of_targets >= 0
        pairs = np.concatenate([of_targets[after], of_sources[before]]) // batches
        found.append(_flows(cloud, labels, space, distance, targets[after], sources[before], pairs))
    return PairCounts(*map(np.concatenate, zip(*found, strict=True)))


def _in_batches(cloud: Cloud, groups: Ints, labels: Array, pairs: int) -> list[Array]:
    """The clustered rows of each batch. Of n batches, each has every n-th group.

    Batches need less memory, and one with a single pair of groups needs no axis for them.
    """
    comm = cloud.comm

    def in_at_most(most: int) -> tuple[Array, Ints]:
        batches = max(min(most, cloud.total // comm.size // BATCH_ROWS), 1)
        places = (groups - groups // batches * batches).astype(np.int32)  # `%` is slower
        places[labels == NOISE] = batches
        order, sizes = group_rows(places, batches + 1)
        return order, sizes[:-1]

    order, sizes = in_at_most(pairs)
    # If the rows are sorted by group, each batch lies on a few ranks. Larger ones even that out.
    if comm.max(sizes).sum() * comm.size > 2 * cloud.total:
        order, sizes = in_at_most(pairs // comm.size)
    return np.split(order, sizes.cumsum())[:-1]


def _flows(
    cloud: Cloud,
    labels: Array,
    space: Space,
    distance: float,
    targets: Array,
    sources: Array,
    pairs: Ints,
) -> PairCounts:
    """`pairs` numbers the pair of groups of each target row, and then of each source row."""
    comm, threads = cloud.comm, cloud.threads
    if not comm.total(len(targets)) or not comm.total(len(sources)):
        return PairCounts.of(cloud, labels[:0], labels[:0])
    # Embedded as one cloud, both get the same periodic images and the same places for groups.
    rows = np.concatenate([targets, sources])
    both = Cloud.of(take_rows(cloud.points, rows, None, threads), comm, threads)
    both, space = with_groups(space.embed(both), space, pairs)
    indexed, asker = (
        replace(both, points=each, starts=comm.starts(len(each)))
        for each in np.split(both.points, [len(targets)])
    )
    domain, limit = domain_for(indexed, space), space.within_group(space.reduced(float(distance)))
    index = index_for(domain, limit)
    of_targets, of_sources = np.split(take_rows(labels, rows, None, threads), [len(targets)])
    taken = index.sole_labels(asker, limit, domain.to_owners(of_targets)).astype(labels.dtype)
    unsure = np.flatnonzero(taken == UNSURE)
    if comm.total(len(unsure)):
        nearest = index.nearest(asker.part(unsure), 1, limit, domain.rows())[1][:, 0]
        found = fetch(comm, indexed.starts, nearest, of_targets)
        taken[unsure] = np.where(nearest == NOBODY, NOBODY, found)
    return PairCounts.of(cloud, of_sources[taken != NOBODY], taken[taken != NOBODY])


def flows_by_identifier(cloud: Cloud, labels: Array, ids: Array) -> PairCounts:
    """The same, where each goes to the next group's first clustered row with its identifier."""
    assert cloud.groups is not None
    comm, rows = cloud.comm, np.flatnonzero(labels != NOISE)
    ids = (ids + np.float64(0)).view(np.int64) if ids.dtype.kind == "f" else ids.astype(np.int64)
    labels, groups, ids = labels[rows], cloud.groups[rows], ids[rows]
    if comm.size > 1:
        labels, groups, ids = map(by_hash(cloud, ids).forward, (labels, groups, ids))
    order = _ascending(groups)
    order = order[_ascending(ids[order])]
    labels, groups, ids = (
        take_rows(it, order, None, cloud.threads) for it in (labels, groups, ids)
    )
    same = ids[1:] == ids[:-1]
    firsts = np.flatnonzero(~same | (groups[1:] != groups[:-1])) + 1  # of an identifier in a group
    follows = same[firsts - 1] & (groups[firsts] == groups[firsts - 1] + 1)
    of_targets = np.where(follows, labels[firsts], NOISE).repeat(np.diff(firsts, prepend=0))
    found = np.flatnonzero(of_targets != NOISE)
    return PairCounts.of(cloud, labels[found], of_targets[found])


def tracks_of(cloud: Cloud, count: int, flows: PairCounts) -> dict[str, Array]:
    """This rank's slices. Tracks are numbered in the order of their first clusters."""
    comm, starts = cloud.comm, even_starts(count, cloud.comm.size)
    own = np.arange(*starts[comm.rank : comm.rank + 2])
    following, given = flows.commonest(cloud, count)
    leading = np.flatnonzero(given)
    before, taken = PairCounts(following[leading], own[leading], given[leading]).commonest(
        cloud, count
    )
    heads = _chain_ends(comm, starts, np.where(taken > 0, before, own))
    numbers = comm.before(int((taken == 0).sum())) + np.cumsum(taken == 0) - 1
    return {"next": following, "track": fetch(comm, starts, heads, numbers)}


def _chain_ends(comm: Comm, starts: Ints, links: Ints) -> Ints:
    """Where each chain of links ends. Every round doubles their reach."""
    while True:
        further = fetch(comm, starts, links, links)
        if not comm.total(not np.array_equal(further, links)):
            return links
        links = further


def _ascending(keys: Ints) -> Array:
    """A stable order, by counting where the keys lie close together."""
    least, most = (int(keys.min()), int(keys.max())) if len(keys) else (0, 0)
    if most - least >= len(keys):
        return np.argsort(keys, kind="stable").astype(np.int32)
    return group_rows((keys - least).astype(np.int32), most - least + 1)[0]
