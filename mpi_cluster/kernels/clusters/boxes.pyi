from mpi_cluster.base.arrays import Array, Floats, Ints, Points

def enclose_labels(
    points: Points,
    labels: Array,
    count: int,
    threads: int,
    periods: Floats | None = None,
    seams: Floats | None = None,
) -> tuple[Ints, Floats, Floats]: ...
def sum_offsets(
    points: Points,
    labels: Array,
    sizes: Ints,
    lower: Floats,
    upper: Floats,
    periods: Floats | None,
    threads: int,
) -> Ints: ...
def means_of(totals: Ints, sizes: Ints, lower: Floats, upper: Floats) -> Floats: ...
