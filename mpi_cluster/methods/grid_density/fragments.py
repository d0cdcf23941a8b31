"""The automatic `min_cluster_size`: it drops fragments and keeps islands. Collective."""

import math

import numpy as np

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.methods.grid_density.automatic import WELL_DENSE
from mpi_cluster.methods.grid_density.cells import link
from mpi_cluster.neighbours.neighbourhoods import LEAST_CLUMP, SPECK_SHARE
from mpi_cluster.parallel.order import typical_size
from mpi_cluster.points.cloud import Cloud

SHORE = 1 / 4  # of the threshold: the cells round a fragment have more, and lead to its cluster


def least_size(
    cloud: Cloud, codes: Ints, counts: Ints, clusters: ClusterSums, threshold: int, most: float
) -> int:
    """At `most`, for the `clusters` that `link` made of these cells.

    An *island* has most of the points that join it at a far lower threshold. However small it is
    beside the other clusters, it stays, unless a fragment as large would then stay too.
    """
    comm, sizes = cloud.comm, clusters.sizes(counts)
    # Among many small clusters, fragments are smaller too.
    least = max(int(min(most, SPECK_SHARE * typical_size(comm, sizes))), 1)
    beyond_chance = max(WELL_DENSE * threshold, LEAST_CLUMP)
    if not comm.total(int(np.count_nonzero((sizes >= beyond_chance) & (sizes < least)))):
        return least
    wider = ClusterSums(cloud, *link(cloud, codes, counts, math.ceil(SHORE * threshold)))
    own, around = _by_cell(clusters, sizes), _by_cell(wider, wider.sizes(counts))
    islands = (own >= beyond_chance) & (2 * own > around)
    fragment = comm.most(int(own.max(initial=0, where=~islands & (own < least))))
    return -comm.most(-int(own.min(initial=least, where=own > fragment)))


def _by_cell(clusters: ClusterSums, sizes: Ints) -> Array:
    return np.asarray(np.append(clusters.by_slot(sizes), 0)[clusters.slots])
