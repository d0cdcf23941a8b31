from mpi_cluster.arrays import Array
from mpi_cluster.kernels.tree import Tree

class Components:
    first_rows: Array
    def __init__(
        self, tree: Tree, limit: float, kinds: Array, parent: Array | None = None
    ) -> None: ...
    def at(self, positions: Array) -> Array: ...
    def paint(self, numbers: Array) -> Array: ...
