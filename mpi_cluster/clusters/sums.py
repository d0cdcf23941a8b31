"""Per-cluster values across ranks, with no rank holding a value for every cluster.

A table of clusters is laid out in one of three ways:

- by *slot*: a row for each cluster that this rank's points may be in;
- *dealt*, the cyclic distribution: cluster c is on rank c mod ranks. Partial values meet here.
  Large clusters tend to have low labels, so in ranges they would all meet on rank 0;
- *sliced*, the block distribution: ranks hold consecutive ranges of `even_starts`.

On one rank the three are the same.
"""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Bools, Ints, even_starts, label_type
from mpi_cluster.kernels.base.columns import put_rows, take_rows
from mpi_cluster.kernels.base.labels import fold_rows, number_keys, relabel
from mpi_cluster.kernels.clusters.cluster_pass import count_labels
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud

IDENTITIES: dict[np.ufunc, float] = {
    np.add: 0,
    np.bitwise_or: 0,
    np.minimum: np.inf,
    np.maximum: -np.inf,
}
# A rank that has so many rows for each cluster of all can afford a slot for every cluster.
ROWS_PER_SLOT = 16
# A slot with fewer rows is *thin*: its rows cost less to send than their sums.
THIN_SLOT_ROWS = 8
# Sending those rows copies all the others, which pays only with fewer rows for each thin slot.
ROWS_PER_THIN_SLOT = 32


