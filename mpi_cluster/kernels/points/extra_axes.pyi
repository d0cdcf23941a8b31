from numpy.typing import DTypeLike

from mpi_cluster.base.arrays import Array, Ints, Points

def common_step(values: Ints, origin: int, threads: int) -> int: ...
def widened(
    points: Points,
    dtype: DTypeLike,
    values: Array,
    scale: float,
    threads: int,
    origin: int = 0,
    step: int = 1,
    low_bits: int = 0,
) -> Points: ...
