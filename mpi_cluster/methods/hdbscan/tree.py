"""A tree that lies across the ranks, and the passes over it.

A rank knows some of the nodes: first the *shared* ones, which other ranks may know too, and then
its own subtrees under those. Arrays are by known node, and node 0 is the root. One rank *holds*
each node, and only that one is sure to know its parent. So callers go up and down by the passes
here, which are collective and give every rank that knows a node the same value for it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol, TypeAlias

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Ints
from mpi_cluster.kernels.hdbscan.tree_passes import fold_up, hand_down
from mpi_cluster.parallel.comm import Comm

How: TypeAlias = Literal["sum", "min", "max"]
UFUNCS: dict[How, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}


class Sharing(Protocol):
    """How the shared nodes lie. It does their part of each pass, in place, and ignores the rest."""

    count: int
    copies: int  # so many come first that this rank does not hold

    def combine(self, values: Array, how: How) -> None:
        """Give each node `how` of all the values that ranks have for it."""

    def copy(self, values: Array) -> None:
        """Give each copy its holder's value, which is one that follows from the node's parent."""

    def fold_up(self, below: Array, how: How, gains: Array | None, floors: Array | None) -> None:
        """Combine `below`, and go on as the kernel does."""

    def hand_down(self, values: Array, nearest: bool) -> None: ...


class Replicated:
    """Every rank knows every shared node with its parent, and rank 0 holds them."""

    def __init__(self, comm: Comm, parent: Array) -> None:
        self._comm, self._parent = comm, parent
        self.count, self.copies = len(parent), len(parent) if comm.rank else 0

    def combine(self, values: Array, how: How) -> None:
        values[: self.count] = getattr(self._comm, how)(values[: self.count])

    def copy(self, values: Array) -> None:
        pass

    def fold_up(self, below: Array, how: How, gains: Array | None, floors: Array | None) -> None:
        self.combine(below, how)
        fold_up(self._parent, below, how == "sum", gains, floors)

    def hand_down(self, values: Array, nearest: bool) -> None:
        hand_down(self._parent, values, nearest)


@dataclass
class Tree:
    comm: Comm
    sharing: Sharing
    parent: Array  # comes before the node; negative for the root, and may be so for a copy

    def __len__(self) -> int:
        return len(self.parent)

    @property
    def held(self) -> slice:
        """The nodes that this rank answers for."""
        return slice(self.sharing.copies, None)

    @cached_property
    def children(self) -> Ints:
        """The same, without the root."""
        return np.asarray(np.flatnonzero(self.parent[self.held] >= 0) + self.held.start)

    @cached_property
    def starts(self) -> Ints:
        """The name of each rank's first held node, and then their count."""
        return self.comm.starts(len(self) - self.held.start)

    @cached_property
    def names(self) -> Ints:
        """The nodes' numbers in the whole tree. They depend on the ranks."""
        names = np.zeros(len(self), np.int64)
        names[self.held] = np.arange(*self.starts[self.comm.rank :][:2])
        return self.agreed(names, "max")

    def agreed(self, values: Array, how: How) -> Array:
        """In place: for each node, `how` of the values that the ranks have for it."""
        self.sharing.combine(values, how)
        return values

    def of_parent(self, values: Array, above_root: float) -> Array:
        found = np.append(values, np.array(above_root, values.dtype))[self.parent]
        self.sharing.copy(found)
        return found

    def over_children(self, values: Array, how: How = "sum") -> Array:
        """Each node's sum or maximum of 0 and its children's values. Flags are counted."""
        values = values[self.held].astype(np.result_type(values, np.int64), copy=False)
        found = np.zeros(len(self) + 1, values.dtype)  # the last is above the root
        UFUNCS[how].at(found, self.parent[self.held], values)
        return self.agreed(found[:-1], how)

    def fold(
        self, own: Array, how: How, gains: Array | None = None, floors: Array | None = None
    ) -> Array:
        """Each node's sum or maximum of the ranks' `own` values for it and what its children give.

        A child gives its own result plus its gain, and at least its floor. No gain is negative, nor
        is any term of a sum.
        """
        below = own.copy()
        fold_up(self.parent, below, how == "sum", gains, floors, self.sharing.count)
        self.sharing.fold_up(below, how, gains, floors)
        return below

    def least_below(self, values: Array) -> Array:
        """Each node's least value, among the ranks' for it and for all below it."""
        return -self.fold(-values, "max")

    def any_below(self, flags: Bools) -> Bools:
        return self.fold(flags.astype(np.int32), "max") > 0

    def inherited(self, flags: Bools, values: Array, nearest: bool = False) -> Array:
        """The value of the highest or nearest flagged node, of each one and those above; or -1.

        No flagged value is negative.
        """
        found = np.where(flags, values, -1)
        self.sharing.hand_down(found, nearest)
        hand_down(self.parent, found, nearest, self.sharing.count)
        return found
