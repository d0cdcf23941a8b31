from mpi_cluster.base.arrays import Array, Ints

def level_sums(
    nodes: Array, levels: Array, masses: Ints | None, count: int
) -> tuple[Ints, Ints, Ints]: ...
