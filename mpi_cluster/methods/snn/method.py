"""Shared nearest neighbours, after Jarvis and Patrick, and Ertöz, Steinbach and Kumar."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from mpi_cluster.base.arrays import Ints
from mpi_cluster.base.parameters import (
    AUTO,
    BOOLEAN,
    COUNT,
    POSITIVE,
    Kind,
    listed,
    one_of,
    parameter,
)
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.numbering import by_first_row
from mpi_cluster.clusters.prediction import Fit, Rule
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.methods.base import SWEEP, MetricMethod
from mpi_cluster.methods.snn.graph import Graph, Nodes
from mpi_cluster.methods.snn.levels import Levels, concentration
from mpi_cluster.methods.snn.merging import Merging, Partition
from mpi_cluster.methods.snn.metric import EMBEDDING_COLUMNS, metric_for
from mpi_cluster.methods.snn.prediction import NeighboursVote
from mpi_cluster.methods.snn.valleys import CHANCE_DEPTH, valley_depth
from mpi_cluster.neighbours.graph import NeighbourGraph
from mpi_cluster.neighbours.wide.index import index_bytes
from mpi_cluster.parallel.order import typical_size
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.column_scales import warn_if_swamped
from mpi_cluster.points.extra_axes import with_groups
from mpi_cluster.points.space import METRICS, Space

NEIGHBOURS = 15  # as in UMAP and Scanpy
FEWEST_NEIGHBOURS = 3  # the shortest lists that can share a third point
MOST_NEIGHBOURS = 500  # the overlaps cost its square
LISTS_IN_GROUP = 4  # a small input gets lists so short that it holds this many
MOVES = 3  # rounds of voting: a point crosses one edge in each
ENTRY_BYTES = 110  # measured, for each entry of a list
LENGTH = Kind(
    f"a whole number from 1 to {MOST_NEIGHBOURS}",
    lambda value: COUNT.accepts(value) and value <= MOST_NEIGHBOURS,
    int,
)


@dataclass(kw_only=True, eq=False, repr=False)
class Snn(MetricMethod):
    name: ClassVar[str] = "snn"
    rule_tables: ClassVar[tuple[str, ...]] = ()
    reads: ClassVar[tuple[str, ...]] = ("group",)
    gives: ClassVar[tuple[str, ...]] = ("probability",)
    level_advice: ClassVar[str] = (
        "A lower cohesion merges related clusters into broader ones. Where the largest cluster "
        "leaps, unrelated ones have begun to run together."
    )

    metric: str = parameter(
        one_of(*METRICS) | AUTO,
        f"How distance is measured. Automatic is cosine from {EMBEDDING_COLUMNS} columns up, and "
        "otherwise euclidean.",
        "auto",
    )
    neighbours: int | str = parameter(
        LENGTH | AUTO, "The length of each point's list of its nearest. It counts itself.", "auto"
    )
    cohesion: float | list[float] | str = parameter(
        POSITIVE | AUTO | SWEEP,
        "The least tie between two clusters that merges them, usually from 0.01 for a few broad "
        "clusters to 0.1 for many fine ones. A list gives several levels.",
        "auto",
    )
    exact: bool | str = parameter(
        BOOLEAN | AUTO,
        "With true, the lists hold exactly the nearest. Otherwise those of a large input with many "
        "columns may miss a few, and take far less time.",
        "auto",
    )

    def space(self, dims: int) -> Space:
        """Until the points have chosen the metric, it is Euclidean."""
        given = replace(self, metric="euclidean") if self.metric == "auto" else self
        return MetricMethod.space(given, dims)

    def measured(self, cloud: Cloud, found: Clustering) -> tuple[Cloud, Space]:
        return MetricMethod.measured(self.repeating(found.chosen), cloud, found)

    def cluster(self, cloud: Cloud) -> Clustering:
        if self.metric == "auto":
            with cloud.log.stage("check"):
                metric = "euclidean" if self.periodic else metric_for(cloud)
            return replace(self, metric=metric).cluster(cloud)
        cloud, space = self.embedded(cloud, lazily=True)
        warn_if_swamped(cloud, space)
        with cloud.log.stage("check"):
            cloud, space = with_groups(cloud, space, cloud.groups)
        k, given = self._longest, [] if self.cohesion == "auto" else listed(self.cohesion)
        lists = NeighbourGraph.of(cloud, space, max(k - 1, 1), self.exact is True)
        with cloud.log.stage("overlaps"):
            groups = _groups_of(cloud, lists)
            k = _length_for(cloud, groups) if self.neighbours == "auto" else k
            lists = replace(lists, ids=lists.ids[:, : k - 1], reduced=lists.reduced[:, : k - 1])
            nodes = Nodes(cloud.comm, lists.starts, lists.keys, cloud.threads)
            graph = Graph.of_lists(nodes, lists.ids)
        with cloud.log.stage("merge"):
            grouping = concentration(cloud.comm, groups.sizes(graph.volumes))
            levels = Levels(Merging.of(graph), given, grouping)
        with cloud.log.stage("label"):
            values = given or [levels.best]
            found: list[Clustering] = []
            for level in (levels.partitions[each] for each in values):
                labels = _settled(graph, level)
                by_row = {} if found else {"probabilities": lists.to_rows(graph.vote(labels)[1])}
                rows = Clustering(lists.to_rows(labels), level.nodes.total, by_row=by_row)
                found.append(by_first_row(cloud, rows))
        with cloud.log.stage("check"):
            best = levels.partitions[levels.best]
            labels = labels if values[-1] == levels.best else _settled(graph, best)
            depth = valley_depth(cloud, lists, labels, best.nodes.total)
        if depth < CHANCE_DEPTH and max(each.count for each in found) > groups.count:
            cloud.log.warn(
                "No clear structure: the points are about as dense between the clusters as within "
                "them. The clusters may be only the pieces of one blob."
            )
        exact = lists.exact if self.exact == "auto" else self.exact
        chosen = {"metric": self.metric, "neighbours": k, "cohesion": values[0], "exact": exact}
        facts = {"valley_depth": depth}
        found[0] = replace(found[0], chosen=chosen, facts=facts, found=levels.table())
        return self.with_levels(found)

    @property
    def _longest(self) -> int:
        return NEIGHBOURS if isinstance(self.neighbours, str) else self.neighbours

    @staticmethod
    def rule(fit: Fit) -> Rule:
        return NeighboursVote(fit)

    def cluster_nothing(self) -> Clustering:
        chosen = {"metric": "euclidean"} if self.metric == "auto" else {}
        by_row = {"probabilities": np.empty(0)}
        return replace(super().cluster_nothing(), by_row=by_row, chosen=chosen)

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        embedded, row = self.embedded_bytes(dims, itemsize)
        lists = ENTRY_BYTES * self._longest + 4 * self.levels
        return embedded + row * (ranks > 1) + index_bytes(dims) + lists


def _groups_of(cloud: Cloud, lists: NeighbourGraph) -> ClusterSums:
    """Of the distinct points."""
    if cloud.groups is None:
        return ClusterSums(cloud, np.zeros(len(lists.keys), np.int32), 1)
    return ClusterSums(cloud, lists.from_rows(cloud.groups), cloud.group_count())


def _length_for(cloud: Cloud, groups: ClusterSums) -> int:
    distinct = typical_size(cloud.comm, groups.sizes())
    if distinct < NEIGHBOURS <= cloud.total / groups.count / distinct:
        return 1  # a few points, each with the copies to fill its own list
    return min(max(distinct // LISTS_IN_GROUP, FEWEST_NEIGHBOURS), NEIGHBOURS)


def _settled(graph: Graph, level: Partition) -> Ints:
    """Merging places a point early. So each now moves to the cluster with most of its weight."""
    labels = level.spread(level.nodes.first + np.arange(len(level.nodes)))
    for _ in range(MOVES):
        labels = graph.vote(labels)[0]
    return labels
