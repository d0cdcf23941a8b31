"""A rank's members, sorted so that each cluster is one contiguous *run*. All is collective."""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, below_one, starts_of
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.kernels.base.columns import group_rows, take_rows
from mpi_cluster.kernels.clusters.runs import SHORT_RUN, sum_runs
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud

SUM_BITS = 58  # of an int64, which leaves room for values that pass their bound a little


class ClusterRuns:
    """A cluster of up to SHORT_RUN members comes whole to one rank. The others' rows stay put.

    Run i is slot i of `sums`, and is in row order. `cloud` has the points in the runs' order.
    """

    def __init__(self, cloud: Cloud, labels: Array, count: int, sizes: Ints) -> None:
        """`sizes` is this rank's slice."""
        comm, self._threads, self._route = cloud.comm, cloud.threads, None
        self.sums = sums = ClusterSums(cloud, labels, count)
        if comm.size > 1:
            rows, short = np.flatnonzero(labels >= 0), sums.by_slot(sizes) <= SHORT_RUN
            ranks = np.where(short, sums.clusters % comm.size, comm.rank).astype(np.int32)
            self._route = Route(comm, ranks[sums.slots[rows]], rows, cloud.threads)
            self.sums = sums = ClusterSums(cloud, self._route.forward(labels), count)
        order, held = group_rows(sums.slots + np.int32(1), sums.slot_count + 1)
        self._order, sums.held = order[held[0] :], held[1:]
        self.starts, self.sizes = starts_of(sums.held), sums.by_slot(sizes)
        self.cloud = Cloud.of(self.take(cloud.points), comm, cloud.threads)
        self._first_row, self._rows_read = cloud.first_row, len(labels)

    def take(self, column: Array) -> Array:
        """From a value for each row of the cloud that was given."""
        own = np.ascontiguousarray(column) if self._route is None else self._route.forward(column)
        return take_rows(own, self._order, None, self._threads)

    def rows(self) -> Array:
        """Each member's global row in that cloud."""
        if self._route is None:
            return self._order
        return self.take(np.arange(self._first_row, self._first_row + self._rows_read))

    def spread(self, by_run: Array) -> Array:
        """A value for each member."""
        return by_run.repeat(self.sums.held, axis=0)

    def sliced(self, by_run: Floats) -> Floats:
        """The table of values by run: the greatest on any rank, and 0 for a cluster with none."""
        return self.sums.sliced(self.sums.combine(by_run, np.maximum)).clip(0)

    def run_of(self, places: Ints) -> Ints:
        return np.searchsorted(self.starts, places, side="right") - 1

    def means(self, values: Floats, bounds: Floats) -> Floats:
        """By run, each whole cluster's mean of values from 0 to about its bound, in any order."""
        scales = below_one(bounds)
        units = np.ldexp(1.0, SUM_BITS - np.frexp(self.sizes)[1])
        parts = sum_runs(values, self.starts, scales, units, self._threads)
        high, low = self.sums.share(self.sums.combine(parts, np.add)).T
        return np.asarray((high + low / units) / units / self.sizes.clip(1) / scales)
