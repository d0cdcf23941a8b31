"""The condensed tree, of which each rank holds its own clusters and the *shared* ones.

A rank first condenses its own basins, keeping every branch that leads to a crossing edge. Those
branches, and the top cluster of each subtree that hangs from them, are the vertices of a second
tree, which every rank builds and condenses alike. All clusters further down stay where they are,
and so do the points. As in Morozov and Weber, "Distributed merge trees".
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.kernels.base.labels import look_up
from mpi_cluster.kernels.hdbscan import lifetimes
from mpi_cluster.kernels.hdbscan.merge_tree import MergeTree
from mpi_cluster.methods.hdbscan.spanning import Spanning
from mpi_cluster.methods.hdbscan.tree import Replicated, Tree
from mpi_cluster.neighbours.index import NeighbourIndex
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud

NO_ROW = np.iinfo(np.int64).max


@dataclass
class CondensedTree(Tree):
    """Its nodes are clusters. Levels are distances."""

    clusters: Array  # by position in the local index: each point's last cluster,
    exits: Floats  # and the level at which it leaves
    birth: Floats
    mass: Ints  # at birth, in the index's units
    grouped: bool = False  # then each group's tree hangs from cluster 0, or the only one is that
    death: Floats = field(init=False)  # the level at which it splits or ends
    stability: Floats = field(init=False)  # in those units too
    first_row: Ints = field(init=False)

    @property
    def roots(self) -> Bools:
        """The top cluster of each group that has one; without groups, just cluster 0."""
        return np.asarray((self.birth == np.inf) if self.grouped else (self.names == 0))


def condense(domain: Domain, index: NeighbourIndex, graph: Spanning, least: int) -> CondensedTree:
    """Pieces of under `least` units fall out. The graph's `cores` become the exits. Collective."""
    return next(condense_each(domain, index, graph, [least]))


def condense_each(
    domain: Domain, index: NeighbourIndex, graph: Spanning, sizes: list[int]
) -> Iterator[CondensedTree]:
    """`condense` for each of the `sizes` in turn. They share the merges and the points' nodes."""
    merges = MergeTree(graph.count, graph.ends, graph.levels, domain.cloud.threads)
    located = *merges.locate(graph.basins, graph.cores, index.local.weights), graph.cores
    for least in sizes[:-1]:
        yield _condensed(domain, index, graph, merges, least, *map(np.copy, located))
    last = [_condensed(domain, index, graph, merges, sizes[-1], *located)]
    del graph, merges, located  # so that they are freed while the caller has the last tree
    yield last.pop()


def _condensed(
    domain: Domain,
    index: NeighbourIndex,
    graph: Spanning,
    merges: MergeTree,
    least: int,
    clusters: Array,
    node_masses: Ints,
    exits: Floats,
) -> CondensedTree:
    """The last three are overwritten. They come in as each point's node and core distance."""
    cloud, masses = domain.cloud, index.local.weights
    ends = graph.crossing_ends - graph.first
    mine = (ends >= 0) & (ends < graph.count)
    # With ranks, basin 0 is pinned too: a rank with no crossing edge joins the others at infinity.
    pinned = np.append(ends[mine], np.zeros(min(cloud.comm.size - 1, 1), np.int64))
    parent, birth, mass, crossed = merges.condense(node_masses, least, pinned)
    tips = np.empty(len(clusters), np.bool_)
    merges.assign(clusters, exits, tips)
    tree = CondensedTree(
        cloud.comm, Replicated(cloud.comm, parent[:0]), parent, clusters, exits, birth, mass
    )
    if cloud.comm.size > 1:
        touched = np.full(ends.shape, -1)
        touched[mine] = merges.clusters_of(ends[mine])
        tree = _with_shared(cloud, tree, crossed, touched, graph, masses, least, tips)
    tree.death = _deaths(cloud, tree, np.flatnonzero(tips), masses, least)
    tree.grouped = domain.space.apart < np.inf
    if tree.grouped and tree.death[0] < np.inf:  # the other groups are too small to be in it
        strays = tree.exits == np.inf
        tree.mass[0] -= cloud.comm.total(int((strays if masses is None else masses[strays]).sum()))
    _add_stabilities(tree, domain, index)
    return tree


