from mpi_cluster.base.arrays import Array, Floats, Points

class Tree:
    threads: int
    rows: Array
    levels: list[int]
    def __init__(
        self,
        points: Points,
        norm: int,
        periods: tuple[float, ...] | None,
        threads: int,
        limit: float = 0,
        least_clump: int = 0,
        bounds: tuple[Floats, Floats] | None = None,
        window: tuple[float, ...] = (),
        grain: float = 0,
    ) -> None: ...
    def __len__(self) -> int: ...
