from mpi_cluster.base.arrays import Floats, Ints
from mpi_cluster.kernels.points.tree import Tree

def sums_within(
    tree: Tree, queries: Tree, inner: Floats, outer: Floats, before: Ints | None
) -> Ints: ...
