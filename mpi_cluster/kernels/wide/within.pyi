from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.kernels.wide.float32_space import Float32Space
from mpi_cluster.kernels.wide.pair_scan import PairScan
from mpi_cluster.neighbours.wide.tiles import Tiles

class Within(PairScan):
    def __init__(
        self, space32: Float32Space, hosts: Tiles, room: int, threads: int, limit: float
    ) -> None: ...
    def replay(self, kept: Array) -> None: ...

class Count(Within):
    weights: Ints
    sums: Ints
    def __init__(
        self,
        space32: Float32Space,
        hosts: Tiles,
        room: int,
        threads: int,
        limit: float,
        enough: int,
    ) -> None: ...
