"""Merges clusters in rounds, all at once. Everything here is collective.

The *tie* of two clusters is the weight between them, over the geometric mean of their volumes.
"""

from dataclasses import dataclass, replace

import numpy as np

from mpi_cluster.base.arrays import Array, Ints
from mpi_cluster.methods.snn.graph import Graph, Nodes
from mpi_cluster.parallel.route import fetch

# A cluster is loose, and merges at any cohesion, if it keeps under half of its weight inside or
# gives over one part in so many to a single other. A speck's tie to a giant is weak by size alone.
MOST_GIVEN = 8
FEW_EDGES = 1 << 16  # every rank merges so many sooner than the ranks could talk


@dataclass(frozen=True)
class Partition:
    """The points in clusters, which are the `nodes`."""

    nodes: Nodes
    volumes: Ints
    insides: Ints
    finer: "Partition | None" = None  # the one that it was merged from,
    parents: Ints | None = None  # and the id here of each own node of that

    def spread(self, column: Array) -> Array:
        """From a value for each own cluster, to one for each own point."""
        level = self
        while level.finer is not None and level.parents is not None:
            column = fetch(level.nodes.comm, level.nodes.starts, level.parents, column)
            level = level.finer
        return column


@dataclass(frozen=True)
class Merging:
    """A partition, with the edges between its clusters."""

    graph: Graph
    partition: Partition

    @classmethod
    def of(cls, graph: Graph) -> "Merging":
        return cls(graph, Partition(graph.nodes, graph.volumes, graph.insides))

    def down_to(self, cohesion: float) -> "Merging":
        """When no cluster is loose, and no tie is as strong as `cohesion`."""
        merging = self
        while merged := merging._round(cohesion):
            merging = merged
        return merging

    def _round(self, cohesion: float) -> "Merging | None":
        graph, nodes = self.graph, self.graph.nodes
        comm, own = nodes.comm, np.arange(len(nodes))
        picks, ties, heaviest = graph.strongest_ties
        loose = (2 * graph.insides < graph.volumes) | (MOST_GIVEN * heaviest > graph.volumes)
        picks = np.where(loose | (ties >= cohesion), picks, own)
        if not comm.total(bool((picks != own).any())):
            return None
        roots = _roots(graph, picks)
        stays = roots == nodes.first + own
        keys = nodes.keys[stays]
        fewer = replace(nodes, starts=comm.starts(len(keys)), keys=keys)
        parents = fetch(comm, nodes.starts, roots, fewer.first + np.cumsum(stays) - 1)
        merged = self._followed_by(graph.contracted(fewer, parents), parents)
        if comm.size > 1 and comm.total(len(keys) + len(merged.graph.slots)) <= FEW_EDGES:
            return merged._followed_by(merged.graph.gathered(), fewer.first + np.arange(len(keys)))
        return merged

    def _followed_by(self, graph: Graph, parents: Ints) -> "Merging":
        coarser = Partition(graph.nodes, graph.volumes, graph.insides, self.partition, parents)
        return Merging(graph, coarser)


def _roots(graph: Graph, picks: Array) -> Ints:
    """Two clusters that pick each other, or one that picks itself, take in all that pick them.

    Gives the id that each own cluster goes under. The other clusters wait for the next round.
    """
    by_slot, own = graph.ghosts.by_slot, graph.ghosts.ids[: len(picks)]
    picked = graph.ghosts.ids[picks]
    lower = np.where(graph.keys[picks] < graph.nodes.keys, picked, own)
    roots = by_slot(np.where(by_slot(picked)[picks] == own, lower, -1))[picks]
    return np.where(roots < 0, own, roots)
