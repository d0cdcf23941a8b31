"""The clusters at falling cohesions, and the choice among them. Everything here is collective."""

import math
from collections.abc import Collection

import numpy as np

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.methods.snn.merging import Merging, Partition
from mpi_cluster.parallel.comm import Comm

# Merging always passes these, so the clusters at one cohesion do not depend on what else is asked.
_DECADE = (100, 80, 60, 50, 40, 30, 25, 20, 15, 12)
RUNGS = (*(each / scale for scale in (1000, 10_000) for each in _DECADE), 0.001)
STEPS = 20  # of a walk along the edges, that a cluster should hold
UNIT = 2.0**62  # shares are summed as whole numbers of one over this


class Levels:
    def __init__(self, merging: Merging, wanted: Collection[float], grouping: float) -> None:
        """`grouping` is the `concentration` of the groups' volumes: they are no discovery."""
        self.partitions: dict[float, Partition] = {}
        for cohesion in sorted({*RUNGS, *wanted}, reverse=True):
            merged = merging.down_to(cohesion)
            self.partitions[cohesion] = merged.partition
            merging = merged if cohesion in RUNGS else merging
        self._rungs = rungs = [self.partitions[cohesion] for cohesion in RUNGS]
        self._kept = [_kept(each) for each in rungs]
        self._scores = [
            _score(grouping / concentration(each.nodes.comm, each.volumes), kept)
            for each, kept in zip(rungs, self._kept, strict=True)
        ]
        self._best = int(np.argmax(self._scores))

    @property
    def best(self) -> float:
        """The highest of the rungs with the best score."""
        return RUNGS[self._best]

    def table(self) -> dict[str, Array]:
        """A row for each rung, the same on every rank."""
        return {
            "rung_cohesion": np.array(RUNGS),
            "rung_clusters": np.array([each.nodes.total for each in self._rungs]),
            "rung_kept": np.array(self._kept),
            "rung_score": np.array(self._scores),
        }


def concentration(comm: Comm, volumes: Ints) -> float:
    """The sum of the squares of their shares."""
    if not (total := comm.total(int(volumes.sum()))):
        return 1.0
    return comm.total(int((np.square(volumes / total) * UNIT).astype(np.int64).sum())) / UNIT


def _score(effective: float, kept: float) -> float:
    """It rewards the `effective` number of clusters, by the chance that a walk stays in one.

    That chance is counted beyond what their sizes alone would give, as in Newman's assortativity.
    """
    if effective <= 1:
        return 0.0
    assortativity = max((kept * effective - 1) / (effective - 1), 0)
    return (math.sqrt(effective) - 1) * assortativity**STEPS


def _kept(partition: Partition) -> float:
    """The share of the weight that is inside clusters."""
    sums = np.array([partition.insides.sum(), partition.volumes.sum()])
    inside, whole = partition.nodes.comm.sum(sums)
    return float(inside / whole) if whole else 1.0
