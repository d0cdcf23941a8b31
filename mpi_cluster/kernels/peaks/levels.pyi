from mpi_cluster.base.arrays import Array, Floats, Ints

def level_sums(
    nodes: Array, levels: Array, masses: Ints | None, count: int
) -> tuple[Ints, Ints, Ints]: ...
def strengths_of(
    places: Array, levels: Array, rows: Array, tops: Array, limits: Floats
) -> Floats: ...
