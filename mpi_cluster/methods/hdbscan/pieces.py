"""Condenses a skeleton that is too large for every rank to build, in pieces that they share out.

The *outline* is the merge tree of a sample of the items, and every rank builds it. A *piece* is an
arc of it, with all the branches that join the arc and hold no sampled item. So the pieces are small
however deep the tree is, and no piece needs more of another than its mass. They are the bridges of
Gazit, Miller and Teng's tree contraction.
"""

from typing import NamedTuple

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.kernels.hdbscan.merge_tree import MergeTree
from mpi_cluster.kernels.hdbscan.tree_passes import fold_up, hand_down
from mpi_cluster.methods.hdbscan.chains import Chains
from mpi_cluster.methods.hdbscan.seeds import LEAF_LEVEL, contract
from mpi_cluster.methods.hdbscan.skeleton import Items, SharedClusters, Skeleton
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route

SAMPLE_PER_RANK = 3  # items: more would even out the pieces, but every rank holds the outline
ITEM = np.dtype([("vertex", "i8"), ("level", "f8"), ("mass", "i8")])
EDGE = np.dtype([("ends", "i8", 2), ("level", "f8")])
FATE = np.dtype([("cluster", "i8"), ("exit", "f8"), ("tip", "?")])


class Outline(NamedTuple):
    """Its arcs that are heavy enough for a cluster, parents first. The same on every rank."""

    parent: Array
    level: Floats  # at its foot
    mass: Ints
    foot: Ints  # the vertex that stands for all below the arc; they follow the skeleton's


class Held(NamedTuple):
    """A rank's clusters. A name is a number among all ranks'."""

    starts: Ints
    parent: Ints  # a name, or -1
    enters: Array  # whether that is in another piece
    birth: Floats
    mass: Ints


def condense_in_pieces(skeleton: Skeleton, items: list[Items], least: int) -> SharedClusters:
    """The items' vertices are numbered from 0 on each rank. Collective."""
    comm, present = skeleton.comm, [np.flatnonzero(each.vertices >= 0) for each in items]
    own: Array = np.empty(sum(map(len, present)), ITEM)
    cuts = np.cumsum([len(rows) for rows in present[:-1]])
    for each, rows, part in zip(items, present, np.split(own, cuts), strict=True):
        part["vertex"], part["level"] = each.vertices[rows], each.levels[rows]
        part["mass"] = 1 if each.masses is None else each.masses[rows]
    outline, item_arcs, edges, edge_arcs = _cut(skeleton, own, least)
    firsts, places, own = _merged(own)
    item_arcs = item_arcs[firsts]
    loads = np.bincount(np.append(item_arcs, edge_arcs), minlength=len(outline.parent))
    owners = _owners(comm.sum(loads), comm.size)
    edges, route = Route(comm, owners[edge_arcs]).forward(edges), Route(comm, owners[item_arcs])
    own = route.forward(own)
    del firsts, item_arcs, edge_arcs, loads
    held, fates = _condensed(skeleton, outline, owners == comm.rank, edges, own, least)
    del edges, own
    fates = route.back(fates)
    copied = np.unique(np.concatenate([[0], fates["cluster"], held.parent[held.enters]]))
    fates["cluster"] = np.searchsorted(copied, fates["cluster"])
    for each, rows, part in zip(items, present, np.split(places, cuts), strict=True):
        each.vertices[rows], each.levels[rows], each.tips[rows] = (
            fates[name][part] for name in ("cluster", "exit", "tip")
        )
    return _with_copies(comm, held, copied)


def _cut(skeleton: Skeleton, items: Array, least: int) -> tuple[Outline, Array, Array, Array]:
    """The outline, the items' arcs, the edges within pieces, and their arcs.

    The items get their vertices in the pieces. Those of a lighter arc go to the foot that it joins.
    """
    comm, vertices, levels = skeleton.comm, items["vertex"], items["level"]
    rng = np.random.default_rng(comm.rank)
    sample = items[rng.integers(len(items), size=SAMPLE_PER_RANK)] if len(items) else items
    seeds, meets, count, ends, joins = contract(skeleton, sample["vertex"], sample["level"])
    merges = MergeTree(count, comm.concatenate(ends), comm.concatenate(joins), 1)
    nodes, masses = merges.locate(
        seeds[vertices], np.maximum(levels, meets[vertices]), items["mass"].copy()
    )
    outline, arcs, heavy = _heavy_arcs(merges, comm.sum(masses), least, int(skeleton.starts[-1]))
    item_arcs, light = arcs[nodes], ~heavy[nodes]
    hanging = (levels < meets[vertices]) & ~light
    vertices[:] = np.where(hanging, vertices + skeleton.first, outline.foot[item_arcs])
    levels[light] = outline.level[item_arcs[light]]

    nodes, sources = merges.locate(seeds, meets, None)[0], skeleton.ends[:, 0] - skeleton.first
    hung = np.flatnonzero(heavy[nodes] & (meets > LEAF_LEVEL))
    inner = heavy[nodes[sources]] & (skeleton.levels < meets[sources])
    edges = np.empty(len(hung) + inner.sum(), EDGE)
    joining = np.column_stack([hung + skeleton.first, outline.foot[arcs[nodes[hung]]]])
    edges["ends"] = np.concatenate([joining, skeleton.ends[inner]])
    edges["level"] = np.append(meets[hung], skeleton.levels[inner])
    return outline, item_arcs, edges, arcs[nodes[np.append(hung, sources[inner])]]


