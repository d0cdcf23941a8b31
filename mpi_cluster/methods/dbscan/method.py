"""DBSCAN, after Ester, Kriegel, Sander and Xu, in the parallel form of Chen, Gao, Luan and Xi."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.base.parameters import AUTO, COUNT, NULL, POSITIVE, list_of, one_of, parameter
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.errors import UserError
from mpi_cluster.methods.base import Method
from mpi_cluster.methods.dbscan import driver
from mpi_cluster.methods.dbscan.automatic.choice import Choice, choose_parameters
from mpi_cluster.methods.dbscan.degenerate import warn_if_degenerate
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import METRICS, NORMS, SPHERES, Space

PERIODS = NULL | POSITIVE | list_of(POSITIVE | NULL, "a list of box lengths and nulls")


@dataclass(kw_only=True, eq=False, repr=False)
class Dbscan(Method):
    name: ClassVar[str] = "dbscan"
    takes_weights: ClassVar[bool] = True

    eps: float | Literal["auto"] = parameter(
        POSITIVE | AUTO, "The greatest distance between neighbours.", "auto"
    )
    min_samples: int | Literal["auto"] = parameter(
        COUNT | AUTO,
        "Neighbours, or their weight, that make a core point. It counts itself.",
        "auto",
    )
    metric: str = parameter(one_of(*METRICS), "How distance is measured.", "euclidean")
    periodic: float | list[float | None] | None = parameter(
        PERIODS, "The box length, in input units, or one per axis with null for an open axis.", None
    )

    def check_units(self, dims: int, scale: Floats | None) -> None:
        space = self.space(dims).scaled(scale)
        if self.eps != "auto":
            space.check_eps(self.eps)

    def space(self, dims: int) -> Space:
        if self.metric in SPHERES and dims != 2:
            raise UserError(
                f"metric {self.metric} needs two columns, latitude and longitude, not {dims}."
            )
        if self.periodic is None:
            return Space(self.metric)
        if self.metric not in NORMS:
            raise UserError(f"periodic does not go with metric {self.metric}. Remove one of them.")
        lengths = self.periodic if isinstance(self.periodic, list) else [self.periodic] * dims
        if len(lengths) != dims:
            raise UserError(
                f"periodic has {len(lengths)} lengths for {dims} columns. "
                "Give one for each, with null for an open axis, or one number for all."
            )
        return Space(self.metric, tuple(length or math.inf for length in lengths))

    def cluster(self, cloud: Cloud) -> Clustering:
        space = self.space(cloud.dims).scaled(cloud.scale)
        if cloud.breakpoints and self.metric not in NORMS:
            cloud.log.warn(
                f"With metric {self.metric} the blocks are cut on the unit sphere, not along the "
                "columns, so the breakpoints were chosen automatically. The labels are the same."
            )
            cloud = replace(cloud, breakpoints=None)
        with cloud.log.stage("check"):
            cloud = space.embed(cloud)
        eps, min_samples, facts, curve = self._parameters(cloud, space)
        clustering = driver.dbscan(cloud, space, space.reduced(eps), min_samples)
        if self.eps != "auto" or self.min_samples != "auto":
            with cloud.log.stage("check"):
                warn_if_degenerate(cloud, space, eps, min_samples, clustering.labels)
        return replace(
            clustering,
            chosen={"eps": eps, "min_samples": min_samples},
            facts=facts,
            found={} if curve is None else {"k_distances": curve},
        )

    def _parameters(self, cloud: Cloud, space: Space) -> Choice:
        eps = None if self.eps == "auto" else self.eps
        min_samples = None if self.min_samples == "auto" else self.min_samples
        if eps and min_samples:
            return Choice(eps, min_samples, {}, None)
        with cloud.log.stage("choose"):
            return choose_parameters(cloud, space, eps, min_samples)

    def cluster_nothing(self) -> Clustering:
        return replace(super().cluster_nothing(), core=np.empty(0, np.bool_))

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        embedded = 0 if self.metric in NORMS else 8 * (dims + (self.metric in SPHERES))
        row = embedded or dims * itemsize
        return embedded + driver.bytes_per_point(dims, row, ranks)
