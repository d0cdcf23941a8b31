"""Names in arrays. They are kept as UTF-8 of one width, which sorts and travels as numbers do."""

import numpy as np

from mpi_cluster.base.arrays import Array

# What a cell says, in lower case, where it has no value.
MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "nan", "-nan", "nat", "<na>", "null", "none"})


def decoded(names: Array) -> Array:
    try:
        return names.astype(str)  # many times quicker, but only for ASCII
    except UnicodeDecodeError:
        return np.strings.decode(names, "utf-8", "backslashreplace")
