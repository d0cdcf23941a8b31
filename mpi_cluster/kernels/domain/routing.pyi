import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points

CUT: np.dtype[np.void]

def cut_box(cuts: Array, blocks: int, lower: Floats, upper: Floats) -> tuple[Floats, Floats]: ...
def histogram_costs(points: Points, axes: list[int], edges: Floats) -> Array: ...
def owners(
    points: Points, cuts: Array, names: Array, threads: int, narrow: bool = False
) -> Array: ...
def clearances(points: Points, cuts: Array, periods: Floats, threads: int) -> Floats: ...
def reached(
    points: Points,
    reaches: Floats,
    cuts: Array,
    ranks: Array,
    boxes: Floats,
    skipped: int,
    periods: Floats,
    threads: int,
    rows: Array | None,
) -> tuple[Array, Array]: ...
def box_and_rim(
    points: Points, axes: Array, inner: Floats, threads: int
) -> tuple[Floats, Array]: ...
