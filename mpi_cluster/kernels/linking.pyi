from mpi_cluster.arrays import Array
from mpi_cluster.kernels.memo import Memo
from mpi_cluster.kernels.tree import Tree

def link(
    tree: Tree, limit: float, kinds: Array, memo: Memo, joined: Array | None = None
) -> Array: ...
