from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.kernels.points.tree import Tree

def expand(tree: Tree, limit: float, kinds: Array, owned: int) -> tuple[Array, Ints]: ...
