"""A domain in which the copies of a point are one point, with their weight."""

import numpy as np

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.kernels.points.copies import first_with_key


class DistinctDomain(Domain):
    """Each point stands at its first row. Copies share a block, so nothing moves between ranks."""

    def __init__(self, whole: Domain, copies: int | None = None) -> None:
        """With `copies`, every point weighs as if it had so many."""
        self.cloud, self.space, self.layout = whole.cloud, whole.space, whole.layout
        self.map, self.cells = whole.map, whole.cells
        firsts = first_with_key(whole.vectors.keys(whole.cloud.threads))
        is_first = firsts == np.arange(len(firsts))
        self._whole, self._firsts = whole, np.flatnonzero(is_first)
        self._places = (np.cumsum(is_first) - 1)[firsts]
        self.vectors, self.owned = whole.vectors.take(self._firsts), len(self._firsts)
        if whole.cells is not None:
            self.keys = whole.keys[self._firsts]
        masses, shift = whole.masses
        sums = np.zeros(self.owned, np.int64)
        np.add.at(sums, self._places, 1 if masses is None else masses)
        if copies:
            sums = sums // self.copies * copies
        self.masses = sums, shift

    @property
    def copies(self) -> Ints:
        return np.bincount(self._places)

    def to_owners(self, column: Array) -> Array:
        return np.asarray(self._whole.to_owners(column)[self._firsts])

    def to_rows(self, column: Array) -> Array:
        return self._whole.to_rows(column[self._places])

    def global_rows(self, own: Array) -> Ints:
        return self._whole.global_rows(self._firsts[own])
