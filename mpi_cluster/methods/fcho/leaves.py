"""Which clusters the tree is made of."""

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Ints
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.order import Ranking
from mpi_cluster.points.cloud import Cloud

LEAST_POINTS = 100  # fewer have no measurable dimension
MAX_LEAVES = 32_768  # a leaf's number shares 63 bits with a cell's code


def choose_leaves(cloud: Cloud, labels: Array, count: int) -> tuple[Ints, Array]:
    """The labels of all leaves, and each local row's leaf or NOISE. Tells what was left out."""
    sums = ClusterSums(cloud, labels, count)
    sizes = sums.sizes()
    kept = sizes >= LEAST_POINTS
    measurable = cloud.comm.total(int(kept.sum()))
    if measurable > MAX_LEAVES:
        kept = _largest(cloud.comm, sizes)
    _explain(cloud, count, measurable)
    leaves = cloud.comm.concatenate(sums.first + np.flatnonzero(kept))
    if len(leaves) == count:
        return leaves, np.ascontiguousarray(labels, np.int32)
    return leaves, sums.relabelled(sums.numbering(kept)[0])


def _largest(comm: Comm, sizes: Ints) -> Bools:
    """The MAX_LEAVES largest of all ranks' slices; of equal ones, the lowest-numbered."""
    ranking = Ranking(comm, sizes)
    least = ranking.at(ranking.total - MAX_LEAVES)
    larger, tied = sizes > least, sizes == least
    order = comm.total(int(larger.sum())) + comm.before(int(tied.sum())) + np.cumsum(tied)
    return np.asarray(larger | (tied & (order <= MAX_LEAVES)))


def _explain(cloud: Cloud, count: int, measurable: int) -> None:
    if measurable < 2:
        cloud.log.warn(
            f"The hierarchy has no merges: it needs two clusters of at least {LEAST_POINTS} "
            f"points, and found {measurable} among {count:,} in all."
        )
    elif measurable > MAX_LEAVES:
        cloud.log.warn(
            f"The hierarchy holds only the {MAX_LEAVES:,} largest of the {count:,} clusters."
        )
    elif measurable < count:
        cloud.log.note(
            f"The hierarchy leaves out {count - measurable:,} of the {count:,} clusters: "
            f"under {LEAST_POINTS} points, a cluster has no measurable dimension."
        )
