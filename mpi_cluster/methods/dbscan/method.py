"""DBSCAN, after Ester, Kriegel, Sander and Xu, in the parallel form of Chen, Gao, Luan and Xi."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.base.parameters import AUTO, COUNT, POSITIVE, parameter
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.methods.base import MetricMethod
from mpi_cluster.methods.dbscan import automatic, driver
from mpi_cluster.methods.dbscan.degenerate import warn_if_degenerate
from mpi_cluster.methods.hdbscan.automatic.choice import Chooser
from mpi_cluster.methods.hdbscan.method import Hdbscan
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.column_scales import warn_if_swamped
from mpi_cluster.points.space import Space


@dataclass(kw_only=True, eq=False, repr=False)
class Dbscan(MetricMethod):
    name: ClassVar[str] = "dbscan"

    eps: float | Literal["auto"] = parameter(
        POSITIVE | AUTO, "The greatest distance between neighbours.", "auto"
    )
    min_samples: int | Literal["auto"] = parameter(
        COUNT | AUTO,
        "Neighbours, or their weight, that make a core point. It counts itself.",
        "auto",
    )

    def check_units(self, dims: int, scale: Floats | None) -> None:
        space = self.space(dims).scaled(scale)
        if self.eps != "auto":
            space.check_eps(self.eps)

    def cluster(self, cloud: Cloud) -> Clustering:
        cloud, space = self.embedded(cloud)
        warn_if_swamped(cloud, space, np.inf if self.eps == "auto" else self.eps)
        eps, min_samples = self.eps, self.min_samples
        if isinstance(eps, str) or isinstance(min_samples, str):
            return self._choose_and_cluster(cloud, space)
        clustering = driver.dbscan(cloud, space, space.reduced(eps), min_samples)
        with cloud.log.stage("check"):
            warn_if_degenerate(cloud, space, eps, min_samples, clustering.labels)
        return replace(clustering, chosen={"eps": eps, "min_samples": min_samples})

    def _choose_and_cluster(self, cloud: Cloud, space: Space) -> Clustering:
        given_eps = None if self.eps == "auto" else self.eps
        given_k = None if self.min_samples == "auto" else self.min_samples
        domain = Domain(cloud, space)
        with cloud.log.stage("choose"):
            chooser = Chooser(domain, given_k)
            eps, min_samples = automatic.parameters(chooser, given_eps, given_k)
            curve = np.sort(chooser.probes.radii(chooser.index, min_samples))
            evidence = automatic.evidence_for_one_eps(chooser)
            del chooser
        clustering = driver.cluster_domain(domain, space.reduced(eps), min_samples)
        with cloud.log.stage("check"):
            clarity = evidence.clarity(cloud, clustering)
            labels = clustering.labels
            if not (given_eps and warn_if_degenerate(cloud, space, eps, min_samples, labels)):
                evidence.tell(cloud.log, clustering.count, clarity)
        return replace(
            clustering,
            chosen={"eps": eps, "min_samples": min_samples},
            facts={"clarity": clarity},
            found={"k_distances": curve},
        )

    def cluster_nothing(self) -> Clustering:
        return replace(super().cluster_nothing(), core=np.empty(0, np.bool_))

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        if "auto" in (self.eps, self.min_samples):
            return Hdbscan(metric=self.metric).bytes_per_point(dims, itemsize, ranks)
        embedded, row = self.embedded_bytes(dims, itemsize)
        return embedded + driver.bytes_per_point(dims, row, ranks)
