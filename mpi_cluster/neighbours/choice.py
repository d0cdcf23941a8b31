"""The one place that chooses between the tree and the cells."""

import numpy as np

from mpi_cluster.domain.blocks import Costs, Domain
from mpi_cluster.neighbours.index import ListIndex, NeighbourIndex
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.neighbours.wide.cells import VoronoiCells
from mpi_cluster.neighbours.wide.domain import CellDomain
from mpi_cluster.neighbours.wide.fixed_cells import FixedCells
from mpi_cluster.neighbours.wide.index import MOST_LISTED, CellIndex
from mpi_cluster.neighbours.wide.near import NearDomain, NearIndex
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import MANY_COLUMNS, Space

LEAST_POINTS = 200  # with fewer, the tree is quicker
NEAR_POINTS = 10_000  # with fewer, exact lists take little longer than near-exact ones
# With more neighbours than its lists keep, cells beat the tree only from so many columns up.
LONG_LIST_COLUMNS = 48


def may_use_cells(dims: int, neighbours: int = 0, timed: bool = False) -> bool:
    """For so many measured columns. If so, the points themselves decide."""
    least = LONG_LIST_COLUMNS if neighbours > MOST_LISTED else MANY_COLUMNS
    return dims >= least and not timed


def domain_for(
    cloud: Cloud, space: Space, reach: float = 0, costs: Costs | None = None, neighbours: int = 0
) -> Domain:
    """A `Domain` that suits searches for so many nearest `neighbours`. Collective."""
    comm, cells, dims = cloud.comm, None, space.measured(cloud.dims)
    if cloud.total >= LEAST_POINTS and may_use_cells(dims, neighbours, bool(space.window)):
        with cloud.log.stage("breakpoints" if comm.size > 1 else "index"):
            cells = VoronoiCells.of(comm, cloud.vectors, space, cloud.threads)
    if cells is None:
        return Domain(cloud, space, reach, costs)
    return CellDomain(cloud, space, cells, reach, costs)


def list_domain_for(cloud: Cloud, space: Space, k: int, exact: bool) -> Domain:
    """For lists of `k`. Unless `exact`, a `NearDomain` where that saves much. Collective.

    The points alone decide.
    """
    if not exact and cloud.total >= NEAR_POINTS and may_use_cells(space.measured(cloud.dims)):
        with cloud.log.stage("breakpoints" if cloud.comm.size > 1 else "index"):
            hashes = cloud.vectors.keys(cloud.threads)
            cells = FixedCells.for_lists(cloud.comm, cloud.vectors, hashes, space, k, cloud.threads)
        if cells is not None:
            return NearDomain(cloud, space, cells, hashes)
    return domain_for(cloud, space, neighbours=k)


def index_for(domain: Domain, limit: float = np.inf) -> NeighbourIndex:
    """For searches that go about as far as the reduced `limit`. Collective."""
    return CellIndex(domain, limit) if isinstance(domain, CellDomain) else TreeIndex(domain)


def list_index_for(domain: Domain) -> ListIndex:
    """Also of a domain for near-exact lists. Collective."""
    return NearIndex(domain) if isinstance(domain, NearDomain) else index_for(domain)
