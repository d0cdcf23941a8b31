"""From a selection to what users get: labels, scores, and the condensed tree as a table."""

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Bools, Floats, Ints, label_type
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.merge import number_in_order
from mpi_cluster.kernels.base.labels import look_up
from mpi_cluster.kernels.hdbscan.lifetimes import scores
from mpi_cluster.methods.hdbscan.condensed import NO_ROW, CondensedTree
from mpi_cluster.neighbours.index import NeighbourIndex
from mpi_cluster.parallel.order import in_ranges
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extra_axes import measured_layout
from mpi_cluster.points.space import Length

TABLE = "condensed_tree"


def clustering_of(
    domain: Domain,
    index: NeighbourIndex,
    tree: CondensedTree,
    chosen: Ints,
    epsilon: float,
    with_exits: bool,
) -> Clustering:
    """`chosen` is from `select`. The tree's points are used up. Collective."""
    cloud, threads, back = domain.cloud, domain.cloud.threads, domain.to_rows
    deepest = tree.least_below(tree.death)
    clusters, exits = index.local.by_row(tree.clusters), index.local.by_row(tree.exits)
    del tree.clusters, tree.exits
    outside, first_row = np.empty(0, np.intp), tree.first_row
    selected = chosen == tree.names
    if _has_root(tree, selected):
        outside, first_row = _trim_roots(domain, tree, selected, epsilon, clusters, exits)
    label, count = _numbered(cloud, tree, selected, first_row)
    table, nodes = _table(cloud, index, tree, np.where(selected, label, NOISE))

    labels = look_up(clusters, label, 0, threads)
    deaths = tree.inherited(selected, tree.death)
    strengths, outliers = scores(clusters, exits, deaths, deepest, threads)
    labels[outside], strengths[outside] = NOISE, 0
    if tree.grouped:  # as when alone, a group that is too small for a tree has no outliers
        outliers[exits == np.inf] = 0
    by_row = {"probabilities": strengths, "outlier_scores": outliers}
    if with_exits:
        by_row |= {"exits": exits, "nodes": look_up(clusters, nodes, 0, threads)}
    del clusters, exits, strengths, outliers  # so that each column is freed once it has gone back
    for name, column in by_row.items():
        by_row[name] = back(column)
    layout = measured_layout(domain.layout, domain.space.measured(cloud.dims))
    return Clustering(back(labels), count, by_row=by_row, tables={TABLE: table}, layout=layout)


def labels_only(
    domain: Domain, index: NeighbourIndex, tree: CondensedTree, chosen: Ints, epsilon: float
) -> Clustering:
    """`clustering_of`, without the work for the scores and the table."""
    if _has_root(tree, selected := chosen == tree.names):
        whole = clustering_of(domain, index, tree, chosen, epsilon, with_exits=False)
        return Clustering(whole.labels, whole.count)
    label, count = _numbered(domain.cloud, tree, selected, tree.first_row)
    labels = look_up(tree.clusters, label, 0, domain.cloud.threads)
    return Clustering(domain.to_rows(index.local.by_row(labels)), count)


def _has_root(tree: CondensedTree, selected: Bools) -> bool:
    return bool(tree.comm.total(bool((tree.roots & selected).any())))


def _numbered(
    cloud: Cloud, tree: CondensedTree, selected: Bools, first_row: Ints
) -> tuple[Array, int]:
    """The label of the selected cluster that each one lies in, or NOISE; and their number."""
    selected = selected & (first_row != NO_ROW)
    numbers, count = number_in_order(cloud.comm, cloud.starts, first_row[selected])
    label = np.full(len(tree), NOISE, label_type(count))
    label[selected] = numbers
    return tree.inherited(selected, label), count


def root_reach(death: Length, epsilon: float) -> Length | float:
    """As in scikit-learn, a selected root has only the points that it holds down to this level."""
    return epsilon or death


def _trim_roots(
    domain: Domain,
    tree: CondensedTree,
    selected: Bools,
    epsilon: float,
    clusters: Array,
    exits: Floats,
) -> tuple[Array, Ints]:
    """The own points that selected roots let go, and each cluster's first row without them."""
    deaths = tree.inherited(selected & tree.roots, tree.death)
    reaches = np.where(deaths >= 0, root_reach(deaths, epsilon), np.inf)
    outside = exits > reaches[clusters]
    inside = np.flatnonzero(~outside)
    firsts = np.full(len(tree), NO_ROW)
    np.minimum.at(firsts, clusters[inside], inside)
    firsts[firsts != NO_ROW] = domain.global_rows(firsts[firsts != NO_ROW])
    return np.flatnonzero(outside), tree.least_below(firsts)


def _table(
    cloud: Cloud, index: NeighbourIndex, tree: CondensedTree, label: Array
) -> tuple[dict[str, Array], Ints]:
    """This rank's slice of the whole tree, and the row there of each cluster that it knows.

    Rows are in order of first point, and then from the top down, so parents come first.
    """
    comm, held = cloud.comm, tree.held
    # A long way down has one first row, so the falling mass lets the ranks share it out.
    bits = 62 - cloud.total.bit_length()
    fallen = (index.total - tree.mass[held]) >> max(index.total.bit_length() - bits, 0)
    route = in_ranges(comm, np.minimum(tree.first_row[held], cloud.total) << bits | fallen)
    order = np.lexsort((-route.forward(tree.birth[held]), route.forward(tree.first_row[held])))
    places = np.empty_like(order)
    places[order] = comm.before(len(order)) + np.arange(len(order))
    nodes = np.zeros(len(tree), np.int64)
    nodes[held] = route.back(places)
    columns = {
        "parent": tree.of_parent(tree.agreed(nodes, "max"), -1),
        "birth": tree.birth,
        "death": tree.death,
        "size": index.weight_of(tree.mass),
        "stability": index.weight_of(tree.stability),
        "label": label.astype(np.int64),
    }
    return {name: route.forward(column[held])[order] for name, column in columns.items()}, nodes
