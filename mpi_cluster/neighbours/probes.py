"""A few points that ask an index for their neighbours, on behalf of all."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points, even_starts
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.neighbours.index import NeighbourIndex
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

MOST_NEIGHBOURS = 1024  # a curve that needs more is of a thinned cloud
THINNED = 256  # neighbours that stand for them there
CURVE_POINTS = (50, 500)  # least and most
CURVE_VALUES = 8000  # points times columns: with many columns, each query reads every point
WEIGHT_SAMPLE = 4096  # rows: their mean only sizes other samples


@dataclass(frozen=True)
class Probes:
    """Each rank asks for its own, and all get every answer. Every method is collective."""

    asker: Cloud

    @classmethod
    def by_row(cls, cloud: Cloud, size: int) -> "Probes":
        return cls(cloud.part(cloud.sample_rows(size)))

    @classmethod
    def shared(cls, cloud: Cloud, points: Points) -> "Probes":
        """Of `points` that every rank has."""
        comm = cloud.comm
        start, stop = even_starts(len(points), comm.size)[comm.rank : comm.rank + 2]
        return cls(Cloud.of(points[start:stop], comm, cloud.threads))

    def counts(self, index: NeighbourIndex, limit: float) -> Array:
        """The points, or their weight, within a reduced distance."""
        return index.weight_of(self.asker.comm.concatenate(index.counts(self.asker, limit)))

    def radii(self, index: NeighbourIndex, k: float) -> Floats:
        """In the unit of eps: the distances within which they have `k` points, or that weight."""
        return index.space.distance(self.asker.comm.concatenate(index.kth(self.asker, k)))

    def nearest(self, index: NeighbourIndex, k: int) -> Floats:
        """The reduced distances to the `k` nearest."""
        return self.asker.comm.concatenate(index.nearest(self.asker, k)[0])


def lowest_hashes(hashes: Array, share: float) -> Ints:
    """A sample that no order of the rows changes: the points in that share of all hashes."""
    if share >= 1:
        return np.arange(len(hashes))
    return np.flatnonzero(hashes < np.uint64(share * 2**64))


def index_for_probes(cloud: Cloud, space: Space) -> TreeIndex:
    """One that is quick to build, and leaves no trace in the run's log. Collective."""
    return TreeIndex(Domain(replace(cloud, log=RunLog(), breakpoints=None), space))


def mean_weight(cloud: Cloud) -> float:
    """Of a sample, with negative weights as 0: it turns a weight into rows. Collective."""
    if cloud.weights is None:
        return 1
    weights = cloud.comm.concatenate(cloud.weights[cloud.sample_rows(WEIGHT_SAMPLE)]).clip(0)
    return math.fsum(weights / len(weights))


def k_distance_curve(
    cloud: Cloud, space: Space, k: float, index: NeighbourIndex | None = None
) -> Floats:
    """The ascending `radii` of a sample, by which people choose eps. Collective.

    It is exact up to MOST_NEIGHBOURS points of mean weight, and an estimate beyond. `index` is
    the cloud's own, if there is one.
    """
    probes = Probes.by_row(cloud, int(np.clip(CURVE_VALUES // cloud.dims, *CURVE_POINTS)))
    needed = min(k / (mean_weight(cloud) or math.inf), cloud.total)
    if needed > MOST_NEIGHBOURS:
        thinned = cloud.part(cloud.sample_rows(math.ceil(cloud.total * THINNED / needed)))
        cloud, k, index = thinned, k * thinned.total / cloud.total, None
    return np.sort(probes.radii(index or index_for_probes(cloud, space), k))
