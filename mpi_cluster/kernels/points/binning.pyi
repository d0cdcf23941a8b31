from collections.abc import Sequence

from mpi_cluster.base.arrays import Array, Ints, Points

def bin_points(
    points: Points, axes: Sequence[object], threads: int, counting: bool
) -> tuple[Array, Ints]: ...
