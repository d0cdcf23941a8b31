from mpi_cluster.base.arrays import Array, Floats, Ints

def deaths(
    clusters: Array, exits: Floats, masses: Ints | None, count: int, least: int, threads: int
) -> Floats: ...
def lifetimes(
    clusters: Array, exits: Floats, masses: Ints | None, rows: Array, table: Floats, threads: int
) -> tuple[Ints, Ints]: ...
def scores(
    clusters: Array, exits: Floats, selected_deaths: Floats, deepest: Floats, threads: int
) -> tuple[Floats, Floats]: ...
