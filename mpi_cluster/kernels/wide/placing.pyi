from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.kernels.wide.float32_space import Float32Space
from mpi_cluster.neighbours.wide.tiles import Tiles
from mpi_cluster.points.vectors import Vectors

def nearest_centres(
    space32: Float32Space,
    vectors: Vectors,
    rows: Array,
    centres: Floats,
    origin: Floats,
    guess: float,
    threads: int,
) -> tuple[Array, Array]: ...
def fill_residuals(
    space32: Float32Space,
    vectors: Vectors,
    rows: Array,
    cells: Array,
    centres: Floats,
    residuals: Array,
    lengths: Array,
    threads: int,
) -> None: ...
def slacks_of(lengths: Array, lost: Floats) -> Array: ...
def fill_margins(space32: Float32Space, tiles: Tiles, reach: float, threads: int) -> None: ...
def sums_by_cell(residuals: Array, cells: Array, count: int) -> Array: ...
