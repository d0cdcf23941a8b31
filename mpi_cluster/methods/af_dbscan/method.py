"""AF-DBSCAN, from "An Improved Adaptive and Fast AF-DBSCAN Clustering Algorithm".

The paper's rule gives the parameters and its seeds do the first linking. DBSCAN's exact passes then
repair what the seeds missed.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Ints
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.prediction import Fit, Rule
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.kernels.af_dbscan.seeds import expand
from mpi_cluster.methods.af_dbscan.inflection import paper_parameters
from mpi_cluster.methods.af_dbscan.shattering import warn_if_shattered
from mpi_cluster.methods.base import Method
from mpi_cluster.methods.dbscan import driver
from mpi_cluster.methods.dbscan.prediction import BorderRule
from mpi_cluster.methods.dbscan.tree_linker import TreeLinker
from mpi_cluster.neighbours.choice import domain_for, index_for
from mpi_cluster.neighbours.probes import k_distance_curve
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import EUCLIDEAN

FACTS = "queries_saved", "splits_repaired", "points_recovered"
SEED_BYTES = 5  # a point, for the expansion's union-find and its masks


@dataclass(kw_only=True, eq=False, repr=False)
class AfDbscan(Method):
    name: ClassVar[str] = "af-dbscan"
    rule_tables: ClassVar[tuple[str, ...]] = ()
    gives: ClassVar[tuple[str, ...]] = ("core",)

    def cluster(self, cloud: Cloud) -> Clustering:
        domain = domain_for(cloud, EUCLIDEAN)
        with cloud.log.stage("choose"):
            index = index_for(domain)
            eps, min_samples = paper_parameters(cloud, index)
            curve = k_distance_curve(cloud, EUCLIDEAN, min_samples, index)
            seeded = isinstance(
                index, TreeIndex
            )  # cells measure each pair once, so seeds save none
            del index
        tally = np.zeros(3, np.int64)
        linker = partial(SeededLinker, tally) if seeded else driver.linker_for
        clustering = driver.cluster_domain(domain, EUCLIDEAN.reduced(eps), min_samples, linker)
        with cloud.log.stage("check"):
            warn_if_shattered(cloud, clustering, min_samples)
        return replace(
            clustering,
            chosen={"eps": eps, "min_samples": min_samples},
            facts=_account(cloud, clustering, tally) if seeded else dict.fromkeys(FACTS, 0),
            found={"k_distances": curve},
        )

    @staticmethod
    def rule(fit: Fit) -> Rule:
        return BorderRule.of_cores(fit)

    def cluster_nothing(self) -> Clustering:
        return replace(super().cluster_nothing(), core=np.empty(0, np.bool_))

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        return driver.bytes_per_point(dims, dims * itemsize, ranks) + SEED_BYTES


class SeededLinker(TreeLinker):
    """Expands by seeds before the exact link pass, and leaves the expansion's counts in `tally`."""

    def __init__(self, tally: Ints, domain: Domain, limits: list[float], min_samples: int) -> None:
        super().__init__(domain, limits, min_samples)
        self._tally = tally

    def head_start(self) -> Array:
        parent, self._tally[:] = expand(self.tree, self.limit, self.kinds, self.owned)
        return parent


def _account(cloud: Cloud, clustering: Clustering, tally: Ints) -> dict[str, int]:
    """What the seeds saved, against one query a point, and what they missed."""
    queries, clusters, claimed = cloud.comm.sum(tally).tolist()
    clustered = cloud.comm.total(int(np.count_nonzero(clustering.labels != NOISE)))
    saved, joins = cloud.total - queries, clusters - clustering.count
    recovered = clustered - claimed
    cloud.log.note(
        f"Seeds saved {saved:,} of {cloud.total:,} region queries. Repairs by the exact passes: "
        f"{joins:,} to split clusters, {recovered:,} to lost points."
    )
    return dict(zip(FACTS, (saved, joins, recovered), strict=True))
