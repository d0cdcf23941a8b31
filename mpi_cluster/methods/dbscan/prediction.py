"""DBSCAN's border rule for new points, against the cores that a fit left on each rank."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Bools, Floats, Points, narrowed
from mpi_cluster.kernels.base.columns import take_rows
from mpi_cluster.kernels.dbscan import attaching
from mpi_cluster.methods.dbscan.driver import suits_panels
from mpi_cluster.methods.dbscan.wide import lowest_within
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.space import Space

VALUES_PER_ROUND = 1 << 22  # of each rank's queries, divided by the number of ranks
LAST = np.iinfo(np.int64).max


@dataclass
class BorderRule:
    cores: Points  # in input units
    core: Bools  # of all rows, as are the labels
    labels: Array
    scale: Floats | None
    space: Space
    limit: float

    def labels_of(self, cloud: Cloud) -> Array:
        """For each row of a scaled cloud, the lowest label in reach on any rank. Collective."""
        comm, queries = cloud.comm, self.space.embed(cloud).points
        if comm.size == 1:
            return self._search(queries, cloud.threads)
        answers = np.empty(len(queries), np.int64)
        step = max(VALUES_PER_ROUND // comm.size // cloud.dims, 1)
        for start in range(0, int(np.diff(cloud.starts).max()), step):
            mine = queries[start : start + step]
            found = self._search(comm.concatenate(mine), cloud.threads).astype(np.int64)
            lowest = comm.min(np.where(found == NOISE, LAST, found))
            lowest[lowest == LAST] = NOISE
            answers[start : start + step] = lowest[comm.starts(len(mine))[comm.rank] :][: len(mine)]
        return answers

    def _search(self, queries: Points, threads: int) -> Array:
        if not len(self.cores) or not len(queries):
            return np.full(len(queries), NOISE)
        cores, (numbers, restore) = self._embedded, self._numbers
        if suits_panels(cores.points, self.space, self.limit):
            return restore(
                lowest_within(cores.points, numbers, queries, self.space, self.limit, threads)
            )
        if "_index" not in vars(self):
            self._index = LabelledIndex(cores.points, numbers, self.space, threads)
        return restore(self._index.lowest_within(self.space.beside(queries, cores), self.limit))

    @cached_property
    def _numbers(self) -> tuple[Array, Callable[[Array], Array]]:
        labels = self.labels[self.core]
        return narrowed(labels, int(labels.max()) + 1)

    @cached_property
    def _embedded(self) -> Cloud:
        scaled = self.cores if self.scale is None else self.cores * self.scale
        return self.space.embed(Cloud.of(scaled))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


class LabelledIndex(Index):
    def __init__(self, points: Points, labels: Array, space: Space, threads: int) -> None:
        """At least one point, and an int32 label for each."""
        super().__init__(points, space, threads)
        assert self.tree is not None
        self._known = attaching.Labelling(
            self.tree, take_rows(labels, self.tree.rows, None, threads)
        )

    def lowest_within(self, queries: Points, limit: float) -> Array:
        """For each of at least one query, the lowest label in reach but NOISE; or else NOISE."""
        return attaching.lowest_within(self._known, self._build(queries), limit)
