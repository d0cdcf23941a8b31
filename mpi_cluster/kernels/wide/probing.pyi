from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.kernels.wide.sweep import Sweep
from mpi_cluster.neighbours.wide.tiles import Tiles

def probe(sweep: Sweep, guests: Tiles, askers: Array, tasks: Ints, count: int) -> None: ...
