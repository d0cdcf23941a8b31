from mpi_cluster.base.arrays import Array

def fold_up(
    parent: Array,
    below: Array,
    summing: bool,
    gains: Array | None = None,
    floors: Array | None = None,
    start: int = 0,
) -> None: ...
def hand_down(parent: Array, values: Array, nearest: bool, start: int = 0) -> None: ...
