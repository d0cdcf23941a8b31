from mpi_cluster.base.arrays import Array, Floats, Ints

ORDERS: range
LEAST_POINTS_PER_CELL: int

def occupied_cells(codes: Array, starts: Ints, dims: int, levels: int) -> Ints: ...
def count_cells(codes: Array, starts: Ints, shifts: Ints, size: int) -> tuple[Ints, Ints]: ...
def measure_clusters(
    codes: Ints,
    counts: Ints,
    starts: Ints,
    sizes: Ints,
    depths: Ints,
    dims: int,
    levels: int,
    most_cells: int,
    sketch_cells: int,
    threads: int,
) -> tuple[Floats, Floats, Array, Ints, Ints]: ...
