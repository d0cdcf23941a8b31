import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points

CUT: np.dtype[np.void]

def owners(points: Points, cuts: Array, names: Array, threads: int) -> Array: ...
def halo(
    points: Points,
    cuts: Array,
    ranks: Array,
    rank: int,
    reach: float,
    periods: Floats,
    threads: int,
) -> tuple[Array, Array]: ...
