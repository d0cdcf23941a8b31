from mpi_cluster.base.arrays import Array, Floats, Points

def sort_points(
    points: Points,
    bounds: tuple[Floats, Floats] | None,
    norm: int,
    limit: float,
    least_clump: int,
    threads: int,
) -> tuple[Points, Array, Array]: ...
