"""From a selection to what users get: labels, scores, and the condensed tree as a table."""

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Ints, label_type
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.domain.merge import number_in_order
from mpi_cluster.domain.search import DomainIndex
from mpi_cluster.kernels.base.labels import look_up
from mpi_cluster.kernels.hdbscan.lifetimes import scores
from mpi_cluster.methods.hdbscan.condensed import CondensedTree
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud

TABLE = "condensed_tree"


def clustering_of(
    domain: Domain,
    index: DomainIndex,
    tree: CondensedTree,
    holder: Array,
    epsilon: float,
    with_exits: bool,
) -> Clustering:
    """`holder` is from `select`. The tree's points are used up. Collective."""
    cloud, threads, back = domain.cloud, domain.cloud.threads, domain.to_rows
    selected = np.flatnonzero(holder == np.arange(len(holder)))
    numbers, count = number_in_order(cloud.comm, cloud.starts, tree.first_row[selected])
    label = np.full(len(holder) + 1, NOISE, label_type(count))  # the last is for no holder
    label[selected] = numbers
    table, nodes = _table(cloud, index, tree, label[:-1])

    clusters, exits = index.local.by_row(tree.clusters), index.local.by_row(tree.exits)
    del tree.clusters, tree.exits
    labels = look_up(clusters, label[holder], 0, threads)
    deaths = np.append(tree.death, -1)[holder]
    strengths, outliers = scores(clusters, exits, deaths, tree.least_below(tree.death), threads)
    if holder[0] == 0:
        outside = exits > root_reach(float(tree.death[0]), epsilon)
        labels[outside], strengths[outside] = NOISE, 0
        count = min(cloud.comm.total(int(np.count_nonzero(~outside))), 1)
    by_row = {"probabilities": strengths, "outlier_scores": outliers}
    if with_exits:
        by_row |= {"exits": exits, "nodes": look_up(clusters, nodes, 0, threads)}
    del clusters, exits, strengths, outliers  # so that each column is freed once it has gone back
    for name, column in by_row.items():
        by_row[name] = back(column)
    return Clustering(
        back(labels), count, by_row=by_row, tables={TABLE: table}, layout=domain.layout
    )


def root_reach(death: float, epsilon: float) -> float:
    """As in scikit-learn, a selected root has only the points that it holds down to this level."""
    return epsilon or death


def _table(
    cloud: Cloud, index: DomainIndex, tree: CondensedTree, label: Array
) -> tuple[dict[str, Array], Ints]:
    """This rank's slice of the whole tree, and the row there of each cluster that it knows.

    Rows are in order of first point, and then from the top down, so parents come first.
    """
    comm, held = cloud.comm, tree.held
    route = Route.to_holders(comm, cloud.starts, tree.first_row[held])
    order = np.lexsort((-route.forward(tree.birth[held]), route.forward(tree.first_row[held])))
    places = np.empty_like(order)
    places[order] = comm.starts(len(order))[comm.rank] + np.arange(len(order))
    nodes = np.zeros(len(tree.parent), np.int64)
    nodes[held] = route.back(places)
    columns = {
        "parent": np.append(tree.agreed(nodes, "max"), -1)[tree.parent],
        "birth": tree.birth,
        "death": tree.death,
        "size": index.weight_of(tree.mass),
        "stability": index.weight_of(tree.stability),
        "label": label.astype(np.int64),
    }
    return {name: route.forward(column[held])[order] for name, column in columns.items()}, nodes
