"""Arrow's arrays of text. No Python value is handed to Arrow, which would load pandas for it."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from mpi_cluster.base.arrays import starts_of
from mpi_cluster.storage.missing import MISSING_WORDS


def texts_of(texts: Iterable[str]) -> pa.Array:
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    buffers = map(pa.py_buffer, (starts_of(list(map(len, encoded))), b"".join(encoded)))
    return pa.Array.from_buffers(pa.large_string(), len(encoded), [None, *buffers])


def trimmed(cells: pa.Array) -> pa.Array:
    """With nulls where nothing is left."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.binary_length(cells).cast(pa.bool_()), cells, _null(cells))


def filled(cells: pa.Array) -> pa.Array:
    """Trimmed, with nulls for the words that mean a missing value."""
    cells, words = pc.utf8_trim_whitespace(cells), texts_of(MISSING_WORDS).cast(cells.type)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), words), _null(cells), cells)


def _null(cells: pa.Array) -> pa.Scalar:
    return pa.nulls(1, cells.type)[0]
