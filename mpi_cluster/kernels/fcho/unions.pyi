from mpi_cluster.base.arrays import Array, Floats, Ints

def union_dimensions(
    sketches: tuple[Array, Ints, Ints], pairs: Ints, offsets: Floats, sides: Floats, threads: int
) -> Floats: ...
def merge_sketches(
    sketches: tuple[Array, Ints, Ints], pairs: Ints, offsets: Floats, sides: Floats, threads: int
) -> None: ...
