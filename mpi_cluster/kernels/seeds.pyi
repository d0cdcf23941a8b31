from mpi_cluster.arrays import Array, Ints
from mpi_cluster.kernels.tree import Tree

def expand(tree: Tree, limit: float, kinds: Array, owned: int) -> tuple[Array, Ints]: ...
