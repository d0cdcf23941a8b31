from mpi_cluster.arrays import Array, Floats
from mpi_cluster.kernels.tree import Tree

def nearest(tree: Tree, queries: Tree, k: int) -> tuple[Floats, Array]: ...
