from mpi_cluster.arrays import Array, Ints
from mpi_cluster.kernels.memo import Memo
from mpi_cluster.kernels.tree import Tree

ALONE_KIND: int
CORE_KIND: int

def classify(tree: Tree, limit: float, least: int, weights: Ints | None, memo: Memo) -> Array: ...
def count_within(tree: Tree, queries: Tree, limit: float) -> Ints: ...
