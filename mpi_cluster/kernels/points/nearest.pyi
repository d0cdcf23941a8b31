from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.kernels.points.tree import Tree

def nearest(tree: Tree, queries: Tree, k: int, limits: Floats | float) -> tuple[Floats, Array]: ...
