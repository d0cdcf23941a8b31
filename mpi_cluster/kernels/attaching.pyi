from mpi_cluster.arrays import Array, Bools
from mpi_cluster.kernels.memo import Memo
from mpi_cluster.kernels.tree import Tree

def attach_borders(
    tree: Tree, limit: float, labels: Array, kinds: Array, memo: Memo
) -> tuple[Array, Bools]: ...

class Labelling:
    def __init__(self, tree: Tree, labels: Array) -> None: ...

def lowest_within(known: Labelling, queries: Tree, limit: float) -> Array: ...
