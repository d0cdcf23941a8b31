from mpi_cluster.base.arrays import Array, Floats, Ints

def join_runs(
    starts: Ints, slots: Array, weights: Ints, nodes: Array, count: int, width: int, threads: int
) -> tuple[Ints, Array, Ints, Ints, Ints]: ...
def strongest_ties(
    starts: Ints, slots: Array, weights: Ints, volumes: Ints, keys: Ints, threads: int
) -> tuple[Array, Floats, Ints]: ...
def vote(
    starts: Ints,
    slots: Array,
    weights: Ints,
    labels: Array,
    label_count: int,
    keys: Ints,
    threads: int,
) -> tuple[Array, Floats]: ...
