from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.kernels.points.panels import Panels

def weigh(
    panels: Panels, norm: int, limit: float, weights: Ints, least: int, wanted: int, threads: int
) -> Ints: ...
def link(cores: Panels, norm: int, limit: float, threads: int) -> Array: ...
def lowest_within(
    queries: Panels, cores: Panels, norm: int, limit: float, labels: Array, threads: int
) -> Array: ...
