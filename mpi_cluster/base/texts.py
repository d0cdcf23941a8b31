"""Names in arrays. They are kept as UTF-8 of one width, which sorts and travels as numbers do."""

from collections.abc import Iterable

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.errors import UserError

LONGEST_NAME = 1024  # bytes: every name of an array takes as many as the longest


def decoded(names: Array) -> Array:
    try:
        return names.astype(str)  # many times quicker, but only for ASCII
    except UnicodeDecodeError:
        return np.strings.decode(names, "utf-8", "backslashreplace")


def encoded(names: Iterable[str | bytes]) -> Array:
    utf8 = [it.encode(errors="backslashreplace") if isinstance(it, str) else it for it in names]
    if len(longest := max(utf8, key=len, default=b"")) > LONGEST_NAME:
        start = longest[:40].decode(errors="replace")
        raise UserError(
            f"The name {start!r}... has {len(longest):,} bytes, and a group's may have "
            f"{LONGEST_NAME:,}. Group by a shorter one."
        )
    return np.array(utf8, bytes)
