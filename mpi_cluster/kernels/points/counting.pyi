from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.kernels.points.pair_cache import PairCache
from mpi_cluster.kernels.points.tree import Tree

ALONE_KIND: int
CORE_KIND: int

def classify(
    tree: Tree,
    limit: float,
    least: int,
    weights: Ints | None,
    debts: Ints | None,
    cache: PairCache,
    kinds: Array | None = None,
) -> Array: ...
def count_within(tree: Tree, queries: Tree, limit: float, weights: Ints | None = None) -> Ints: ...
