from mpi_cluster.base.arrays import Array, Points

class Panels:
    rows: Array
    def __init__(
        self, points: Points, copies: Array, inner: Array, outer: Array, rows: Array, threads: int
    ) -> None: ...
