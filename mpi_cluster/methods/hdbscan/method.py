"""HDBSCAN, after Campello, Moulavi and Sander, with all edges of one length cut together."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.parameters import (
    AUTO,
    BOOLEAN,
    COUNT,
    NULL,
    levels_of,
    listed,
    number,
    one_of,
    parameter,
    whole,
)
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.prediction import Fit, Rule
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.errors import UserError
from mpi_cluster.methods.base import FRACTION, MetricMethod
from mpi_cluster.methods.chooser import sizes
from mpi_cluster.methods.chooser.target import Target
from mpi_cluster.methods.hdbscan import cell_edges
from mpi_cluster.methods.hdbscan.condensed import condense_each
from mpi_cluster.methods.hdbscan.outputs import TABLE, clustering_of, labels_only
from mpi_cluster.methods.hdbscan.prediction import TREE_COLUMNS, NearestMember, cluster_reaches
from mpi_cluster.methods.hdbscan.selection import Preference, select
from mpi_cluster.methods.hdbscan.spanning import Spanning, span
from mpi_cluster.neighbours.census import compacted
from mpi_cluster.neighbours.choice import domain_for, index_for, may_use_cells
from mpi_cluster.neighbours.index import NeighbourIndex
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.column_scales import warn_if_swamped
from mpi_cluster.points.extra_axes import with_groups
from mpi_cluster.points.space import Space
from mpi_cluster.points.weights import MORE_THAN_ALL, refuse_negative_weights

SIZE = whole(2) | FRACTION
CHOOSING_BYTES = 70  # a point, for the trees that are kept while another is built
LEVEL_BYTES = 12  # a point, for the tree of one level beside the graph


@dataclass(kw_only=True, eq=False, repr=False)
class Hdbscan(MetricMethod):
    name: ClassVar[str] = "hdbscan"
    rule_tables: ClassVar[tuple[str, ...]] = TREE_COLUMNS
    gives: ClassVar[tuple[str, ...]] = ("probability", "outlier_score")
    drops_small_itself: ClassVar[bool] = True
    with_exits: ClassVar[bool] = False  # whether to return where each row leaves the tree
    level_advice: ClassVar[str] = (
        "A greater min_cluster_size merges small clusters into their neighbours, or leaves them "
        "as noise. Clusters that last over a wide range of it are the ones to trust."
    )

    min_cluster_size: float | list[float] | str = parameter(  # type: ignore[assignment]
        SIZE | AUTO | levels_of(SIZE, "such numbers"),
        "The fewest points, or the least weight, that make a cluster. A list gives one clustering "
        "for each value.",
        "auto",
    )
    min_samples: float | str = parameter(
        COUNT | FRACTION | AUTO,
        "Neighbours, or their weight, within a point's core distance. It counts itself.",
        "auto",
    )
    cluster_selection_method: str = parameter(
        one_of("eom", "leaf"), "Select the most stable clusters, or the tree's leaves.", "eom"
    )
    cluster_selection_epsilon: float | str = parameter(
        number("a number of at least 0", lambda value: value >= 0) | AUTO,
        "Clusters that part at less than this distance stay together. auto is 0, or more where "
        "rounding, copies or chance would shatter clusters of an automatic min_cluster_size.",
        "auto",
    )
    max_cluster_size: int | None = parameter(
        COUNT | NULL, "With eom, no larger cluster is selected for its stability.", None
    )
    allow_single_cluster: bool = parameter(BOOLEAN, "Let the tree's root be selected.", False)

    def check_shape(self, rows: int, dims: int) -> None:
        most, least = self.max_cluster_size, self.min_cluster_size
        if most is not None and not isinstance(least, str) and most < max(listed(least)):
            raise UserError(
                f"max_cluster_size {most:,} is under min_cluster_size {max(listed(least)):,}, "
                "so no cluster could be selected. Change one of them."
            )

    def check_roles(self, roles: Collection[str]) -> None:
        self.check_fractions(roles, "min_cluster_size", "min_samples")

    def cluster(self, cloud: Cloud) -> Clustering:
        refuse_negative_weights(cloud)
        cloud, space = self.embedded(cloud, lazily=True)
        warn_if_swamped(cloud, space)
        with cloud.log.stage("check"):
            slack = max(self._divisor, 1 / self._divisor)
            cloud, space = with_groups(cloud, space, cloud.groups, slack)
        k, least = self.min_samples, self.min_cluster_size
        if isinstance(k, str) or isinstance(least, str):
            return self._choose_and_cluster(cloud, space)
        domain = domain_for(cloud, space, neighbours=int(k))
        with cloud.log.stage("index"):
            domain = compacted(domain, int(k))
            index = index_for(domain)
        return self._cluster_with(cloud, domain, index, [], k, least, self._given_epsilon)

    def _choose_and_cluster(self, cloud: Cloud, space: Space) -> Clustering:
        k, least = self.min_samples, self.min_cluster_size
        target, survey = Target.of(cloud, space)[:2]
        with cloud.log.stage("choose"):
            chosen = sizes.closest(
                target,
                survey,
                None if isinstance(k, str) else k,
                None if isinstance(least, str) else listed(least)[0],
                None if self._may_merge and isinstance(least, str) else self._given_epsilon,
                self._preference(survey.index, 0),
            )
        if isinstance(least, str):
            least = min(chosen.least, max(self.max_cluster_size or chosen.least, 2))
        graphs = chosen.graphs if self._divisor == 1 else []
        found = self._cluster_with(
            cloud, survey.domain, survey.index, graphs, chosen.k, least, chosen.epsilon
        )
        with cloud.log.stage("check"):
            found.facts["clarity"] = target.judge(cloud, found, sizes.MISSED)
        return found

    def _preference(self, index: NeighbourIndex, epsilon: float) -> Preference:
        most = self.max_cluster_size and index.units(self.max_cluster_size)
        leaves = self.cluster_selection_method == "leaf"
        return Preference(leaves, epsilon, most, self.allow_single_cluster)

    @property
    def _given_epsilon(self) -> float:
        epsilon = self.cluster_selection_epsilon
        return 0.0 if isinstance(epsilon, str) else epsilon

    @property
    def _may_merge(self) -> bool:
        """Whether epsilon is ours to choose. It would undo a choice of leaves or of a top size."""
        plain = self.cluster_selection_method == "eom" and self.max_cluster_size is None
        return plain and self.cluster_selection_epsilon == "auto"

    @property
    def _divisor(self) -> float:
        """scikit-learn's alpha, which only the estimator has."""
        return getattr(self, "alpha", 1)

    def _cluster_with(
        self,
        cloud: Cloud,
        domain: Domain,
        index: NeighbourIndex,
        graphs: list[Spanning],
        k: float,
        least: float | list[float],
        epsilon: float,
    ) -> Clustering:
        """`graphs` is empty, or hands over the one for `k`."""
        enough = index.units(k) <= index.total
        graph = graphs.pop() if graphs else span(cloud, index, k if enough else 1, self._divisor)
        # The first comes last, when the graph is no longer needed and can make room for its scores.
        masses = [index.units(each) if enough else MORE_THAN_ALL for each in listed(least)[::-1]]
        trees, found = condense_each(domain, index, graph, masses), list[Clustering]()
        del graph
        for to_come in reversed(range(len(masses))):
            with cloud.log.stage("condense"):
                tree = next(trees)
            with cloud.log.stage("select"):
                selected = select(tree, self._preference(index, epsilon))
            with cloud.log.stage("label"):
                selection = domain, index, tree, selected, epsilon
                if to_come:
                    found.append(labels_only(*selection))
                else:
                    first = clustering_of(*selection, self.with_exits)
        chosen = {"min_cluster_size": least, "min_samples": k, "cluster_selection_epsilon": epsilon}
        return self.with_levels([replace(first, chosen=chosen), *found[::-1]])

    @staticmethod
    def rule(fit: Fit) -> Rule:
        k, alpha = listed(fit.values["min_samples"])[0], fit.values.get("alpha", 1)
        return NearestMember(fit, cluster_reaches(fit), k, alpha)

    def cluster_nothing(self) -> Clustering:
        floats, whole_numbers = np.empty(0), np.empty(0, np.int64)
        by_row = dict.fromkeys(["probabilities", "outlier_scores"], floats)
        table: dict[str, Array] = dict.fromkeys(["birth", "death", "stability"], floats)
        table |= dict.fromkeys(["parent", "size", "label"], whole_numbers)
        return replace(super().cluster_nothing(), by_row=by_row, tables={TABLE: table})

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        embedded, row = self.embedded_bytes(dims, itemsize)
        choosing = CHOOSING_BYTES * ("auto" in (self.min_samples, self.min_cluster_size))
        indexed: float = row + 2 * dims + 55  # in the tree
        if may_use_cells(dims, 0 if isinstance(self.min_samples, str) else int(self.min_samples)):
            indexed = max(indexed, cell_edges.bytes_per_point(dims, ranks))
        levels = LEVEL_BYTES * (self.levels > 1) + 4 * max(self.levels - 1, 0)
        return embedded + row * (ranks > 1) + indexed + choosing + levels
