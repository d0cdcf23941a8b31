"""A cloud's distinct points, and shares of them that depend on neither rows' order nor ranks."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.kernels.points.copies import first_with_key, point_keys
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud


@dataclass(frozen=True)
class Keyed:
    """A cloud with a hash of each point's coordinates. Every method is collective."""

    cloud: Cloud
    keys: Array

    @classmethod
    def of(cls, cloud: Cloud) -> "Keyed":
        return cls(cloud, point_keys(cloud.points, cloud.threads))

    def lowest(self, share: float) -> "Keyed":
        """The points in that lowest share of all possible keys, each with all its copies."""
        if share >= 1:
            return self
        rows = np.flatnonzero(self.keys < np.uint64(share * 2**64))
        return Keyed(self.cloud.part(rows), self.keys[rows])

    def distinct(self) -> tuple["Keyed", Ints]:
        """Each point once, on one of the ranks; and its number of copies."""
        comm, threads = self.cloud.comm, self.cloud.threads
        rows, copies = _tally(self.keys)
        points, keys = self.cloud.points.take(rows, axis=0), self.keys[rows]
        if comm.size > 1:
            # The middle bits, since the highest choose shares and the lowest a place in `_tally`.
            route = Route(comm, (keys >> np.uint64(24)) % np.uint64(comm.size), threads=threads)
            points, keys = route.forward(points), route.forward(keys)
            rows, copies = _tally(keys, route.forward(copies))
            points, keys = points[rows], keys[rows]
        return Keyed(Cloud.of(points, comm, threads), keys), copies


def _tally(keys: Array, weights: Ints | None = None) -> tuple[Ints, Ints]:
    """The first row of each key, and the number or weight of its rows."""
    totals = np.bincount(first_with_key(keys), weights)
    rows = np.flatnonzero(totals)
    return rows, totals[rows].astype(np.int64)
