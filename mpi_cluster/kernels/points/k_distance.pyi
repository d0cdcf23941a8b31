from mpi_cluster.base.arrays import Bools, Floats, Ints
from mpi_cluster.kernels.points.tree import Tree

def k_distances(
    tree: Tree, queries: Tree, need: int, weights: Ints | None, bounds: Floats | None
) -> Floats: ...
def mark_within(tree: Tree, queries: Tree, radii: Floats, marks: Bools) -> None: ...
def lists(
    tree: Tree, queries: Tree, k: int, radii: Floats, own: Ints, keys: Ints, ids: Ints
) -> tuple[Floats, Ints]: ...
