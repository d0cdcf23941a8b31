"""What a method shows on a sample. Every rank tries it alone."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.clusters.clarity import CLEAR, clarity_of
from mpi_cluster.clusters.rand_index import adjusted_rand_index
from mpi_cluster.methods.auto.columns import made_by_one_column
from mpi_cluster.methods.base import Method
from mpi_cluster.methods.peaks.background import Background
from mpi_cluster.methods.peaks.doubts import doubts_of
from mpi_cluster.methods.peaks.method import PeakClimbing
from mpi_cluster.methods.peaks.outputs import clustering_of
from mpi_cluster.points.cloud import Cloud


@dataclass(frozen=True)
class Trial:
    """Of the peaks."""

    labels: Array
    count: int
    clarity: float
    background: bool

    @classmethod
    def of(cls, points: Floats, method: PeakClimbing) -> "Trial":
        cloud = Cloud.of(np.ascontiguousarray(points))
        background = Background.of(method.tested_peaks(cloud))
        found = clustering_of(background, 1)
        doubts = doubts_of(cloud, background, found) + made_by_one_column(points, found.labels, ())
        return cls(found.labels, found.count, clarity_of(doubts), background.is_found)

    @property
    def clear_clusters(self) -> int:
        return self.count if self.clarity >= CLEAR else 0


def stability(points: Floats, labels: Array, method: Method) -> float:
    """How well the halves of a sample, each clustered alone, repeat its `labels` on average."""
    halves = zip(np.array_split(points, 2), np.array_split(labels, 2), strict=True)
    found = ((method.cluster(Cloud.of(half)).labels, own) for half, own in halves)
    return sum(adjusted_rand_index(*each) for each in found) / 2
