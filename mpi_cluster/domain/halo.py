"""A rank's own points, followed by copies of the other ranks' points within some reach of them."""

import numpy as np

from mpi_cluster.base.arrays import Array, Ints, Points
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.kernels.base.columns import column_bounds
from mpi_cluster.parallel.route import Route


class Block:
    """A domain with a halo. Collective."""

    def __init__(
        self, domain: Domain, reach: float, weights: Ints | None = None, last: bool = False
    ) -> None:
        """`weights` are by row of the cloud. The `last` block of a domain takes over its points."""
        self.domain, self.cloud, self.owned = domain, domain.cloud, domain.owned
        rim = domain.rim(reach)
        self.shared, ranks = domain.map.reached(self.cloud, domain.points, reach, True, rim)
        self._route = None
        if self.cloud.comm.size > 1:  # `shared` has an own row once for each halo that it is in
            self._route = Route(self.cloud.comm, ranks, None, self.cloud.threads)
        self.halo = self.cloud.log.counts["halo"] = self._route.arrivals if self._route else 0
        domain.check_room(self.halo)
        if last:
            self.points = domain.take_points(self.to_halo(domain.points.take(self.shared, axis=0)))
        else:
            self.points = self._with_halo(domain.points)
        self.bounds = None
        if domain.map.boxes is not None:  # saves the index a pass over the own points
            lower, upper = domain.map.boxes[self.cloud.comm.rank]
            low, high = column_bounds(self.points[self.owned :], self.cloud.threads)
            self.bounds = np.minimum(lower, low), np.maximum(upper, high)
        self.weights = None if weights is None else self._with_halo(domain.to_owners(weights))

    def take_points(self) -> Points:
        """Hand the points over, so that they can be freed once indexed."""
        points = self.points
        del self.points
        return points

    def to_halo(self, values: Array) -> Array:
        """From a value for each `shared` row, to one for each halo point."""
        return self._route.forward(values) if self._route else values

    def _with_halo(self, own: Array) -> Array:
        if self._route is None:
            return own
        return np.concatenate([own, self.to_halo(own.take(self.shared, axis=0))])
