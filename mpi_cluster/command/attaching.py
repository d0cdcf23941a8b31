"""`method.attach`: other particles read, labelled and described. Everything is collective."""

from dataclasses import dataclass, replace

import numpy as np

from mpi_cluster import pipeline
from mpi_cluster.base.arrays import LEFT_OUT, Array, Floats
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.base.wording import describe_left_out
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.clusters.table import ClusterTable
from mpi_cluster.command.plan import Plan
from mpi_cluster.command.reading import Share, read_share, summed_up
from mpi_cluster.methods.fof.attaching import attached_labels
from mpi_cluster.methods.fof.method import Fof
from mpi_cluster.parallel.file_access import FileAccess


@dataclass(frozen=True)
class Halos:
    share: Share
    scale: Floats | None
    clustering: Clustering
    table: ClusterTable

    def attach(self, name: str, plan: Plan | None, access: FileAccess) -> dict[str, Array]:
        """Add one type's labels and members to the clustering's tables. Returns its statistics."""
        cloud, clustering, home = self.share.cloud, self.clustering, f"attached/{name}"
        if plan is None:
            clustering.tables[home] = {"labels": clustering.labels[:0]}
            return {f"{name}_size": np.zeros_like(self.table.size)}
        method, log = plan.config.method, RunLog()  # so that all this is one stage
        assert isinstance(method, Fof)
        share = read_share(plan, access, log, cloud.threads, self.share.groups)
        with share.naming_input_rows():
            own, others = (pipeline.checked(it, self.scale) for it in (cloud, share.cloud))
        labels = attached_labels(method, replace(own, log=log), clustering.labels, others)
        table = replace(self.table, size=ClusterSums(others, labels, clustering.count).sizes())
        found = Clustering(labels, clustering.count)
        statistics = {"size": table.size} | summed_up(plan, access, share, found, table)
        clustering.tables[home] = {"labels": share.restored(labels, LEFT_OUT)}
        clustering.tables |= {f"{home}/{key}": each for key, each in found.tables.items()}
        joined = cloud.comm.total(int(table.size.sum()))
        cloud.log.note(f"{name}: {joined:,} of {others.total:,} particles are attached to halos.")
        for note in [*log.notes, *([describe_left_out(share.left_out)] if share.left_out else [])]:
            cloud.log.note(f"{name}: {note}")
        return {f"{name}_{key}": column for key, column in statistics.items()}
