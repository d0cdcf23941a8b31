"""Joins the components that touch across block boundaries, and numbers the clusters.

A component's key is the global row of its first own core. No rank holds anything as long as all
points or all clusters.
"""

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints, starts_of
from mpi_cluster.domain.halo import Block
from mpi_cluster.kernels.base.unionfind import lowest_connected
from mpi_cluster.kernels.points.hashing import splitmix64
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route

NO_KEY = np.iinfo(np.int64).max
# These settle every cluster that crosses a boundary or two, which is nearly all that cross any.
NEIGHBOUR_ROUNDS = 2
MOST_SHARED_PAIRS = 2048


def cluster_keys(block: Block, first_rows: Array, shared: Array, halo: Array) -> Ints:
    """For each component, the first core row of its whole cluster.

    `shared` and `halo` give the components of the block's shared and halo points; -1 if not core.
    """
    keys = np.full(len(first_rows) + 1, NO_KEY)  # the last is for component -1
    own = np.flatnonzero(first_rows < block.owned)
    keys[own] = block.domain.global_rows(first_rows[own])
    for _ in range(NEIGHBOUR_ROUNDS):
        np.minimum.at(keys, halo, block.to_halo(keys[shared]))
    pairs = np.column_stack([keys[halo], block.to_halo(keys[shared])])
    on_boundary = np.zeros(len(keys), np.bool_)
    on_boundary[shared] = on_boundary[halo] = True
    outer = np.flatnonzero(on_boundary[:-1])
    keys[outer] = joined_across(block.cloud.comm, keys[outer], pairs)
    return keys[:-1]


def joined_across(comm: Comm, keys: Ints, pairs: Ints) -> Ints:
    """`joined`, by all ranks' pairs. Each end of a pair is among some rank's `keys`. Collective.

    While the pairs are too many to share, every name gives way to the first of itself and its
    neighbours, in a new random order. That leaves a fraction of the names each time, whatever the
    graph's shape.
    """
    names, active, pairs, turn = keys.copy(), np.arange(len(keys)), _distinct(pairs), 0
    while comm.total(len(pairs)) > MOST_SHARED_PAIRS:
        turn += 1
        ends = np.concatenate([names[active], pairs.ravel()])
        others = np.concatenate([names[active], pairs[:, ::-1].ravel()])
        renamed, linked = _first_of_each(comm, ends, others, turn)
        names[active], pairs = renamed[: len(active)], _distinct(renamed[len(active) :])
        active = active[linked[: len(active)]]
    names = joined(names, comm.concatenate(pairs))
    return least_of_each(comm, names, keys) if turn else names


def least_of_each(comm: Comm, names: Ints, values: Ints) -> Ints:
    """The least of the values, none negative, that any rank gives with each name. Collective."""
    return _first_of_each(comm, names, values)[0]


def wins_each(comm: Comm, names: Ints, values: Floats) -> Bools:
    """Whether each value is the least that any rank gives with its name. Collective.

    Of equal ones, only the first on the lowest rank is.
    """
    route = _to_owners(comm, names)
    names, values = route.forward(names), route.forward(values)
    order, wins = np.lexsort([values, names]), np.ones(len(names), np.bool_)
    wins[order[1:]] = names[order[1:]] != names[order[:-1]]
    return route.back(wins)


def _to_owners(comm: Comm, names: Ints) -> Route:
    return Route(comm, splitmix64(names) % np.uint64(comm.size))


def _first_of_each(comm: Comm, names: Ints, values: Ints, seed: int = 0) -> tuple[Ints, Bools]:
    """The first of the values that any rank gives with each name, and whether there are several.

    That is the lowest, unless a `seed` shuffles them.
    """
    route = _to_owners(comm, names)
    names, values = route.forward(np.column_stack([names, values])).T
    places = splitmix64(splitmix64(values) + np.uint64(seed)) if seed else values
    order = np.lexsort([places, names])
    ascending = names[order]
    firsts = values[order[np.searchsorted(ascending, names)]]
    lasts = values[order[np.searchsorted(ascending, names, side="right") - 1]]
    firsts = route.back(np.where(firsts == lasts, ~firsts, firsts))
    return np.maximum(firsts, ~firsts), firsts >= 0


def _distinct(pairs: Ints) -> Ints:
    """Each pair of two different names, once."""
    pairs = pairs.reshape(-1, 2)
    pairs = np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1)
    pairs = pairs[np.lexsort(pairs.T)]
    return np.asarray(pairs[np.diff(pairs, axis=0, prepend=-1).any(axis=1)])


def joined(keys: Ints, pairs: Ints) -> Ints:
    """For each key, the lowest that a chain of `pairs` connects it to."""
    if len(pairs):
        names, ends = np.unique(pairs, return_inverse=True)
        lowest = names[lowest_connected(len(names), ends.reshape(-1, 2))]
        places = np.minimum(np.searchsorted(names, keys), len(names) - 1)
        return np.where(names[places] == keys, lowest[places], keys)
    return keys


def number_in_order(comm: Comm, starts: Ints, rows: Array) -> tuple[Array, int]:
    """Each row's place among the distinct global rows that any rank names, and their count."""
    if comm.size == 1:
        return _places(rows, int(starts[1]))
    route = Route.to_holders(comm, starts, rows)
    first, last = starts[comm.rank : comm.rank + 2]
    places, count = _places(route.forward(rows) - first, int(last - first))
    counted = comm.starts(count)
    return route.back(places + counted[comm.rank]), int(counted[-1])


def _places(rows: Array, size: int) -> tuple[Array, int]:
    """With a bit for each row, a row's place is the number of bits set before it."""
    words, bits = rows >> 6, np.uint64(1) << (rows & 63).astype(np.uint64)
    named = np.zeros(size // 64 + 1, np.uint64)
    np.bitwise_or.at(named, words, bits)
    before = starts_of(np.bitwise_count(named))
    return before[words] + np.bitwise_count(named[words] & (bits - np.uint64(1))), int(before[-1])
