from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.kernels.wide.gauge import Gauge
from mpi_cluster.kernels.wide.sweep import Sweep
from mpi_cluster.neighbours.wide.tiles import Tiles

class Within(Sweep):
    def __init__(
        self, gauge: Gauge, hosts: Tiles, room: int, threads: int, limit: float
    ) -> None: ...
    def replay(self, kept: Array) -> None: ...

class Count(Within):
    weights: Ints
    sums: Ints
    def __init__(
        self, gauge: Gauge, hosts: Tiles, room: int, threads: int, limit: float, enough: int
    ) -> None: ...
