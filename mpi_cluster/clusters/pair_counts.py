"""How often each cluster has each value, and which it has most often. All is collective."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Ints
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.kernels.base.labels import number_keys
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, for Fibonacci hashing


class PairCounts(NamedTuple):
    """Each pair of a label and a value is on one rank, with its count over all."""

    labels: Array
    values: Array  # int64 or float64
    counts: Ints

    @classmethod
    def of(cls, cloud: Cloud, labels: Array, values: Array) -> "PairCounts":
        own = _counted(labels, values, None)
        if cloud.comm.size == 1:
            return own
        # By the value too, or else a large cluster's values would all meet on one rank.
        route = by_hash(cloud, own.values.view(np.uint64) * GOLDEN + own.labels.view(np.uint64))
        return _counted(*map(route.forward, own))

    def commonest(self, cloud: Cloud, count: int) -> tuple[Array, Ints]:
        """Sliced: each cluster's commonest value, the lowest among equals; and its count, or 0."""
        sums, values = ClusterSums(cloud, self.labels, count), self.values
        order = [values] if values.dtype.kind == "f" else [values >> 32, values & 0xFFFF_FFFF]
        first = sums.least(sums.slots, -self.counts, *order)
        slots = sums.slots[first]
        return sums.tabled(slots, values[first], -1), sums.tabled(slots, self.counts[first], 0)


def by_hash(cloud: Cloud, keys: Array) -> Route:
    """A route that brings equal 64-bit keys to one rank, and spreads the others evenly."""
    ranks = (keys.view(np.uint64) * GOLDEN >> 32) * np.uint64(cloud.comm.size) >> 32
    return Route(cloud.comm, ranks, None, cloud.threads)


def modes(cloud: Cloud, labels: Array, count: int, values: Array) -> tuple[Array, Bools]:
    """`commonest` of one column of any numbers or dates, and which clusters have one."""
    rows = np.flatnonzero(labels >= 0)
    dtype, values = values.dtype, values[rows]
    sign = np.int64(-(2**63) if dtype == np.uint64 else 0)  # flipping it keeps their order as int64
    plain = values + np.float64(0) if dtype.kind == "f" else values.astype(np.int64) ^ sign
    found, counts = PairCounts.of(cloud, labels[rows], plain).commonest(cloud, count)
    return (found if dtype.kind == "f" else found ^ sign).astype(dtype), counts > 0


def _counted(labels: Array, values: Array, counts: Ints | None) -> PairCounts:
    (keys, label_of), (codes, value_of) = _coded(labels), _coded(values)
    keys <<= 32
    keys |= codes
    pairs, places = number_keys(keys)
    totals = np.bincount(places, counts, len(pairs)).astype(np.int64)
    return PairCounts(label_of(pairs >> 32), value_of(pairs & 0xFFFF_FFFF), totals)


def _coded(values: Array) -> tuple[Ints, Callable[[Ints], Array]]:
    """Numbers from 0 to under 2^31, and the way back."""
    if values.dtype.kind == "i":
        least = int(values.min()) if len(values) else 0
        if int(values.max(initial=least)) - least < 2**31:
            return np.subtract(values, least, dtype=np.int64), lambda codes: codes + least
    distinct, codes = np.unique(values, return_inverse=True)
    return codes, distinct.take
