from mpi_cluster.arrays import Array, Bools
from mpi_cluster.kernels.memo import Memo
from mpi_cluster.kernels.tree import Tree

def attach_borders(
    tree: Tree, limit: float, labels: Array, kinds: Array, memo: Memo
) -> tuple[Array, Bools]: ...
def lowest_within(tree: Tree, queries: Tree, limit: float, labels: Array) -> Array: ...
