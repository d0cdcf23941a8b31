from collections.abc import Sequence

from mpi_cluster.base.arrays import Array, Floats, Ints, Points

def hulls(
    points: Points, starts: Ints, scale: Sequence[float], threads: int
) -> tuple[Array, Array, Floats]: ...
