from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.kernels.wide.float32_space import Float32Space
from mpi_cluster.kernels.wide.pair_scan import PairScan
from mpi_cluster.neighbours.wide.tiles import Tiles

ENTRY: np.dtype[Any]
UNNAMED: int

class Nearest(PairScan):
    names: Ints
    lists: Array
    columns: list[Array]
    mutual: bool
    def __init__(
        self,
        space32: Float32Space,
        hosts: Tiles,
        room: int,
        threads: int,
        count: int,
        mutual: bool,
        ties: bool,
    ) -> None: ...
    def span(self, floors: Floats, labels: Array, lightest: Floats) -> Array: ...
    def proven_by(self, caps: Array) -> Floats: ...
    def finish(self, order_only: bool = False) -> Array: ...
    def take(self, guests: Ints, found: Array) -> None: ...
    def add(self, lists: Array, ids: Ints, first: int, new: Array) -> None: ...
    def merge(self, lists: Array, rows: Array, found: Array) -> None: ...
