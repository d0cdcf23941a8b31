"""The order of keys that lie across the ranks, with no rank holding more than a share of them."""

from bisect import bisect_left

import numpy as np

from mpi_cluster.base.arrays import Array, Ints, even_starts, starts_of
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route

SAMPLE_PER_RANK = 1024  # the fullest of a thousand ranks then has a tenth more than the mean


def to_rank_0(comm: Comm, rows: int) -> Route:
    """A route that brings every rank's rows there, in rank order. Collective."""
    return Route(comm, np.zeros(rows, np.int32))


def in_ranges(comm: Comm, keys: Ints) -> Route:
    """A route that gives the ranks ascending ranges of keys, about equally full. Collective.

    The ranges come from a sample, which is itself sorted across the ranks by a far smaller one.
    """
    if comm.size == 1:
        return to_rank_0(comm, len(keys))
    starts, rng = comm.starts(len(keys)), np.random.default_rng(comm.rank)

    def sample(size: int) -> Ints:
        count = np.diff(starts[comm.rank : comm.rank + 2] * size // max(starts[-1], size))
        return keys.take(rng.choice(len(keys), int(count[0]), replace=False))

    def route(firsts: Ints, keys: Ints) -> Route:
        return Route(comm, np.searchsorted(firsts[1:], keys, side="right"))

    fine = sample(SAMPLE_PER_RANK * comm.size)
    fine = np.sort(route(np.sort(comm.concatenate(sample(comm.size))), fine).forward(fine))
    places = even_starts(comm.total(len(fine)), comm.size)[:-1] - comm.before(len(fine))
    return route(comm.concatenate(fine[places[(places >= 0) & (places < len(fine))]]), keys)


class Ranking:
    """Of all ranks' whole numbers from 0 up, each counted once or by its weight. Collective."""

    def __init__(self, comm: Comm, values: Array, weights: Array | None = None) -> None:
        order = np.argsort(values)
        self._comm, self._values = comm, values[order]
        self._below = np.arange(len(values) + 1) if weights is None else starts_of(weights[order])
        self._highest = comm.most(int(values.max(initial=0)))
        self.total = comm.total(int(self._below[-1]))

    def at(self, place: int) -> int:
        """The value at a place in ascending order, from 0."""

        def passes(value: int) -> bool:
            mine = self._below[np.searchsorted(self._values, value, side="right")]
            return self._comm.total(int(mine)) > place

        return bisect_left(range(self._highest), True, key=passes)


def typical_size(comm: Comm, sizes: Ints) -> int:
    """The median of all ranks' sizes, counting each by its size; 0 of none. Collective."""
    ranking = Ranking(comm, sizes, sizes)
    return ranking.at((ranking.total - 1) // 2)
