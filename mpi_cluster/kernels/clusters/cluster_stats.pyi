from mpi_cluster.base.arrays import Array, Floats, Ints, Points

def count_labels(labels: Array, count: int, threads: int) -> Ints: ...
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
def occupied_arcs(
    points: Points, labels: Array, count: int, starts: Floats, periods: Floats, threads: int
) -> Ints: ...
def widest_gaps(masks: Ints) -> Floats: ...
def sum_moments(
    values: Points,
    labels: Array,
    origins: Floats,
    scales: Floats,
    weights: Floats | None,
    bits: int,
    threads: int,
) -> Ints: ...
