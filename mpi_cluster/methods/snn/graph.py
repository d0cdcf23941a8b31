"""A weighted graph whose nodes lie across the ranks. Everything here is collective.

A node is a point at first, and then a cluster. Weights are whole numbers, so no sum depends on the
ranks or the threads.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, starts_of
from mpi_cluster.kernels.base.labels import look_up, number_keys
from mpi_cluster.kernels.snn import edges, overlaps
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.ghosts import Ghosts
from mpi_cluster.parallel.route import Route

FULL_WEIGHT = 1 << 12  # of an edge between two equal lists


@dataclass(frozen=True)
class Nodes:
    """Each rank has its range of the ids in `starts`."""

    comm: Comm
    starts: Ints
    keys: Ints  # of the own nodes: unlike ids, the same on any ranks. The lower wins among equals.
    threads: int

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def first(self) -> int:
        return int(self.starts[self.comm.rank])

    @property
    def total(self) -> int:
        return int(self.starts[-1])


class Graph:
    """Each own node has a run of edges, and each edge is in the runs of both its ends."""

    def __init__(self, nodes: Nodes, owners: Ints, sizes: Ints, ends: Ints, weights: Ints) -> None:
        """From runs of so many edges, which may belong to any rank's nodes and may repeat."""
        comm, self.nodes = nodes.comm, nodes
        if comm.size > 1:
            ranks = (np.searchsorted(nodes.starts, owners, side="right") - 1).astype(np.int32)
            of_runs, of_edges = Route(comm, ranks), Route(comm, ranks.repeat(sizes))
            owners, sizes = of_runs.forward(owners), of_runs.forward(sizes)
            ends, weights = of_edges.forward(ends), of_edges.forward(weights)
        self.ghosts = ghosts = Ghosts(comm, nodes.starts, ends)
        runs = starts_of(sizes), ghosts.slots, weights, (owners - nodes.first).astype(np.int32)
        del ends, owners, sizes, ghosts.slots
        # A node's volume is the weight of its edges, and its inside that of the edge to itself.
        self.starts, self.slots, self.weights, self.volumes, self.insides = edges.join_runs(
            *runs, len(nodes), len(ghosts.ids), nodes.threads
        )

    @classmethod
    def of_lists(cls, nodes: Nodes, neighbours: Ints) -> "Graph":
        """Each entry of a list adds the Jaccard index of the two points' lists to their edge.

        A list holds its own point too, which `neighbours` leaves out.
        """
        own, length = nodes.first + np.arange(len(nodes)), neighbours.shape[1] + 1
        ghosts = Ghosts(nodes.comm, nodes.starts, neighbours.ravel())
        lists = ghosts.by_slot(np.column_stack([own, neighbours]))
        slots = ghosts.slots.reshape(neighbours.shape)
        shared, mutual = overlaps.count_shared(lists, slots, nodes.threads)
        del ghosts, lists, slots
        listed, counts = neighbours >= 0, np.arange(length + 1)
        weights = (FULL_WEIGHT * counts // (2 * length - counts)).astype(np.int32).take(shared)
        # Where the other end does not list the point, it must be told of the edge.
        told = np.nonzero(listed & ~mutual)
        return cls(
            nodes,
            np.concatenate([own, neighbours[told]]),
            np.concatenate([listed.sum(axis=1), np.ones(len(told[0]), np.int64)]),
            np.concatenate([neighbours[listed], own[told[0]]]),
            np.concatenate([(weights << mutual)[listed], weights[told]], dtype=np.int64),
        )

    def contracted(self, nodes: Nodes, parents: Ints) -> "Graph":
        """With each own node a part of one of these `nodes`."""
        ends = look_up(self.slots, self.ghosts.by_slot(parents), 0, nodes.threads)
        return Graph(nodes, parents, np.diff(self.starts), ends, self.weights)

    def gathered(self) -> "Graph":
        """The whole of it on every rank, with the same ids."""
        join, total = self.nodes.comm.concatenate, self.nodes.total
        nodes = Nodes(Comm(), np.array([0, total]), join(self.nodes.keys), self.nodes.threads)
        runs = np.diff(self.starts), self.ghosts.ids[self.slots], self.weights
        return Graph(nodes, np.arange(total), *map(join, runs))

    @cached_property
    def keys(self) -> Ints:
        """By slot."""
        return self.ghosts.by_slot(self.nodes.keys)

    @cached_property
    def strongest_ties(self) -> tuple[Array, Floats, Ints]:
        """For each own node: the slot of its strongest tie, that tie, and its heaviest edge."""
        volumes = self.ghosts.by_slot(self.volumes)
        return edges.strongest_ties(
            self.starts, self.slots, self.weights, volumes, self.keys, self.nodes.threads
        )

    def vote(self, labels: Ints) -> tuple[Ints, Floats]:
        """For each own node, the label with most of its weight; and the share of its own label."""
        labels = self.ghosts.by_slot(labels)
        distinct, numbers = number_keys(labels)
        runs = self.starts, self.slots, self.weights
        winners, shares = edges.vote(*runs, numbers, len(distinct), self.keys, self.nodes.threads)
        return labels[winners], shares
