from mpi_cluster.base.arrays import Array, Ints

def line_ends(lines: bytes) -> Ints: ...
def splice(
    lines: bytes,
    ends: Ints,
    separators: Ints,
    is_row: Array,
    cells: Array,
    starts: Ints,
    separator: int,
) -> bytes: ...
def cell_spans(
    lines: bytes, ends: Ints, is_row: Array, skipped: Array, slots: Ints, separator: int
) -> Ints: ...
