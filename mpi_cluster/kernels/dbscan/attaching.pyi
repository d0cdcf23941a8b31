from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.kernels.points.pair_cache import PairCache
from mpi_cluster.kernels.points.tree import Tree

def attach_borders(
    tree: Tree, limit: float, labels: Array, kinds: Array, cache: PairCache
) -> tuple[Array, Bools]: ...

class Labelling:
    def __init__(self, tree: Tree, labels: Array) -> None: ...

def lowest_within(known: Labelling, queries: Tree, limit: float) -> Array: ...
