"""DBSCAN, after Ester, Kriegel, Sander and Xu, in the parallel form of Chen, Gao, Luan and Xi."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.base.durations import DURATION, nanoseconds
from mpi_cluster.base.parameters import AUTO, COUNT, NULL, POSITIVE, listed, parameter
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.prediction import Fit, Rule
from mpi_cluster.errors import UserError
from mpi_cluster.methods.base import FRACTION, SWEEP, MetricMethod
from mpi_cluster.methods.dbscan import driver, stays
from mpi_cluster.methods.dbscan.degenerate import warn_if_degenerate
from mpi_cluster.methods.dbscan.prediction import BorderRule
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.column_scales import warn_if_swamped
from mpi_cluster.points.extra_axes import with_time
from mpi_cluster.points.space import Space

LABEL_BYTES = 5  # with the flag of a core


@dataclass(kw_only=True, eq=False, repr=False)
class Dbscan(MetricMethod):
    name: ClassVar[str] = "dbscan"
    rule_tables: ClassVar[tuple[str, ...]] = ()
    reads: ClassVar[tuple[str, ...]] = ("weights", "group", "time")
    gives: ClassVar[tuple[str, ...]] = ("core",)
    level_advice: ClassVar[str] = (
        "A good eps usually lies where the number of clusters holds steady: after the noise has "
        "fallen, and before the largest cluster leaps as others run into it."
    )

    eps: float | list[float] | Literal["auto"] = parameter(
        POSITIVE | AUTO | SWEEP,
        "The greatest distance between neighbours. A list gives one clustering for each value.",
        "auto",
    )
    min_samples: float | Literal["auto"] = parameter(
        COUNT | FRACTION | AUTO,
        "Neighbours, or their weight, that make a core point. It counts itself.",
        "auto",
    )
    time_eps: float | str | None = parameter(
        DURATION | NULL,
        "The greatest time between neighbours, in the times' unit. For dates: seconds, or 30 min.",
        None,
    )
    min_duration: float | str | None = parameter(
        DURATION | NULL,
        "With times, in place of min_samples: the time spent among its neighbours that makes a "
        "core point. A row weighs the time until its group's next row, at most time_eps.",
        None,
    )

    @property
    def section(self) -> dict[str, Any]:
        unused = "min_samples" if self.min_duration else "min_duration"
        return {key: value for key, value in super().section.items() if key != unused}

    def check_roles(self, roles: Collection[str]) -> None:
        self.check_fractions(roles, "min_samples")
        timed = "time" in roles
        if timed and self.time_eps is None:
            raise UserError("The points have times, so time_eps is needed: how far apart in time.")
        if self.time_eps is not None and not timed:
            raise UserError("time_eps needs a time for each point. Give the times, or remove it.")
        if self.min_duration is not None:
            self._check_duration(self.min_duration, roles)

    def _check_duration(self, least: float | str, roles: Collection[str]) -> None:
        if self.time_eps is None:
            raise UserError("min_duration needs a time for each point, and time_eps. Give both.")
        if self.min_samples != "auto" or "weights" in roles:
            other = "the weights" if "weights" in roles else "min_samples"
            raise UserError(f"min_duration takes the place of {other}. Remove one of them.")
        if self.eps == "auto":
            raise UserError("min_duration needs eps: how far one may move within a stay.")
        # A point's neighbours span two windows, and the last of them weighs at most one more.
        alike = isinstance(least, str) == isinstance(self.time_eps, str)
        if alike and nanoseconds(least) > 3 * nanoseconds(self.time_eps):
            raise UserError(
                f"Within time_eps {self.time_eps} of a point, the rows can never weigh "
                f"min_duration {least}. Make time_eps at least as long."
            )

    def check_units(self, dims: int, scale: Floats | None) -> None:
        space = self.space(dims).scaled(scale)
        if self.eps != "auto":
            space.check_eps(max(listed(self.eps)))

    def cluster(self, cloud: Cloud) -> Clustering:
        given = [] if self.eps == "auto" else listed(self.eps)
        cloud, space = self.embedded(cloud, lazily=True)
        warn_if_swamped(cloud, space, min(given, default=np.inf))
        if self.min_duration is not None and self.time_eps is not None:
            with cloud.log.stage("check"):
                cloud = stays.weighted_by_time(cloud, self.min_duration, self.time_eps)
            found = driver.cluster_each(cloud, space, given, stays.ENOUGH, self.time_eps)
            found = [replace(each, chosen={"eps": each.chosen["eps"]}) for each in found]
        elif not given or self.min_samples == "auto":
            from mpi_cluster.methods.dbscan import automatic  # loads all of HDBSCAN

            k = None if self.min_samples == "auto" else self.min_samples
            found = automatic.choose_and_cluster(cloud, space, given, k, self.time_eps)
        else:
            found = driver.cluster_each(cloud, space, given, self.min_samples, self.time_eps)
            with cloud.log.stage("check"):
                warn_if_degenerate(cloud, space, found)
        return self.with_levels(found)

    @staticmethod
    def rule(fit: Fit) -> Rule:
        return BorderRule.of_cores(fit)

    def cluster_nothing(self) -> Clustering:
        return replace(super().cluster_nothing(), core=np.empty(0, np.bool_))

    def measured(self, cloud: Cloud, found: Clustering) -> tuple[Cloud, Space]:
        cloud, space = super().measured(cloud, found)
        limit = space.within_group(space.reduced(listed(found.chosen["eps"])[0]))
        return with_time(cloud, space, self.time_eps, space.reach(limit))

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        if "auto" in (self.eps, self.min_duration or self.min_samples):
            from mpi_cluster.methods.hdbscan.method import Hdbscan

            return Hdbscan(metric=self.metric).bytes_per_point(dims, itemsize, ranks)
        embedded, row = self.embedded_bytes(dims, itemsize)
        timed = self.time_eps is not None
        swept = LABEL_BYTES * max(self.levels - 1, 0)
        return embedded + driver.bytes_per_point(dims, row, ranks, timed) + swept
