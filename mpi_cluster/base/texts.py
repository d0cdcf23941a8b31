"""Names in arrays, as UTF-8.

Short names have one width, which sorts and travels as numbers do. Where any is longer, each is a
`bytes` object, so that one long name does not widen all.
"""

from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array

# What a cell says, in lower case, where it has no value.
MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "nan", "-nan", "nat", "<na>", "null", "none"})
MOST_PADDED = 64  # bytes; about what a `bytes` object and its pointer take anyway


def text_type(longest: int) -> np.dtype[Any]:
    return np.dtype(object if longest > MOST_PADDED else f"S{longest or 1}")


def is_text(values: Array) -> bool:
    return values.dtype.kind in "SO"


def decoded(names: Array) -> Array:
    if names.dtype == object:
        texts = [name.decode(errors="backslashreplace") for name in names.flat]
        return np.array(texts, object).reshape(names.shape)
    try:
        return names.astype(str)  # many times quicker, but only for ASCII
    except UnicodeDecodeError:
        return np.strings.decode(names, "utf-8", "backslashreplace")
