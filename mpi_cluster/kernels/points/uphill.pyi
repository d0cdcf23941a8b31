from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.kernels.points.tree import Tree

class Uphill:
    def __init__(self, tree: Tree, levels: Floats, keys: Ints) -> None: ...
    def nearest(
        self, queries: Tree, levels: Floats, reduced: Floats, bumps: Array, first: int
    ) -> Ints: ...

def path_ends(targets: Ints, first: int) -> Array: ...
