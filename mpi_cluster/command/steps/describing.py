"""The steps that need nothing but the cloud and its clustering."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from mpi_cluster.base.arrays import NOISE
from mpi_cluster.clusters.sweep import sweep_table
from mpi_cluster.command.grouping import output_names
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.settings import Config
from mpi_cluster.command.steps.base import Step
from mpi_cluster.domain.histograms import histograms
from mpi_cluster.neighbours.probes import k_distance_curve
from mpi_cluster.storage.contents import StoredHierarchy
from mpi_cluster.tables.source import Source


@dataclass(frozen=True)
class ReportStep(Step):
    """What a report shows and the method had no need of."""

    with_curve: bool  # it costs an index, and knows of neither groups nor times

    @classmethod
    def planned(cls, config: Config, source: Source) -> Self | None:
        output, plain = config.output, not (source.group or source.time)
        return cls(plain and bool(output.report)) if output.path or output.report else None

    def run(self, outcome: Outcome) -> None:
        cloud, clustering, scale = outcome.cloud, outcome.clustering, outcome.scale
        if not cloud.total:
            return
        cloud = cloud if scale is None else cloud.with_points(cloud.points * scale)
        space = outcome.space.scaled(scale)
        cut_axes = clustering.layout.get("breakpoints", np.empty((0, 2)))[:, 0].astype(int)
        clustering.layout |= histograms(cloud, space, cut_axes.tolist())
        k = clustering.chosen.get("min_samples") if "eps" in clustering.chosen else None
        flat = k == 1 and cloud.weights is None  # each point is its own nearest
        if self.with_curve and k and not flat and "k_distances" not in clustering.found:
            clustering.found["k_distances"] = k_distance_curve(space.embed(cloud), space, k)


class OriginsStep(Step):
    """Each cluster's group and times, and the table of the groups."""

    @classmethod
    def planned(cls, config: Config, source: Source) -> Self | None:
        return cls() if source.group or source.time else None

    def run(self, outcome: Outcome) -> None:
        from mpi_cluster.clusters.origins import TIMES, group_counts, origins_of

        cloud, source, groups = outcome.cloud, outcome.share.source, outcome.share.groups
        origins = origins_of(cloud, outcome.clustering.labels, outcome.clustering.count)
        if source.time:
            outcome.zones.update(dict.fromkeys(TIMES, source.time.zone))
        if source.group and groups:
            sizes = outcome.table.size  # after `predict`, some are 0
            owners = np.where(sizes > 0, origins["group"], NOISE).astype(np.int64)
            counts = group_counts(cloud, groups.count, owners, sizes)
            origins["group"] = output_names(source, groups.names_of(cloud.comm, owners[sizes > 0]))
            outcome.sliced["groups"] = {"name": output_names(source, groups.names), **counts}
            outcome.zones["group"] = source.group.zone
        outcome.origins.update(origins)


class SweepStep(Step):
    """A row for each level."""

    @classmethod
    def planned(cls, config: Config, source: Source) -> Self | None:
        return cls() if config.method.levels else None

    def run(self, outcome: Outcome) -> None:
        outcome.whole["sweep"] = sweep_table(outcome.cloud, outcome.clustering.sweep)


class HierarchyStep(Step):
    stage = "hierarchy"

    @classmethod
    def planned(cls, config: Config, source: Source) -> Self | None:
        return cls() if config.hierarchy else None

    def run(self, outcome: Outcome) -> None:
        from mpi_cluster.methods.fcho.hierarchy import build_hierarchy  # slow to load

        clustering = outcome.clustering
        tree = build_hierarchy(outcome.cloud, clustering.labels, clustering.count, outcome.space)
        if tree is not None:
            names = (each.name for each in fields(StoredHierarchy))
            outcome.whole["hierarchy"] = {name: getattr(tree, name) for name in names}
