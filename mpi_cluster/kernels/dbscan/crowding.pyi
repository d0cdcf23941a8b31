from mpi_cluster.base.arrays import Ints, Points

def cell_counts(
    points: Points, spacing: int, probes: Points, side: float, threads: int
) -> Ints: ...