class ClusterSums:
    """Made from this rank's labels, of `count` clusters in all. Everything here is collective."""

    def __init__(self, cloud: Cloud, labels: Array, count: int) -> None:
        self.cloud, self.count = cloud, count
        self._comm = comm = cloud.comm
        if comm.size > 1 and count * ROWS_PER_SLOT > len(labels):
            self._clusters, self.slots = number_keys(np.ascontiguousarray(labels))
        else:
            self._clusters = np.arange(count) if comm.size > 1 else np.empty(0, np.int64)
            self.slots = np.ascontiguousarray(labels, np.int32)  # of each label; NOISE stays
        self.slot_count = len(self._clusters) if comm.size > 1 else count

    @property
    def first(self) -> int:
        """The first cluster of this rank's slice."""
        return self.count * self._comm.rank // self._comm.size

    @property
    def clusters(self) -> Ints:
        """The cluster in each slot."""
        return self._clusters if self._comm.size > 1 else np.arange(self.count)

    def combine(self, by_slot: Array, how: np.ufunc) -> Array:
        """From every rank's partial values to the dealt table. `how` is one of IDENTITIES."""
        if self._comm.size == 1:
            return by_slot
        shape, width = by_slot.shape[1:], int(np.prod(by_slot.shape[1:]))
        dealt = np.full((len(self._dealt), width), IDENTITIES[how], by_slot.dtype)
        route, used, places = self._dealing
        fold_rows(dealt, places, route.forward(self._take(by_slot, used)).reshape(-1, width), how)
        return dealt.reshape(-1, *shape)

    def share(self, dealt: Array) -> Array:
        """From dealt to by slot. A slot that has no rows gets zeros."""
        if self._comm.size == 1:
            return dealt
        route, used, places = self._dealing
        by_slot = np.zeros((self.slot_count, *dealt.shape[1:]), dealt.dtype)
        put_rows(by_slot, used, route.back(self._take(dealt, places)), self.cloud.threads)
        return by_slot

    def sliced(self, dealt: Array) -> Array:
        if self._comm.size == 1:
            return dealt
        route, places = self._slicing
        arrived = route.forward(dealt)
        sliced = np.empty_like(arrived)
        put_rows(sliced, places, arrived, self.cloud.threads)
        return sliced

    def dealt(self, sliced: Array) -> Array:
        if self._comm.size == 1:
            return sliced
        route, places = self._slicing
        return route.back(self._take(sliced, places))

    def by_slot(self, sliced: Array) -> Array:
        return self.share(self.dealt(sliced))

    def least(self, slots: Array, *keys: Array) -> Ints:
        """Which entries, each in a slot that has rows, come first in their clusters on any rank.

        Each key decides among the equals of those before it. Keys are compared as float64.
        """
        kept = np.arange(len(slots))
        for key in keys:
            values, least = key[kept].astype(np.float64), np.full(self.slot_count, np.inf)
            np.minimum.at(least, slots, values)
            first = values == self.share(self.combine(least, np.minimum))[slots]
            kept, slots = kept[first], slots[first]
        return kept

    def tabled(self, slots: Array, values: Array, blank: Any) -> Array:
        """The sliced table of values, where no cluster has more than one on all ranks."""
        clusters, starts = self.clusters[slots], even_starts(self.count, self._comm.size)
        table = np.full((np.diff(starts)[self._comm.rank], *values.shape[1:]), blank, values.dtype)
        if self._comm.size > 1:
            route = Route.to_holders(self._comm, starts, clusters)
            clusters, values = route.forward(clusters), route.forward(values)
        table[clusters - self.first] = values
        return table

    def sizes(self, masses: Ints | None = None) -> Ints:
        """How many rows each cluster has, or the sum of their `masses`; sliced."""
        if masses is None:
            partial = self.held
        else:
            partial, labelled = np.zeros(self.slot_count, np.int64), self.slots != NOISE
            np.add.at(partial, self.slots[labelled], masses[labelled])
        return self.sliced(self.combine(partial, np.add))

    def numbering(self, kept: Bools) -> tuple[Array, int]:
        """For a sliced choice of clusters: their new labels in order, dealt; and their count."""
        own = int(np.count_nonzero(kept))
        first, count = self._comm.before(own), self._comm.total(own)
        numbers = np.full(len(kept), NOISE, label_type(count))
        numbers[kept] = np.arange(first, first + own)
        return self.dealt(numbers), count

    def relabelled(self, numbers: Array) -> Array:
        """The labels, each replaced by its entry in the dealt `numbers`."""
        return relabel(self.slots, self.share(numbers), self.cloud.threads)

    def without(self, rows: Bools) -> "ClusterSums":
        """The same clusters, with these of this rank's rows as noise."""
        fewer = copy(self)
        fewer.slots = np.where(rows, NOISE, self.slots)
        for stale in ("held", "_dealing"):
            vars(fewer).pop(stale, None)
        return fewer

    def compacted(self) -> "ClusterSums":
        """The same points and clusters, with few slots: rows move, and lose their other columns.

        Where rows are in no order, a small cluster has a row or two on each of many ranks. Those
        go to the rank that it is dealt to.
        """
        comm, cloud = self._comm, self.cloud
        if comm.size == 1 or self.count * comm.size * ROWS_PER_THIN_SLOT <= cloud.total:
            return self
        thin = (self.held > 0) & (self.held < THIN_SLOT_ROWS)
        if comm.total(int(np.count_nonzero(thin))) * ROWS_PER_THIN_SLOT <= cloud.total:
            return self
        leaving = np.append(thin, False).take(self.slots)
        labels = relabel(self.slots, self._clusters.astype(label_type(self.count)), cloud.threads)
        rows = np.flatnonzero(leaving)
        route = Route(comm, labels[rows] % comm.size, rows, cloud.threads)
        staying = np.flatnonzero(~leaving).astype(np.int32)

        def moved(column: Array) -> Array:
            out = np.empty((len(staying) + route.arrivals, *column.shape[1:]), column.dtype)
            take_rows(column, staying, out[: len(staying)], cloud.threads)
            route.forward(column, out[len(staying) :])
            return out

        compact = Cloud.of(moved(cloud.points), comm, cloud.threads)
        return ClusterSums(compact, moved(labels), self.count)

    def subset(self, rows: Ints) -> "ClusterSums | None":
        """The sums of only these rows of the dealt table, or None if no rank names any.

        They are the first rows of its own dealt table, and any further rows are unused.
        """
        ranks = self._comm.size
        count = self._comm.most(len(rows)) * ranks
        if count == 0:
            return None
        numbers = np.full(len(self._dealt), NOISE, label_type(count))
        numbers[rows] = np.arange(len(rows)) * ranks + self._comm.rank
        return ClusterSums(self.cloud, self.relabelled(numbers), count)

    @property
    def _dealt(self) -> range:
        return range(self._comm.rank, self.count, self._comm.size)

    @cached_property
    def held(self) -> Ints:
        """This rank's rows in each slot. A pass that counts them anyway can set this."""
        return count_labels(self.slots, self.slot_count, self.cloud.threads)

    @cached_property
    def _dealing(self) -> tuple[Route, Array, Array]:
        """The route for the slots that have rows, those slots, and the arrivals' dealt rows."""
        used = np.flatnonzero(self.held).astype(np.int32)
        places, dealers = np.divmod(self._clusters[used], self._comm.size)
        route = Route(self._comm, dealers, threads=self.cloud.threads)
        return route, used, route.forward(places)

    @cached_property
    def _slicing(self) -> tuple[Route, Array]:
        clusters = np.arange(self._comm.rank, self.count, self._comm.size)
        route = Route.to_holders(self._comm, even_starts(self.count, self._comm.size), clusters)
        return route, (route.forward(clusters) - self.first).astype(np.int32)

    def _take(self, table: Array, places: Array) -> Array:
        rows = places.astype(np.int32, copy=False)
        return take_rows(np.ascontiguousarray(table), rows, None, self.cloud.threads)
