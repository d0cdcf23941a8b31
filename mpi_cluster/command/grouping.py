"""`input.group`: from the column as it is read, to the groups. Everything is collective."""

import os
import re
from contextlib import suppress

import numpy as np

from mpi_cluster.base.arrays import EXACT_INTEGERS, Array
from mpi_cluster.base.texts import MOST_PADDED, text_type
from mpi_cluster.parallel.file_access import FileAccess
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.groups import Coded
from mpi_cluster.tables.columns import FileColumn
from mpi_cluster.tables.source import Source

# Either would be lost in a number: the zeros of 007, and the underscore of 1_2.
ONLY_AS_TEXT = re.compile(rb"(?m)^0\d|_")


def own_names(access: FileAccess, by_share: list[Array]) -> Array:
    """From the names of each share that this rank read, in `deal`'s order, to those of its own."""
    comm = access.comm
    names = np.concatenate([np.empty(0, "S1"), *by_share])
    width = comm.most(MOST_PADDED + 1 if names.dtype == object else names.itemsize)
    ranks = [*access.clients, comm.rank][: len(by_share)]
    route = Route(comm, np.repeat(ranks, list(map(len, by_share))))
    return route.forward(names.astype(text_type(width)))


def as_written(access: FileAccess, column: Coded, decimal: str) -> Coded:
    """Names from a text table as numbers, if all are: 3 and 3.0 are one group, 7 and 007 two."""
    names = column.names.tolist()
    if access.comm.total(bool(ONLY_AS_TEXT.search(b"\n".join(names)))):
        return column
    for dtype, most in (np.int64, np.inf), (np.float64, EXACT_INTEGERS):
        numbers, exact = column.names, False
        with suppress(ValueError, OverflowError):
            numbers = np.array([name.replace(decimal.encode(), b".") for name in names], dtype)
            exact = bool((np.abs(numbers) < most).all())
        if not access.comm.total(not exact):
            return Coded(numbers, column.codes)
    return column


def output_names(source: Source, names: Array) -> Array:
    """Groups' names for the outputs. A file's is its path from the folder that all share."""
    if not isinstance(source.group, FileColumn):
        return names
    root = os.path.commonpath([os.path.dirname(file) for file in source.files])  # noqa: PTH120
    return np.array([os.fsencode(os.path.relpath(file, root)) for file in source.files]).take(names)
