"""Clusters round the peaks of density, or of a column of heights."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from mpi_cluster.base.parameters import AUTO, POSITIVE, listed, parameter, whole
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.prediction import Fit, Rule
from mpi_cluster.errors import UserError
from mpi_cluster.methods.base import SWEEP, MetricMethod
from mpi_cluster.methods.hdbscan.method import Hdbscan
from mpi_cluster.methods.hdbscan.prediction import NearestMember
from mpi_cluster.methods.peaks import heights
from mpi_cluster.methods.peaks.background import Background
from mpi_cluster.methods.peaks.outputs import COLUMNS, SPECTRUM, clustering_of, described
from mpi_cluster.methods.peaks.summits import Summits
from mpi_cluster.methods.peaks.survey import Survey
from mpi_cluster.methods.peaks.tuning import USUAL, best_summits
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.column_scales import warn_if_swamped
from mpi_cluster.points.extra_axes import with_groups
from mpi_cluster.points.weights import refuse_negative_weights

REACHES = "method/peak_reach"
MOST_LISTED = 1024  # with heights, each point's neighbours are kept
CLIMBING_BYTES = 40  # a point, beyond HDBSCAN's: for the steps, or else for a second tree
ENTRY_BYTES = 17  # of a list of neighbours


@dataclass(kw_only=True, eq=False, repr=False)
class PeakClimbing(MetricMethod):
    name: ClassVar[str] = "peaks"
    rule_tables: ClassVar[tuple[str, ...]] = (REACHES,)
    reads: ClassVar[tuple[str, ...]] = (*MetricMethod.reads, "height")
    gives: ClassVar[tuple[str, ...]] = ("probability",)
    drops_small_itself: ClassVar[bool] = True
    level_advice: ClassVar[str] = (
        "A greater prominence merges each lesser peak into its neighbour. Prefer a value near "
        "which the number of clusters changes little."
    )

    neighbours: int | str = parameter(
        whole(2) | AUTO,
        "The points, itself included, that give a point's density or that a height is compared "
        "with. More of them see shallower valleys, and fewer see smaller clusters.",
        "auto",
    )
    prominence: float | str | list[float] = parameter(
        POSITIVE | AUTO | SWEEP,
        "How far a peak must stand above its saddle, in natural log density or in the unit of the "
        "heights. With auto, it must be beyond chance. A list gives several levels.",
        "auto",
    )

    def check_roles(self, roles: Collection[str]) -> None:
        if "height" in roles and not isinstance(k := self.neighbours, str) and k > MOST_LISTED:
            raise UserError(
                f"With heights, neighbours can be at most {MOST_LISTED:,}, not {k:,}. To merge "
                "more peaks, raise the prominence."
            )

    def cluster(self, cloud: Cloud) -> Clustering:
        summits, levels = self.tested_peaks(cloud), list[Clustering]()
        for least in listed(self.prominence):
            with cloud.log.stage("background"):
                standing = summits.as_prominent_as(None if least == "auto" else least)
                background = Background.of(standing)
            level = clustering_of(background, self.min_cluster_size)
            levels.append(Clustering(level.labels, level.count) if levels else level)
        levels[0] = first = described(levels[0], summits.terrain)
        if not first.count and first.facts["background"]:
            cloud.log.warn(
                "No peak of density stands out from an even background, so every point is noise. "
                "Check the columns and their scale, or give a prominence."
            )
        return self.with_levels(levels)

    def tested_peaks(self, cloud: Cloud) -> Summits:
        """Those that chance does not explain. Collective."""
        refuse_negative_weights(cloud)
        cloud, space = self.embedded(cloud, lazily=True)
        warn_if_swamped(cloud, space)
        with cloud.log.stage("check"):
            cloud, space = with_groups(cloud, space, cloud.groups)
        k = None if isinstance(self.neighbours, str) else self.neighbours
        if cloud.heights is not None:
            terrain = heights.terrain_of_heights(cloud, space, k or heights.NEIGHBOURS)
        elif k:
            terrain = Survey(cloud, space, k).terrain(k)
        else:
            survey = Survey(cloud, space)
            with cloud.log.stage("choose"):
                return best_summits(survey)
        with cloud.log.stage("select"):
            return Summits.beyond_chance(terrain)

    @staticmethod
    def rule(fit: Fit) -> Rule:
        if fit.cloud.heights is not None:
            fit = replace(fit, cloud=replace(fit.cloud, weights=None))
        reaches = fit.cloud.comm.concatenate(fit.tables[REACHES])
        return NearestMember(fit, reaches, fit.values.get("core_weight", 1))

    def cluster_nothing(self) -> Clustering:
        nothing = np.empty(0)
        return replace(
            super().cluster_nothing(),
            by_row={"probabilities": nothing},
            tables={"method": dict.fromkeys(COLUMNS, nothing)},
            found={SPECTRUM: nothing},
        )

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        tree = Hdbscan(metric=self.metric, min_cluster_size=2, min_samples=USUAL)
        return tree.bytes_per_point(dims, itemsize, ranks) + CLIMBING_BYTES + 4 * self.levels

    def bytes_for_roles(self, roles: Collection[str]) -> float:
        k = heights.NEIGHBOURS if isinstance(self.neighbours, str) else self.neighbours
        return ENTRY_BYTES * k * ("height" in roles)
