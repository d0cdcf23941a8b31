from mpi_cluster.kernels.tree import Tree

class Memo:
    def __init__(self, tree: Tree) -> None: ...
