"""Each cluster's members, in row order, with no rank holding more than its share of them."""

import numpy as np

from mpi_cluster.base.arrays import Array, Ints, even_starts, places_in, starts_of
from mpi_cluster.kernels.base.columns import group_rows
from mpi_cluster.kernels.base.labels import number_keys
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route


def member_lists(
    comm: Comm, labels: Array, ids: Array, count: int, sizes: Ints
) -> dict[str, Array]:
    """This rank's slices of `offsets` and `ids`, given its slice of the sizes. Collective."""
    own = int(sizes.sum())
    offsets = comm.before(own) + starts_of(sizes)
    rows = np.flatnonzero(labels >= 0)
    clusters, slots = number_keys(labels[rows])
    order, held = group_rows(slots, len(clusters))

    # A cluster's holder gives each rank its stretch. They ask in rank order, which is row order.
    asking = Route.to_holders(comm, even_starts(count, comm.size), clusters)
    turns = np.argsort(asking.forward(clusters), kind="stable")
    stretches = np.empty(len(turns), np.int64)
    stretches[turns] = offsets[0] + starts_of(asking.forward(held)[turns])[:-1]
    places = places_in(asking.back(stretches), held)

    shares = even_starts(comm.total(own), comm.size)
    route = Route.to_holders(comm, shares, places)
    mine = np.empty(route.arrivals, ids.dtype)
    mine[route.forward(places) - shares[comm.rank]] = route.forward(ids[rows[order]])
    return {"offsets": offsets if comm.rank == comm.size - 1 else offsets[:-1], "ids": mine}
