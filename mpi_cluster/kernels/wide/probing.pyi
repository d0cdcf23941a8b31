from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.kernels.wide.pair_scan import PairScan
from mpi_cluster.neighbours.wide.tiles import Tiles

def probe(scan: PairScan, guests: Tiles, askers: Array, tasks: Ints, count: int) -> None: ...
