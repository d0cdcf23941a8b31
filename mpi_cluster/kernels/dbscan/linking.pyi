from mpi_cluster.base.arrays import Array
from mpi_cluster.kernels.points.pair_cache import PairCache
from mpi_cluster.kernels.points.tree import Tree

def link(
    tree: Tree, limit: float, kinds: Array, cache: PairCache, joined: Array | None = None
) -> Array: ...
