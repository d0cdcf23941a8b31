"""The condensed tree, of which each rank knows its own clusters and some *shared* ones.

A rank first condenses its own basins, keeping every branch that leads to a crossing edge. Those
branches, and the top cluster of each subtree that hangs from them, are the vertices of the
*skeleton*, which the ranks condense together. All clusters further down stay where they are. As in
Morozov and Weber, "Distributed merge trees".
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mpi_cluster.base.arrays import Array, Bools, Floats, Ints
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.kernels.base.labels import look_up
from mpi_cluster.kernels.hdbscan import lifetimes
from mpi_cluster.kernels.hdbscan.merge_tree import MergeTree
from mpi_cluster.methods.hdbscan.pieces import condense_in_pieces
from mpi_cluster.methods.hdbscan.skeleton import Items, Skeleton, condense_everywhere
from mpi_cluster.methods.hdbscan.spanning import Spanning
from mpi_cluster.methods.hdbscan.tree import Replicated, Tree
from mpi_cluster.neighbours.index import NeighbourIndex
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud

NO_ROW = np.iinfo(np.int64).max
# Every rank builds the whole skeleton if that costs little more than the rank's own share of it,
# than its own points, or than the collectives that would deal it out.
FEW_RANKS, POINTS_PER_VERTEX, FEW_VERTICES = 4, 4, 1 << 12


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
    """What is under `least` units falls out. The graph's `cores` become the exits. Collective."""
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
    # With ranks, basin 0 is pinned too: a rank with no crossing edge joins the others at infinity.
    pinned = np.zeros(min(cloud.comm.size - 1, 1), np.int64)
    if cloud.comm.size > 1:
        starts = cloud.comm.starts(graph.count)
        route = Route.to_holders(cloud.comm, starts, graph.crossing_ends.ravel())
        pinned = np.append(pinned, route.forward(graph.crossing_ends.ravel()) - graph.first)
    parent, birth, mass, crossed = merges.condense(node_masses, least, pinned)
    tips = np.empty(len(clusters), np.bool_)
    merges.assign(clusters, exits, tips)
    alone = Replicated(cloud.comm, parent[:0])
    tree = CondensedTree(cloud.comm, alone, parent, clusters, exits, birth, mass)
    if cloud.comm.size > 1:
        skeleton = _skeleton(cloud, tree, crossed, graph, route, merges.clusters_of(pinned[1:]))
        tree = _with_shared(cloud, tree, crossed, *skeleton, masses, least, tips)
    tree.death = _deaths(cloud, tree, np.flatnonzero(tips), masses, least)
    tree.grouped = domain.space.apart < np.inf
    if tree.grouped and tree.death[0] < np.inf:  # the other groups are too small to be in it
        strays = tree.exits == np.inf
        lost = cloud.comm.total(int((strays if masses is None else masses[strays]).sum()))
        tree.mass[tree.names == 0] -= lost
    _add_stabilities(tree, domain, index)
    return tree


def _skeleton(
    cloud: Cloud, own: CondensedTree, crossed: Bools, graph: Spanning, route: Route, touched: Array
) -> tuple[Skeleton, Array]:
    """And each cluster's place among the rank's vertices, or -1.

    The `route` brought the ends of crossing edges here, and `touched` are their clusters.
    """
    comm, exported = cloud.comm, crossed[own.parent] | crossed
    places, sent = np.cumsum(exported, dtype=np.int32) - 1, np.flatnonzero(exported)[1:]
    starts = comm.starts(len(sent) + 1)
    vertices = places.astype(np.int64) + starts[comm.rank]
    branches = np.column_stack([vertices[sent], vertices[own.parent[sent]]])
    ends = np.concatenate([branches, route.back(vertices[touched]).reshape(-1, 2)])
    levels = np.append(own.birth[sent], graph.crossing_levels)
    return Skeleton(comm, starts, ends, levels, cloud.threads), np.where(exported, places, -1)


def _with_shared(
    cloud: Cloud,
    own: CondensedTree,
    crossed: Bools,
    skeleton: Skeleton,
    places: Array,
    masses: Ints | None,
    least: int,
    tips: Bools,
) -> CondensedTree:
    """The points of `crossed` clusters are items. A subtree that hangs from those is one item."""
    threads, count, is_small = cloud.threads, len(own), _is_small(skeleton, cloud)
    kept, tops = np.flatnonzero(places < 0), np.flatnonzero((places >= 0) & ~crossed)
    vertices = places + (skeleton.first if is_small else 0)
    codes = np.where(crossed, vertices, np.arange(-count, 0, dtype=np.int32))
    points = Items(look_up(own.clusters, codes, 0, threads, own.clusters), own.exits, masses, tips)
    subtrees = Items(vertices[tops], np.zeros(len(tops)), own.mass[tops], np.empty(len(tops), bool))
    method = condense_everywhere if is_small else condense_in_pieces
    sharing, parent, birth, mass = method(skeleton, [points, subtrees], least)
    nodes = np.arange(-count, len(parent), dtype=np.int32)  # by code, from the lowest
    nodes[tops], nodes[kept] = subtrees.vertices, len(parent) + np.arange(len(kept))
    return CondensedTree(
        cloud.comm,
        sharing,
        np.append(parent, nodes[own.parent[kept]]),
        look_up(points.vertices, nodes, -count, threads, points.vertices),
        own.exits,
        np.append(birth, own.birth[kept]),
        np.append(mass, own.mass[kept]),
    )


def _is_small(skeleton: Skeleton, cloud: Cloud) -> bool:
    ranks, vertices = cloud.comm.size, int(skeleton.starts[-1])
    most = max(cloud.total // ranks // POINTS_PER_VERTEX, FEW_VERTICES)
    return ranks <= FEW_RANKS or vertices <= most


def _deaths(
    cloud: Cloud, tree: CondensedTree, tips: Ints, masses: Ints | None, least: int
) -> Floats:
    """Where each cluster splits, or else falls under the least mass."""
    comm, count = cloud.comm, len(tree)
    clusters, exits = tree.clusters[tips], tree.exits[tips]
    masses = None if masses is None else masses[tips]
    death = lifetimes.deaths(clusters, exits, masses, count, least, cloud.threads)
    if comm.size > 1:
        # Only the points under a rank's own answer can lower it, and they weigh under `least`.
        lower = np.flatnonzero((clusters < tree.sharing.count) & (exits < death[clusters]))
        names = tree.names[clusters[lower]]
        route = Route.to_holders(comm, tree.starts, names)
        held = route.forward(names) - tree.starts[comm.rank] + tree.held.start
        masses = None if masses is None else route.forward(masses[lower])
        met = held.astype(np.int32), route.forward(exits[lower]), masses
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
