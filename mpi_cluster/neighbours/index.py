"""The questions that every index answers."""

from abc import ABC, abstractmethod

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.kernels.points.sole_labels import SEVERAL_LABELS
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Order
from mpi_cluster.points.weights import in_units

NOBODY = -1  # in a list that has run out of points; its distance is infinite
UNSURE = SEVERAL_LABELS


class ListIndex(ABC):
    """Of a domain's points. Distances are reduced: see `Space`.

    Every search is collective, and each rank brings its own queries, as the cloud `asker`. An index
    keeps no communicator, so it serves any later call on the same ranks.

    It holds a rank's points in an order of its own, `local`. A point's *id* is its position in that
    order, counted on through the ranks from `starts`.
    """

    local: Order

    def __init__(self, domain: Domain) -> None:
        cloud, self.space = domain.cloud, domain.space
        self.starts = cloud.comm.starts(domain.owned)
        self.first = int(self.starts[cloud.comm.rank])
        self.weights, self._shift = domain.masses  # of the own points, in `units`
        self._weighted, self.total = cloud.weights is not None, int(self.starts[-1])
        if self.weights is not None:
            self.total = cloud.comm.total(int(self.weights.sum()))

    def units(self, weight: float) -> int:
        return in_units(weight, self._shift)

    def weight_of(self, units: Array) -> Array:
        return np.ldexp(units.astype(np.float64), -self._shift) if self._weighted else units

    @abstractmethod
    def lists(self, cloud: Cloud, k: int, keys: Ints) -> tuple[Floats, Ints]:
        """By position, the distances to the `k` nearest others in each point's group; their ids.

        The points must be distinct. Of equally near ones, that with the lower of `keys`, which are
        by position, comes first.
        """

    @abstractmethod
    def near(self, asker: Cloud, k: int, rows: Ints) -> tuple[Floats, Ints]:
        """`NeighbourIndex.nearest` in each query's own group, though it may miss a few."""


class NeighbourIndex(ListIndex):
    """It answers every question, and exactly."""

    @abstractmethod
    def counts(self, asker: Cloud, limit: float) -> Ints:
        """The `units` within a distance of each query."""

    @abstractmethod
    def kth(self, asker: Cloud, k: float) -> Floats:
        """The distance at which each query has `k` points in reach, or that much weight.

        If all the points are too few, it is where it has them all.
        """

    @abstractmethod
    def nearest(
        self, asker: Cloud, k: int, limits: Floats | float = np.inf, rows: Ints | None = None
    ) -> tuple[Floats, Ints]:
        """The distances to each query's `k` nearest points up to its limit, and their `rows`.

        Those are any ascending numbers for the own points, which no other rank uses. The lower
        wins a tie. Without them, only the distances mean anything. This search alone heeds a
        time window.
        """

    def kth_and_first(self, asker: Cloud, k: float, rows: Ints) -> tuple[Floats, Floats, Ints]:
        """`kth`, and the distance and the row of the one `nearest`."""
        radii = self.kth(asker, k)
        reduced, found = self.nearest(asker, 1, radii, rows)
        return radii, reduced[:, 0], found[:, 0]

    def near(self, asker: Cloud, k: int, rows: Ints) -> tuple[Floats, Ints]:
        return self.nearest(asker, k, self.space.within_group(np.inf), rows)

    @abstractmethod
    def own_kth(self, cloud: Cloud, k: float) -> Floats:
        """`kth` of the indexed points, by position."""

    def sole_labels(self, asker: Cloud, limit: float, labels: Array) -> Array:
        """Of the own points' `labels`, the one that all in a query's reach have; NOBODY for none.

        It is UNSURE where they differ, or where the index has no quick way to tell.
        """
        return np.full(len(asker.points), UNSURE, labels.dtype)

    def _need(self, k: float) -> int:
        return min(self.units(k), max(self.total, 1))
