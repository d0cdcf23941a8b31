"""A minimum spanning tree under mutual reachability, as basins and the edges between them.

A point joins its basin at its own core distance, so those edges need not be kept. Climbing stays
within a rank. In Borůvka's rounds, only points whose radius leaves their block ask other ranks.
"""

from dataclasses import dataclass, replace
from functools import singledispatch

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.kernels.base.unionfind import lowest_connected
from mpi_cluster.kernels.clusters.cluster_pass import count_labels
from mpi_cluster.kernels.hdbscan.edges import EdgeSearch
from mpi_cluster.kernels.points.components import Components
from mpi_cluster.methods.hdbscan.cell_edges import Candidates
from mpi_cluster.methods.hdbscan.crossings import Crossings
from mpi_cluster.neighbours.index import NeighbourIndex
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.neighbours.wide.index import CellIndex
from mpi_cluster.points.cloud import Cloud


@dataclass(frozen=True)
class Spanning:
    """Levels are distances. Some edges may close a cycle of equal ones, which changes nothing."""

    cores: Floats  # by position in the local index
    basins: Array  # the same
    count: int  # of this rank's basins: at least 1, even without points
    first: int  # the global number of its basin 0
    ends: Ints  # of the edges between them
    levels: Floats
    crossing_ends: Ints  # global basins: one of this rank's, and then one of another's
    crossing_levels: Floats


def span(cloud: Cloud, index: NeighbourIndex, min_samples: float, alpha: float = 1) -> Spanning:
    """Distances count for 1 / `alpha` beside the core distances, in a norm. Collective."""
    with cloud.log.stage("cores"):
        cores = index.own_kth(cloud, min_samples)
        if alpha != 1:
            cores *= index.space.reduced(alpha)
    graph = _span(index, cloud, cores)

    def levels_of(reduced: Floats) -> Floats:
        distances = index.space.distance(reduced)
        return distances if alpha == 1 else distances / alpha

    with cloud.log.stage("span"):
        return replace(
            graph,
            cores=levels_of(graph.cores),
            levels=levels_of(graph.levels),
            crossing_levels=levels_of(graph.crossing_levels),
        )


@singledispatch
def _span(index: NeighbourIndex, cloud: Cloud, cores: Floats) -> Spanning:
    """With reduced distances for levels. Each index has kernels of its own for the edges."""
    raise NotImplementedError


@_span.register
def _span_cells(index: CellIndex, cloud: Cloud, cores: Floats) -> Spanning:
    comm, space, stage = cloud.comm, index.space, cloud.log.stage
    with stage("climb"):
        candidates = Candidates(comm, index, cores, space.apart)
        basins = candidates.climb()
        count = int(basins.max(initial=0)) + 1
        starts = comm.starts(count)
        first = int(starts[comm.rank])
    with stage("span"):
        sizes = comm.concatenate(np.bincount(basins, minlength=count))
        ends, levels = candidates.join(basins.astype(np.int64) + first, sizes)
        ranks = np.searchsorted(starts, ends, side="right") - 1
        own = (ranks == comm.rank).all(axis=1)
        crossing = (ranks[:, 0] == comm.rank) & ~own
    edges = ends[own] - first, levels[own], ends[crossing], levels[crossing]
    return Spanning(cores, basins, count, first, *edges)


@_span.register
def _span_tree(index: TreeIndex, cloud: Cloud, cores: Floats) -> Spanning:
    comm, space, tree, stage = cloud.comm, index.space, index.local.tree, cloud.log.stage
    with stage("climb"):
        search, basins, count = None, np.empty(0, np.int32), 1
        if tree is not None:
            search = EdgeSearch(tree, cores)
            found = Components(tree, search.climb())
            count = len(found.first_rows)
            basins = found.paint(np.arange(count, dtype=np.int32))
        first = int(comm.starts(count)[comm.rank])
    with stage("span"):
        crossings = Crossings(cloud, index, search, cores, basins, first)
        ends, levels = _boruvka(cloud, search, crossings, basins, count, first, space.apart)
        crossing_ends, crossing_levels = crossings.edges()
    return Spanning(cores, basins, count, first, ends, levels, crossing_ends, crossing_levels)


def _boruvka(
    cloud: Cloud,
    search: EdgeSearch | None,
    crossings: Crossings,
    basins: Array,
    count: int,
    first: int,
    apart: float,
) -> tuple[Ints, Floats]:
    """The edges within this rank. In a round, each component but the largest adds its lightest."""
    component = np.arange(count, dtype=np.int32)  # of each basin
    names = first + np.arange(count)  # of each component, ascending: its lowest global basin
    sizes: Array = count_labels(basins, count, cloud.threads)
    all_ends, all_levels = [np.empty((0, 2), np.int64)], [np.empty(0)]
    while True:
        largest = cloud.comm.name_of_most(sizes, names)
        radii = np.where(names == largest, 0, apart)
        if not cloud.comm.total(bool(sizes[names != largest].any())):
            break
        sources = targets = np.full(len(names), -1, np.int32)
        if search is not None:
            search.label(basins, component)
            sources, targets = search.lightest(radii)
        chosen = np.flatnonzero(crossings.compete(names, radii, sources >= 0))
        ends = np.column_stack([basins[sources[chosen]], basins[targets[chosen]]]).astype(np.int64)
        if not cloud.comm.total(len(ends) + len(crossings.latest)):
            break  # what is left is in other groups, or too far apart for float64
        all_ends.append(ends)
        all_levels.append(radii[chosen])
        roots = lowest_connected(len(names), component[ends].astype(np.int64))
        names, merged = crossings.merge(names, roots)
        component, sizes = merged[component], np.bincount(merged, sizes)
    return np.concatenate(all_ends), np.concatenate(all_levels)
