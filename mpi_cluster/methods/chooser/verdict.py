"""How far to trust the labels that automatic parameters gave, as a number and in words."""

from dataclasses import dataclass

import numpy as np

from mpi_cluster.base.arrays import Floats
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.base.wording import counted
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.methods.chooser.choice import WIDE, Chooser
from mpi_cluster.methods.chooser.peaks import confidence
from mpi_cluster.points.cloud import Cloud

CLEAR = 0.5


@dataclass(frozen=True)
class Evidence:
    """What is kept of a chooser's trees."""

    margins: Floats | None  # from `Chooser.sureness`; None if all are duplicates
    wide: bool  # as embeddings are, in which density tells little
    held: float = 1  # the share of the sure peaks' score that the method can hold
    hdbscan_is_clear: bool = False
    whole_groups: bool = False  # whether most points are in a cluster that is their whole group

    @classmethod
    def of(cls, chooser: Chooser) -> "Evidence":
        return cls(
            None if chooser.all_duplicates else chooser.sureness(), chooser.quiet_cloud.dims >= WIDE
        )

    def clarity(self, cloud: Cloud, clustering: Clustering) -> float:
        """From 0 to 1. Collective."""
        if self.margins is None or clustering.count < 2:
            return float(clustering.count > 1)
        return self.held * _share_in_sure_clusters(cloud, clustering, self.margins)

    def tell(self, log: RunLog, count: int, clarity: float) -> None:
        found = f"{counted(count, 'cluster')}, with clarity {clarity:.2f} of 1"
        if self.margins is None:
            log.note("The points lie in only a few places, each of which is taken alone.")
        elif count < 2:
            outcome = "Their dense part is taken as one." if count else "All are noise."
            log.warn(f"The points have no clear structure of separate clusters. {outcome}")
        elif self.hdbscan_is_clear:
            log.warn(
                f"The automatic parameters give {found}. No single eps can hold all the clusters "
                "that the points show, since they differ in density. Use hdbscan."
            )
        elif clarity < CLEAR and self.whole_groups:
            log.note(
                f"The points show {count:,} clusters. Most groups or time windows are one cluster, "
                "with nothing apart from it."
            )
        elif clarity < CLEAR:
            cure = " So many columns often cluster better once reduced, as by UMAP." * self.wide
            log.warn(
                f"The points have no clear structure. The automatic parameters give {found}: "
                f"most points are noise, or in clusters that are merged or may be chance.{cure}"
            )
        else:
            log.note(f"The points show {found}.")


def _share_in_sure_clusters(cloud: Cloud, clustering: Clustering, margins: Floats) -> float:
    """A cluster is as sure as its surest peak, and the surest of all as the next."""
    sums, comm = ClusterSums(cloud, clustering.labels, clustering.count), cloud.comm
    best = np.full(sums.slot_count + 1, -np.inf)  # the last is for noise
    np.maximum.at(best, sums.slots, margins)
    best = sums.sliced(sums.combine(best[:-1], np.maximum))
    second = np.sort(comm.concatenate(np.sort(best)[-2:]))[-2]
    trusted = np.rint(sums.sizes() * confidence(np.minimum(best, second))).astype(np.int64)
    return comm.total(int(trusted.sum())) / cloud.total
