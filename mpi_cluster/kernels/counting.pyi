from mpi_cluster.arrays import Array, Ints
from mpi_cluster.kernels.tree import Tree

ALONE_KIND: int
CORE_KIND: int

def classify(
    tree: Tree, limit: float, least: int, wanted: int, weights: Ints | None = None
) -> Array: ...
def count_within(tree: Tree, queries: Tree, limit: float) -> Ints: ...
