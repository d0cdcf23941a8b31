from mpi_cluster.base.arrays import Floats, Ints, Points

SHORT_RUN: int

def unwrapped(
    points: Points, starts: Ints, centres: Floats, periods: Floats, threads: int
) -> Floats: ...
def flattened(vectors: Points, starts: Ints, centres: Floats, threads: int) -> Floats: ...
def distances(
    points: Points, starts: Ints, centres: Floats, norm: int, periods: Floats, threads: int
) -> Floats: ...
def sum_runs(values: Floats, starts: Ints, scales: Floats, units: Floats, threads: int) -> Ints: ...
def densest(
    points: Points,
    starts: Ints,
    needs: Ints,
    weights: Ints | None,
    norm: int,
    periods: Floats,
    threads: int,
) -> Ints: ...
