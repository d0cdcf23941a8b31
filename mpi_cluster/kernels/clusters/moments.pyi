from mpi_cluster.base.arrays import Array, Floats, Ints, Points

def sum_moments(
    values: Points,
    labels: Array,
    origins: Floats,
    scales: Floats,
    weights: Floats | None,
    bits: int,
    threads: int,
) -> Ints: ...
