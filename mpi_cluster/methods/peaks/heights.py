"""The terrain of a column of heights, over each point's nearest neighbours.

As in Chazal, Guibas, Oudot and Skraba, "Persistence-based clustering in Riemannian manifolds".
"""

import math
from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.base.unionfind import lowest_connected
from mpi_cluster.kernels.peaks.basins import highest_neighbours, saddles
from mpi_cluster.methods.hdbscan.condensed import condense
from mpi_cluster.methods.hdbscan.spanning import Spanning
from mpi_cluster.methods.peaks.terrain import LEVEL_BITS, Terrain
from mpi_cluster.neighbours.graph import NeighbourGraph
from mpi_cluster.neighbours.index import NOBODY, NeighbourIndex
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space

NEIGHBOURS = 16  # enough to keep even points in a plane connected, with a wide margin
SAMPLE = 1 << 13  # differences, whose quartile is then right to a few percent
# A quarter of the differences between two normal errors are under this many of their deviations.
# That quartile is blind to steep places, and to the gaps in a canopy.
QUARTILE = 0.45
PERCOLATION = 0.5  # deviations: the mean height of even noise above the level that connects it
LISTED_AT_ONCE = 1 << 18  # entries, whose copies then take a few megabytes
MOST_LEVELS = (1 << LEVEL_BITS) - 1


@dataclass(frozen=True)
class Heights:
    """The tree's levels are depths under the highest point."""

    roughness: float  # the standard deviation of a height about its surface
    step: float
    radius: float  # of the widest neighbourhood

    @property
    def facts(self) -> dict[str, float]:
        return {"roughness": self.roughness}

    def bar(self, points: Floats, surprise: Floats) -> Floats:
        bar = self.roughness * (PERCOLATION + np.sqrt(surprise / points))
        return np.maximum(bar, self.step)

    def prominence(self, terrain: Terrain) -> Floats:
        tree = terrain.tree
        summits = tree.least_below(tree.death)
        return np.subtract(tree.birth, np.where(tree.birth < np.inf, summits, 0))

    def reach(self, limits: Array) -> Floats:
        return np.full(len(limits), self.radius)


def terrain_of_heights(cloud: Cloud, space: Space, k: int) -> Terrain:
    """Of an embedded cloud. Points at one place have the greatest of their heights. Collective."""
    assert cloud.heights is not None
    comm, graph = cloud.comm, NeighbourGraph.of(cloud, space, max(min(k, cloud.total) - 1, 1))
    index, vertices = graph.index, int(graph.starts[-1])
    assert isinstance(index, NeighbourIndex)  # since the lists are exact
    with cloud.log.stage("span"):
        heights = graph.from_rows(np.ascontiguousarray(cloud.heights), np.maximum)
        farthest = graph.reduced.max(initial=0, where=graph.ids != NOBODY)
        extremes = [heights.max(initial=-np.inf), -heights.min(initial=np.inf), farthest]
        highest, negated, farthest = comm.max(np.array(extremes)).tolist()
        if highest + negated == math.inf:
            raise UserError("The heights span more than float64 holds. Remove the fill values.")
        depths = highest - heights
        roughness = _roughness(graph, depths)
        step = max((highest + negated) / MOST_LEVELS, np.finfo(float).tiny)
        radius = float(index.space.distance(np.array([farthest]))[0])
        spanning = _span(graph, depths)
    with cloud.log.stage("condense"):
        tree = condense(graph.domain, index, spanning, 1)
        with np.errstate(over="ignore"):
            levels, births = (
                np.minimum(each / step, MOST_LEVELS).astype(np.int32)
                for each in (tree.exits, tree.birth)
            )
    relief, unit = Heights(roughness, step, radius), max(index.total, 1) / vertices
    return Terrain(graph.domain, index, tree, relief, levels, births, k, unit)


def _roughness(graph: NeighbourGraph, depths: Floats) -> float:
    """From the differences between a sample and their nearest neighbours; at least rounding's."""
    share = min(SAMPLE / int(graph.starts[-1]), 1)
    sample = np.flatnonzero((graph.keys < share * 2**62) & (graph.ids[:, 0] != NOBODY))
    differences = np.abs(depths[sample] - graph.fetch(graph.ids[sample, 0], depths))
    differences = graph.domain.cloud.comm.concatenate(differences)
    if not differences.any():
        return 0
    rounding = differences[differences > 0].min() / math.sqrt(12)
    return float(max(np.quantile(differences, 0.25) / QUARTILE, rounding))


def _span(graph: NeighbourGraph, depths: Floats) -> Spanning:
    """A basin is what climbs to one point within a rank, each step to the highest neighbour."""
    comm, own = graph.domain.cloud.comm, np.arange(len(depths))
    steps = np.column_stack([own, highest_neighbours(graph.ids, graph.first, depths)])
    lowest = lowest_connected(len(own), steps)
    basins = (np.cumsum(lowest == own) - 1)[lowest]
    count = int(basins.max(initial=0)) + 1
    first = int(comm.starts(count)[comm.rank])
    named, edges = basins + first, []
    at_once = max(LISTED_AT_ONCE // graph.ids.shape[1], 1)
    for start in range(0, comm.most(len(own)), at_once):
        part = slice(start, start + at_once)
        ids = np.where(graph.ids[part] == NOBODY, graph.first + own[part, None], graph.ids[part])
        listed = graph.fetch(ids, named), graph.fetch(ids, depths)
        edges.append(saddles(named[part], depths[part], *listed))
    ends, levels = (np.concatenate(each) for each in zip(*edges, strict=True))
    is_own = (ends >= first) & (ends < first + count)
    inner = is_own.all(axis=1)
    crossing = np.where(is_own[~inner, :1], ends[~inner], ends[~inner, ::-1]), levels[~inner]
    return Spanning(
        depths, basins.astype(np.int32), count, first, ends[inner] - first, levels[inner], *crossing
    )
