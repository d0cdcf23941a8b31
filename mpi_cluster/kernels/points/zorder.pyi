from mpi_cluster.base.arrays import Array, Floats, Ints, Points
from mpi_cluster.points.grid import Axis

def grid_codes(points: Points, axes: list[Axis], threads: int) -> Ints: ...
def coordinates_of(codes: Ints, dims: int) -> Floats: ...
def box_codes(
    points: Points,
    labels: Array,
    columns: Ints,
    lower: Floats,
    upper: Floats,
    periods: Floats,
    levels: int,
    threads: int,
) -> Array: ...
