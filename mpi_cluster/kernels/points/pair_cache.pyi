from mpi_cluster.kernels.points.tree import Tree

class PairCache:
    def __init__(self, tree: Tree) -> None: ...
