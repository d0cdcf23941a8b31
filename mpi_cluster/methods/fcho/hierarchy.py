"""From labelled points to the tree."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.kernels.fcho.boxcount import ORDERS
from mpi_cluster.methods.fcho.dimensions import measure
from mpi_cluster.methods.fcho.forest import Forest
from mpi_cluster.methods.fcho.leaves import choose_leaves
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

GROWING_RANKS = 8  # a fifth of the growing is serial, so more would only hold copies of the forest


@dataclass(frozen=True)
class Hierarchy:
    linkage: Floats  # SciPy's linkage matrix over the leaves; no rows for under two of them
    leaves: Ints  # the cluster label of each leaf, ascending
    q: Ints  # the orders
    dimensions: Floats  # D_q: a row per leaf, a column per order


def build_hierarchy(cloud: Cloud, labels: Array, count: int, space: Space) -> Hierarchy:
    """The same on every rank, and for any number of them. Collective; weights are ignored."""
    orders, linkage = np.array(ORDERS), np.empty((0, 4))
    leaves, leaf_of_row = choose_leaves(cloud, labels, count)
    if len(leaves) == 0:
        return Hierarchy(linkage, leaves, orders, np.empty((0, len(orders))))
    if space.metric == "cosine":
        cloud = space.embed(cloud)
    spectra, shapes = measure(cloud, leaf_of_row, len(leaves), space.circles(cloud.dims))
    growing = cloud.comm.rank < GROWING_RANKS
    with cloud.comm.split(growing) as growers:
        if growing:
            linkage = Forest(growers, growers.broadcast(shapes), cloud.threads).grow()
    return cloud.comm.broadcast(Hierarchy(linkage, leaves, orders, spectra))
