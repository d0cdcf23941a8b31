"""Passes over shared nodes that are dealt to the ranks in connected pieces, by tree contraction.

Within a piece, the ways up from the nodes that other pieces hang from are cut into *chains* where
they meet. A chain turns what comes from below into max(floor, gain + that), as a single node does.
So the chains make a small tree, a few for each rank, over which every rank does the same pass.
"""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.kernels.hdbscan.tree_passes import fold_up, hand_down
from mpi_cluster.methods.hdbscan.tree import UFUNCS, How
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route


class Chains:
    """A `Sharing`. All that refers to a node of another piece goes through a copy of it."""

    def __init__(
        self, comm: Comm, starts: Ints, copied: Ints, parent: Array, birth: Floats
    ) -> None:
        """`copied` are numbers by the ranks' `starts`. No node is born above its parent."""
        self._comm, self.copies, self.count = comm, len(copied), len(parent)
        self._route = Route.to_holders(comm, starts, copied)
        self._originals = self._route.forward(copied) - starts[comm.rank] + self.copies
        is_held = np.arange(self.count) >= self.copies
        is_top, inner = is_held & (parent < self.copies), np.where(parent < self.copies, -1, parent)
        hung = np.bincount(parent[is_top] + 1, minlength=self.count + 1)[1:]  # pieces, by node
        self._gather(hung, "sum")
        hung_below = hung.copy()
        fold_up(inner, hung_below, True)
        chained = is_top | (is_held & (hung_below > 0))
        forks = np.bincount(inner[chained] + 1, minlength=self.count + 1)[1:] != 1
        is_foot = chained & (forks | (hung > 0))
        is_head = is_top | (chained & is_foot[inner])
        self._heads, self._feet = np.flatnonzero(is_head), np.flatnonzero(is_foot)
        self._chained = np.flatnonzero(chained)
        self._beside = np.where(chained, -1, inner)
        self._along = np.where(chained & ~is_head, inner, -1)
        self._within = np.where(is_head, -1, inner)

        firsts = comm.starts(len(self._heads))
        order = np.argsort(-comm.concatenate(birth[self._heads]), kind="stable")  # parents first
        places = np.flatnonzero((order >= firsts[comm.rank]) & (order < firsts[comm.rank + 1]))
        self._chain = np.full(self.count, -1, np.int32)  # each node's, or the one that it is under
        self._chain[self._heads[order[places] - firsts[comm.rank]]] = places
        hand_down(self._within, self._chain, True)
        self.copy(self._chain)
        above = np.zeros(len(order), np.int32)
        above[self._chain[self._heads]] = np.append(self._chain, -1)[parent[self._heads]]
        self._above = comm.sum(above)

    def combine(self, values: Array, how: How) -> None:
        self._gather(values, how)
        self.copy(values)

    def copy(self, values: Array) -> None:
        values[: self.copies] = self._route.back(values[self._originals])

    def fold_up(self, below: Array, how: How, gains: Array | None, floors: Array | None) -> None:
        summing, heads, feet, chained = how == "sum", self._heads, self._feet, self._chained
        self._gather(below, how)
        fold_up(self._beside, below, summing, gains, floors)
        alone = below[: self.count].copy()  # as if nothing hung from the chains
        fold_up(self._along, alone, summing, gains, floors)
        given, gained = alone[heads], below[chained] if summing else np.zeros_like(below[chained])
        if gains is not None:
            given, gained = given + gains[heads], gained + gains[chained]
        maps = np.zeros((2, len(self._above)), below.dtype)  # each chain's gain and floor
        np.add.at(maps[0], self._chain[chained], gained)
        maps[1, self._chain[heads]] = given if floors is None else np.maximum(given, floors[heads])
        lowest = -np.inf if below.dtype.kind == "f" else np.iinfo(below.dtype).min
        hanging = np.full(len(self._above), 0 if summing else lowest, below.dtype)
        fold_up(self._above, hanging, summing, *self._comm.sum(maps))
        below[feet] = UFUNCS[how](below[feet], hanging[self._chain[feet]])
        fold_up(self._along, below, summing, gains, floors)
        self.copy(below)

    def hand_down(self, values: Array, nearest: bool) -> None:
        hand_down(self._within, values, nearest)
        handed = np.zeros(len(self._above), values.dtype)
        handed[self._chain[self._feet]] = values[self._feet]
        handed = self._comm.sum(handed)
        hand_down(self._above, handed, nearest)
        above, own = self._above[self._chain[self._heads]], values[self._heads]
        takes = (above >= 0) & (handed[above] >= 0) & ~(nearest & (own >= 0))
        values[self._heads[takes]] = handed[above[takes]]
        hand_down(self._within, values, nearest)
        self.copy(values)

    def _gather(self, values: Array, how: How) -> None:
        UFUNCS[how].at(values, self._originals, self._route.forward(values[: self.copies]))