def _with_shared(
    cloud: Cloud,
    own: CondensedTree,
    crossed: Bools,
    touched: Ints,
    graph: Spanning,
    masses: Ints | None,
    least: int,
    tips: Bools,
) -> CondensedTree:
    """`crossed` clusters lead to a crossing edge; `touched` are those at its ends here, or -1."""
    comm, threads = cloud.comm, cloud.threads
    exported = crossed[own.parent] | crossed
    sent, kept = np.flatnonzero(exported), np.flatnonzero(~exported)
    starts = comm.starts(len(sent))
    codes = np.empty(len(exported), np.int32)  # its vertex in the second tree, or below 0 if kept
    codes[sent], codes[kept] = starts[comm.rank] + np.arange(len(sent)), -1 - np.arange(len(kept))
    branches = np.column_stack([codes[sent[1:]], codes[own.parent[sent[1:]]]]).astype(np.int64)
    crossings = comm.max(np.where(touched >= 0, codes[touched], -1).astype(np.int64))
    merges = MergeTree(
        int(starts[-1]),
        np.concatenate([comm.concatenate(branches), crossings]),
        np.concatenate([comm.concatenate(own.birth[sent[1:]]), graph.crossing_levels]),
        threads,
    )
    vertices = look_up(own.clusters, codes, 0, threads, own.clusters)
    clusters, node_masses = merges.locate(vertices, own.exits, masses)
    # To the second tree, a kept child is one heavy item.
    parents, births = codes[own.parent[kept]], own.birth[kept]
    parents, child_masses = merges.locate(parents, births, own.mass[kept])
    parent, birth, mass, _ = merges.condense(comm.sum(node_masses + child_masses), least, kept[:0])
    merges.assign(clusters, own.exits, tips)
    merges.assign(parents, births.copy(), np.empty(len(kept), np.bool_))
    shared = len(parent)
    places = np.concatenate(
        [shared + np.arange(len(kept))[::-1], np.arange(shared)], dtype=np.int32
    )
    return CondensedTree(
        comm,
        Replicated(comm, parent),
        np.concatenate([parent, places[parents + len(kept)]]),
        look_up(clusters, places, -len(kept), threads, clusters),
        own.exits,
        np.concatenate([birth, births]),
        np.concatenate([mass, own.mass[kept]]),
    )


def _deaths(
    cloud: Cloud, tree: CondensedTree, tips: Ints, masses: Ints | None, least: int
) -> Floats:
    """Where each cluster splits, or else falls under the least mass."""
    comm, count = cloud.comm, len(tree.parent)
    clusters, exits = tree.clusters[tips], tree.exits[tips]
    masses = None if masses is None else masses[tips]
    death = lifetimes.deaths(clusters, exits, masses, count, least, cloud.threads)
    if comm.size > 1:
        # Only the points under a rank's own answer can lower it, and they weigh under `least`.
        lower = np.flatnonzero((clusters < tree.sharing.count) & (exits < death[clusters]))
        route = Route(comm, clusters[lower] % comm.size, lower, cloud.threads)
        masses = None if masses is None else route.forward(masses)
        met = route.forward(clusters), route.forward(exits), masses
        np.minimum(death, lifetimes.deaths(*met, count, least, cloud.threads), out=death)
    death[tree.parent[tree.children]] = tree.birth[tree.children]
    return tree.agreed(death, "min")


def _add_stabilities(tree: CondensedTree, domain: Domain, index: NeighbourIndex) -> None:
    """In fixed point, as shares of the λ at each cluster's death, which no point outlives."""
    death, rows = tree.death, index.local.rows
    ends = (death > 0) & (death < np.inf)
    fallen = np.divide(death, tree.birth, out=np.zeros(len(death)), where=ends)
    scale = np.ldexp(1.0, 62 - np.frexp(tree.mass)[1]) * ends
    table = np.column_stack([death, fallen, scale])
    sums, firsts = lifetimes.lifetimes(
        tree.clusters, tree.exits, index.local.weights, rows, table, domain.cloud.threads
    )
    sums, passed_on = tree.agreed(sums, "sum"), tree.over_children(tree.mass)
    with np.errstate(all="ignore"):
        lived = (sums / scale + passed_on * (1 - fallen)) / death
    tree.stability = np.where(ends, lived, np.where(death == 0, np.inf, 0))
    first_row, present = np.full(len(death), NO_ROW), firsts < len(rows)
    first_row[present] = domain.global_rows(firsts[present])
    tree.first_row = tree.least_below(first_row)
