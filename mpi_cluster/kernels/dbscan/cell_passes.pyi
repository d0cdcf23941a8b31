from mpi_cluster.base.arrays import Array, Bools, Ints
from mpi_cluster.kernels.wide.float32_space import Float32Space
from mpi_cluster.kernels.wide.within import Count, Within
from mpi_cluster.neighbours.wide.tiles import Tiles

class Link(Count):
    counting: bool
    stand_in: int
    parents: Array
    wanted_room: int
    def __init__(
        self,
        space32: Float32Space,
        hosts: Tiles,
        room: int,
        threads: int,
        limit: float,
        enough: int,
        kept: Array,
    ) -> None: ...
    def roots(self, points: Array) -> Array: ...

class Attach(Within):
    core: Bools
    labels: Ints
