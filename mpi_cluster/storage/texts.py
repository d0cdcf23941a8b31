"""Cells of text, from any format, as a column of names or of dates."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import UserError
from mpi_cluster.storage.missing import Gap, not_finite
from mpi_cluster.storage.source import Column

if TYPE_CHECKING:
    import pyarrow as pa

    from mpi_cluster.storage.dates import DateSpelling

Cells: TypeAlias = "pa.Array | Array"  # str or bytes, with None or nothing where they are missing


def spelling_of(pieces: Iterable[Cells], name: str, key: str, order: str | None) -> "DateSpelling":
    from mpi_cluster.storage.dates import DateSpelling  # loads Arrow

    try:
        return DateSpelling.of(map(_as_arrow, pieces), name, order)
    except UserError as error:
        raise UserError(f"{key}: {error}") from None


def put_text(column: Column, cells: Cells, target: Array, row: int, path: str) -> Iterator[Gap]:
    """Fill a (rows, 1) array that begins at this row of a file, and yield what is missing."""
    if column.dates:
        target[:, 0] = column.dates.instants(_as_arrow(cells), row, f"{column.name} in {path}")
        yield from not_finite(target, row, column.name)
        return
    assert column.coder is not None
    target[:, 0], absent = column.coder.codes(cells)
    if absent.any():
        yield Gap(row, row + len(target), column.name, "it is empty", absent)


def _as_arrow(cells: Any) -> "pa.Array":
    import pyarrow as pa

    try:
        return (pa.array(cells.tolist()) if isinstance(cells, np.ndarray) else cells).cast("string")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise UserError(f"A column of dates has cells that are not text ({error}).") from None
