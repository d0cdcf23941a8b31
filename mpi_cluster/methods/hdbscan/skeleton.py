"""The part of a merge tree that joins the ranks, as a graph with items."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints
from mpi_cluster.kernels.hdbscan.merge_tree import MergeTree
from mpi_cluster.methods.hdbscan.tree import Replicated, Sharing
from mpi_cluster.parallel.comm import Comm


@dataclass(frozen=True)
class Skeleton:
    """A graph across the ranks. What its edges leave apart joins at infinity."""

    comm: Comm
    starts: Ints  # of each rank's vertices
    ends: Ints  # of this rank's edges; the first is one of its own vertices
    levels: Floats
    threads: int

    @property
    def first(self) -> int:
        return int(self.starts[self.comm.rank])

    @property
    def count(self) -> int:
        return int(self.starts[self.comm.rank + 1]) - self.first


class Items(NamedTuple):
    """Masses at own vertices. Condensing overwrites the rest, as `MergeTree.assign` does."""

    vertices: Array  # a negative one is passed over
    levels: Floats
    masses: Ints | None
    tips: Bools


class SharedClusters(NamedTuple):
    """Those that this rank knows."""

    sharing: Sharing
    parent: Array
    birth: Floats
    mass: Ints


def condense_everywhere(skeleton: Skeleton, items: list[Items], least: int) -> SharedClusters:
    """Every rank builds the whole. The items' vertices have their global numbers. Collective."""
    comm = skeleton.comm
    edges = comm.concatenate(skeleton.ends), comm.concatenate(skeleton.levels)
    merges = MergeTree(int(skeleton.starts[-1]), *edges, skeleton.threads)
    masses = [merges.locate(it.vertices, it.levels, it.masses, it.vertices)[1] for it in items]
    parent, birth, mass, _ = merges.condense(comm.sum(np.sum(masses, 0)), least, np.empty(0, int))
    for each in items:
        merges.assign(each.vertices, each.levels, each.tips)
    return SharedClusters(Replicated(comm, parent), parent, birth, mass)
