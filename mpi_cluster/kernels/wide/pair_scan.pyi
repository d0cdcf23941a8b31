from mpi_cluster.base.arrays import Array, Bools
from mpi_cluster.neighbours.wide.tiles import Tiles

class PairScan:
    size: int
    room: int
    reach: Array
    def wanted(self, margins: Array, cells: Array, reach: Array) -> Bools: ...
    def meet(self, guests: Tiles | None = None, parities: Array | None = None) -> None: ...
