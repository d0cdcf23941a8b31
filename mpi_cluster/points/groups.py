"""From each row's group, as users name it, to a number that is the same on any ranks.

Groups are numbered in the order of their names, so not even the order of the rows matters. The
names are sorted across the ranks, each of which keeps a slice of them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import EXACT_INTEGERS, Array, Bools, Ints
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.base.labels import number_keys
from mpi_cluster.kernels.points.name_table import NameTable
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route

SAMPLED_NAMES = 16  # from each rank, to find the slices' edges
LONGEST_NAME = 1024  # bytes
UNKNOWN = -1  # the number of a name that no group has


@dataclass(frozen=True)
class Coded:
    """A rank's column as its distinct values, and each row's place among them."""

    names: Array
    codes: Array

    @classmethod
    def of(cls, values: Any) -> "Coded":
        """Of a NumPy array, or Arrow's text. Objects must be text, or else it is a TypeError."""
        if not isinstance(values, np.ndarray) or values.dtype.kind in "OSUT":
            table = NameTable()
            codes = number_texts(table, values)
            return cls(table.names(0), codes)
        if values.dtype.kind == "f" and _are_whole(values).all():
            values = values.astype(np.int64)
        if values.dtype.kind in "biu" and len(values):
            least = values.min()
            if int(values.max()) - int(least) < 2**63:
                keys, codes = number_keys(np.subtract(values, least, dtype=np.int64))
                return cls(keys.astype(values.dtype) + least, codes)
        return cls(*np.unique(values, return_inverse=True))

    @classmethod
    def among(cls, names: Array, codes: Array) -> "Coded":
        """Without the names that no row has."""
        used, codes = number_keys(np.ascontiguousarray(codes))
        return cls(names[used], codes)


@dataclass(frozen=True)
class Groups:
    """It holds no communicator. Whatever takes one is collective."""

    names: Array  # this rank's slice, ascending: whole numbers, dates or UTF-8
    starts: Ints  # each rank's first number, then the count
    edges: Array  # the names at which the slices after the first begin

    @classmethod
    def of(cls, comm: Comm, column: Coded) -> tuple["Groups", Ints]:
        """The groups, and each row's number."""
        names = _alike(comm, column.names)
        sample = np.sort(comm.concatenate(names[:: len(names) // SAMPLED_NAMES + 1]))
        edges = sample[np.arange(1, comm.size if len(sample) else 0) * len(sample) // comm.size]
        route = Route(comm, edges.searchsorted(names, "right"))
        own, places = np.unique(route.forward(names), return_inverse=True)
        starts = comm.starts(len(own))
        return cls(own, starts, edges), route.back(places + starts[comm.rank]).take(column.codes)

    @property
    def count(self) -> int:
        return int(self.starts[-1])

    def names_of(self, comm: Comm, numbers: Ints) -> Array:
        route = Route.to_holders(comm, self.starts, numbers)
        return route.back(self.names[route.forward(numbers) - self.starts[comm.rank]])

    def numbers_of(self, comm: Comm, column: Coded) -> Ints:
        """For other rows; UNKNOWN where there is no such group."""
        names = _alike(comm, column.names, self.names.dtype)
        own = self.names.astype(names.dtype)
        route = Route(comm, self.edges.astype(names.dtype).searchsorted(names, "right"))
        asked = route.forward(names)
        first, after = own.searchsorted(asked), own.searchsorted(asked, "right")
        numbers = np.where(first < after, first + self.starts[comm.rank], UNKNOWN)
        return route.back(numbers).take(column.codes)


def number_texts(table: NameTable, cells: Any) -> Array:
    """Of NumPy's or Arrow's text. A null is an empty name."""
    if not isinstance(cells, np.ndarray):
        cells = cells.cast("large_binary")
        _, offsets, data = cells.buffers()
        edges = np.frombuffer(offsets, np.int64)[cells.offset :][: len(cells) + 1]
        stops = edges[1:]
        if cells.null_count:
            stops = np.where(np.from_dlpack(cells.is_valid().cast("uint8")), stops, edges[:-1])
        codes = table.number_spans(np.frombuffer(data or b"", np.uint8), edges[:-1], stops)
    elif (cells := _narrowed(cells)).dtype.kind == "S":
        edges = cells.itemsize * np.arange(len(cells) + 1)
        codes = table.number_spans(cells.view(np.uint8), edges[:-1], edges[1:])
    else:
        codes = table.number_objects(cells.tolist())
    if table.longest > LONGEST_NAME:
        raise UserError(
            f"A name has {table.longest:,} bytes, and up to {LONGEST_NAME:,} are possible for a "
            "group or a mode. Take a column of shorter ones."
        )
    return codes


def _narrowed(cells: Array) -> Array:
    """Contiguous, and as bytes if it is ASCII: far quicker than a cast."""
    cells = np.ascontiguousarray(cells)
    if cells.dtype.kind != "U" or cells.view(np.uint32).max(initial=0) > 127:
        return cells
    return cells.view(np.uint32).astype(np.uint8).view(f"S{cells.itemsize // 4}")


def _alike(comm: Comm, names: Array, *others: np.dtype[Any]) -> Array:
    """In one type on all ranks."""
    with comm.agreeing():
        names = _whole(names) if names.dtype.kind in "biuf" else names
    held = comm.allgather((len(names), names.dtype))
    dtypes = {*others, *(dtype for length, dtype in held if length)} or {held[0][1]}
    kinds = {dtype.kind.replace("O", "S") for dtype in dtypes}
    if kinds == {"i", "u"} and not comm.total(names.dtype.kind == "i" and bool((names < 0).any())):
        return names.astype(np.uint64)
    if len(kinds) > 1:
        raise UserError("The groups must be all whole numbers or all text, but there are both.")
    dtype = np.result_type(*dtypes)
    return names.astype(dtype) if len(names) else np.empty(0, dtype)


def _are_whole(values: Array) -> Bools:
    return np.asarray((values == np.rint(values)) & (np.abs(values) <= np.float64(EXACT_INTEGERS)))


def _whole(names: Array) -> Array:
    if names.dtype.kind == "f":
        for name in names[~_are_whole(names)][:1]:
            raise UserError(
                f"A group is {name}, which is not an exact whole number. Groups are whole numbers "
                "or text."
            )
    return names if names.dtype.kind == "u" and names.max(initial=0) >> 63 else names.astype(int)
