from mpi_cluster.base.arrays import Array, Bools, Floats, Ints

def merge_regions(
    image: Array, points: Floats, cells: Ints, edges: Bools, limit: float, ratio: float
) -> Array: ...
