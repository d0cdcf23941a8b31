from mpi_cluster.base.arrays import Array, Floats

TILE_POINTS: int
PANEL_POINTS: int

class Float32Space:
    norm: int
    scale: float
    width: int
    periods: Floats | None
    def __init__(
        self, norm: int, dims: int, periods: tuple[float, ...] | None, scale: float
    ) -> None: ...
    def reach(self, reduced: Floats) -> Array: ...
