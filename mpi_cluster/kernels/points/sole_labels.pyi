from mpi_cluster.base.arrays import Array
from mpi_cluster.kernels.points.tree import Tree

SEVERAL_LABELS: int

def sole_labels(tree: Tree, queries: Tree, limit: float, labels: Array) -> Array: ...
