"""Arrow's arrays of text. No Python value is handed to Arrow, which would load pandas for it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mpi_cluster.base.arrays import Array, Ints, starts_of
from mpi_cluster.base.texts import MISSING_WORDS
from mpi_cluster.errors import UserError


def binaries(starts: Ints, joined: bytes | Array) -> pa.Array:
    """The bytes between each start and the next, with no copy."""
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(joined)]
    return pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, buffers)


def texts_of(texts: Iterable[str | bytes]) -> pa.Array:
    encoded = [
        it if isinstance(it, bytes) else it.encode(errors="backslashreplace") for it in texts
    ]
    return binaries(starts_of(list(map(len, encoded))), b"".join(encoded)).view(pa.large_string())


def as_texts(cells: Any) -> pa.Array:
    """A reader's cells of text, or of whole numbers, as Arrow's strings."""
    if isinstance(cells, np.ndarray):
        values = cells.tolist()
        texts = values if cells.dtype.kind in "OSU" else (str(it or "") for it in values)
        cells = texts_of(texts).cast(pa.large_binary())
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid:
        raise UserError("Some of its text is not UTF-8. Save it in that encoding.") from None


def trimmed(cells: pa.Array) -> pa.Array:
    """Strip the cells of blanks, and make the empty ones null."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.binary_length(cells).cast(pa.bool_()), cells, _null(cells))


def filled(cells: pa.Array) -> pa.Array:
    """Strip the cells of blanks, and make those null that say a value is missing."""
    cells, words = pc.utf8_trim_whitespace(cells), texts_of(MISSING_WORDS).cast(cells.type)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), words), _null(cells), cells)


def _null(cells: pa.Array) -> pa.Scalar:
    return pa.nulls(1, cells.type)[0]
