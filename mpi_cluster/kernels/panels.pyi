from mpi_cluster.arrays import Array, Points

class Panels:
    rows: Array
    def __init__(
        self, points: Points, sketches: Array, inner: Array, outer: Array, rows: Array, threads: int
    ) -> None: ...
