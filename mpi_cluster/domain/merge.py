"""Joins the components that touch across block boundaries, and numbers the clusters.

A component's key is the global row of its first own core. No rank holds anything as long as all
points or all clusters.
"""

import numpy as np

from mpi_cluster.base.arrays import Array, Ints, starts_of
from mpi_cluster.domain.halo import Block
from mpi_cluster.kernels.base.unionfind import lowest_connected
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route

NO_KEY = np.iinfo(np.int64).max
# These settle every cluster that crosses a boundary or two, which is nearly all that cross any.
NEIGHBOUR_ROUNDS = 2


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
    pairs = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
    return joined(keys[:-1], block.cloud.comm.concatenate(pairs))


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
