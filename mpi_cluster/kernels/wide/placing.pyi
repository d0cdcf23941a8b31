from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.kernels.wide.gauge import Gauge
from mpi_cluster.neighbours.wide.tiles import Tiles
from mpi_cluster.points.vectors import Vectors

def nearest_centres(
    gauge: Gauge,
    vectors: Vectors,
    rows: Array,
    centres: Floats,
    origin: Floats,
    guess: float,
    threads: int,
) -> tuple[Array, Array]: ...
def copy_rows(
    gauge: Gauge,
    vectors: Vectors,
    rows: Array,
    cells: Array,
    centres: Floats,
    copies: Array,
    lengths: Array,
    threads: int,
) -> None: ...
def slacks_of(lengths: Array, lost: Floats) -> Array: ...
def fill_leans(gauge: Gauge, tiles: Tiles, reach: float, threads: int) -> None: ...
def sums_by_cell(copies: Array, cells: Array, count: int) -> Array: ...