def _heavy_arcs(
    merges: MergeTree, masses: Ints, least: int, vertices: int
) -> tuple[Outline, Array, Array]:
    """The outline; and by node, the first of its arcs on the way up, and whether it is heavy."""
    above, level = merges.nodes_upward()
    parent, level = np.append(np.int32(-1), len(above) - 1 - above[-2::-1]), level[::-1]
    masses = masses[::-1].copy()
    fold_up(parent, masses, True)
    heavy = masses >= least
    kept = heavy & (level != level[parent])  # merges at one level are one merge
    heavy[0] = kept[0] = True
    arcs = np.where(kept, np.cumsum(kept, dtype=np.int32) - 1, -1)
    hand_down(parent, arcs, True)
    parent = np.append(np.int32(-1), arcs[parent[kept][1:]])
    outline = Outline(parent, level[kept], masses[kept], vertices + np.arange(len(parent)))
    return outline, arcs[::-1], heavy[::-1]


def _merged(items: Array) -> tuple[Array, Array, Array]:
    """Those of one vertex and level as one, since no cut parts them.

    Gives the first of each such set, the set of each item, and the merged items.
    """
    order = np.argsort(items["level"])
    vertices, levels = items["vertex"][order], items["level"][order]
    if (levels[1:] == levels[:-1]).any():
        again = np.argsort(vertices, kind="stable")
        order, vertices, levels = order[again], vertices[again], levels[again]
    is_first = np.ones(len(order), np.bool_)
    is_first[1:] = (vertices[1:] != vertices[:-1]) | (levels[1:] != levels[:-1])
    places, firsts = np.empty(len(order), np.int32), np.flatnonzero(is_first)
    places[order] = np.cumsum(is_first) - 1
    merged = items.take(order[firsts])
    merged["mass"] = np.add.reduceat(items["mass"][order], firsts)
    return order[firsts], places, merged


def _owners(loads: Ints, ranks: int) -> Array:
    """Runs of equal load. Rank 0 has just the root's piece, the only one that reaches infinity."""
    before = np.cumsum(loads[1:]) - loads[1:] / 2
    return np.append(0, 1 + before / (loads[1:].sum() + 1) * (ranks - 1)).astype(np.int32)


def _condensed(
    skeleton: Skeleton, outline: Outline, is_own: Array, edges: Array, items: Array, least: int
) -> tuple[Held, Array]:
    """This rank's clusters, and the FATE of its pieces' items.

    An arc stands in its parent's piece as one heavy leaf. The top of each piece goes on the cluster
    of that leaf. The pieces are condensed together: they join at infinity, beside a pinned vertex
    that makes each a cluster.
    """
    comm, arcs = skeleton.comm, np.flatnonzero(is_own)
    under = np.flatnonzero(is_own[outline.parent[1:]]) + 1
    leaves, pinned = outline.foot[under] + len(is_own), np.zeros(min(comm.rank, 1), np.int64)
    ends = np.column_stack([leaves, outline.foot[outline.parent[under]]])
    ends = np.concatenate([ends, edges["ends"]])
    known = np.unique(np.concatenate([pinned - 1, outline.foot[arcs], ends.ravel()]))
    levels = np.append(outline.level[outline.parent[under]], edges["level"])
    merges = MergeTree(len(known), np.searchsorted(known, ends), levels, skeleton.threads)
    nodes, exits = np.searchsorted(known, items["vertex"]).astype(np.int32), items["level"].copy()
    masses = merges.locate(nodes, exits, items["mass"].copy(), nodes)[1]
    leaves = np.searchsorted(known, leaves)
    masses[leaves] = outline.mass[under]
    parent, birth, mass, _ = merges.condense(masses, least, pinned)
    tips = np.empty(len(nodes), np.bool_)
    merges.assign(nodes, exits, tips)

    is_new = parent > 0 if comm.rank else np.ones(len(parent), np.bool_)
    starts = comm.starts(int(is_new.sum()))
    names = np.where(is_new, starts[comm.rank] + np.cumsum(is_new) - 1, -1)
    entering = np.append(0, np.full(len(is_own) - 1, -1))  # the cluster at the top of each arc
    entering[under] = names[merges.clusters_of(leaves)]
    entering = comm.max(entering)
    hand_down(outline.parent, entering, True)
    if comm.rank:
        tops = np.where(parent == 0, np.arange(len(parent)), -1)
        hand_down(parent, tops, False)
        names[tops[merges.clusters_of(np.searchsorted(known, outline.foot[arcs]))]] = entering[arcs]
    fates, above = np.empty(len(nodes), FATE), parent[is_new]
    fates["cluster"], fates["exit"], fates["tip"] = names[nodes], exits, tips
    parent, enters = np.append(names, -1)[above], ~np.append(is_new, True)[above]
    return Held(starts, parent, enters, birth[is_new], mass[is_new]), fates


def _with_copies(comm: Comm, held: Held, copied: Ints) -> SharedClusters:
    """The `copied` clusters, and then the held ones."""
    inner = np.where(held.parent < 0, -1, held.parent - held.starts[comm.rank] + len(copied))
    parent = np.where(held.enters, np.searchsorted(copied, held.parent), inner)
    parent, birth, mass = (
        np.append(np.full(len(copied), -1), column) for column in (parent, held.birth, held.mass)
    )
    parent = parent.astype(np.int32)
    sharing = Chains(comm, held.starts, copied, parent, birth)
    sharing.copy(birth)
    sharing.copy(mass)
    return SharedClusters(sharing, parent, birth, mass)
