"""`method.attach`: other types of particles, each read, labelled and described in its turn."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mpi_cluster import pipeline
from mpi_cluster.base.arrays import LEFT_OUT
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.base.wording import describe_left_out
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.reading import read_share
from mpi_cluster.command.settings import Config, OutputSettings
from mpi_cluster.command.steps.base import Step, columns_of
from mpi_cluster.command.steps.members import MembersStep
from mpi_cluster.command.steps.statistics import StatisticsStep, has_average
from mpi_cluster.tables.particles import beside, has_column, other_types
from mpi_cluster.tables.screening import Screening
from mpi_cluster.tables.source import Source


@dataclass(frozen=True)
class AttachStep(Step):
    stage = "other types"
    rereads = True

    name: str
    screening: Screening | None  # None for a type that has no particles
    steps: list[Step]

    @property
    def notes(self) -> list[str]:
        none = [f"The snapshot has no {self.name} to attach."]
        return self.screening.source.notes if self.screening else none

    def run(self, outcome: Outcome) -> None:
        name, home, log = self.name, f"attached/{self.name}", outcome.cloud.log
        if self.screening is None:
            outcome.sliced[home] = {"labels": outcome.clustering.labels[:0]}
            outcome.columns[f"{name}_size"] = np.zeros_like(outcome.table.size)
            return
        own = self._labelled(outcome, self.screening)
        for step in self.steps:
            step.run(own)
        share, sizes = own.share, own.table.size
        outcome.sliced[home] = {"labels": share.kept.restored(own.clustering.labels, LEFT_OUT)}
        outcome.sliced.update({f"{home}/{key}": each for key, each in own.sliced.items()})
        for key, column in ({"size": sizes} | own.columns).items():
            outcome.columns[f"{name}_{key}"] = column
            outcome.zones[f"{name}_{key}"] = own.zones.get(key)
        joined = own.cloud.comm.total(int(sizes.sum()))
        log.note(f"{name}: {joined:,} of {own.cloud.total:,} particles are attached to halos.")
        for note in own.cloud.log.notes:
            log.note(f"{name}: {note}")
        if share.left_out:
            log.note(f"{name}: {describe_left_out(share.left_out)}")

    def _labelled(self, outcome: Outcome, screening: Screening) -> Outcome:
        linked, count, log = outcome.share, outcome.clustering.count, RunLog()  # all is one stage
        share = read_share(screening, linked.access, log, linked.cloud.threads, linked.groups)
        outcome.space.check_box(share.source.box, share.cloud)
        with share.kept.naming_input_rows(share.cloud):
            for step in self.steps:
                step.check(share)
            others = pipeline.checked(share.cloud, outcome.scale)
        cloud = pipeline.checked(replace(linked.cloud, log=log), outcome.scale)
        labels = outcome.method.attached_labels(cloud, outcome.clustering.labels, others)
        table = replace(outcome.table, size=ClusterSums(others, labels, count).sizes())
        return Outcome(share, outcome.method, outcome.scale, Clustering(labels, count), table)


def plan_attached(config: Config, source: Source) -> tuple[Config, list[AttachStep]]:
    """Also the config that is left for the linked points' own steps."""
    others = other_types(source, config.method.attached)
    outputs = iter(_outputs_by_type(config.output, [source, *filter(None, others.values())]))

    def planned(name: str, other: Source | None) -> AttachStep:
        if other is None:
            return AttachStep(name, None, [])
        own = replace(config, output=next(outputs))
        steps: list[Step] = [
            it for k in (StatisticsStep, MembersStep) if (it := k.planned(own, other))
        ]
        return AttachStep(name, Screening.of(other, columns_of(steps)), steps)

    return replace(config, output=next(outputs)), [planned(*each) for each in others.items()]


def _outputs_by_type(output: OutputSettings, sources: list[Source]) -> list[OutputSettings]:
    """Each type gets the statistics of the columns that it has. The first is the halos' own."""
    if len(sources) == 1:
        return [output]
    wanted, by_type = output.statistics or {}, []
    named = [{name: beside(each, name) for name in wanted} for each in sources[1:]]
    named.insert(0, {name: name for name in wanted})
    held = [
        {name: path for name, path in paths.items() if has_column(source, name, path)}
        for source, paths in zip(sources, named, strict=True)
    ]
    held[0] |= {name: name for name in wanted if not any(name in each for each in held)}
    for source, paths in zip(sources, held, strict=True):
        statistics = {path: wanted[name] for name, path in paths.items()}
        keys: dict[str, Any] = {"average_by": output.average_by, "members": output.members}
        if source is not sources[0]:
            keys = {key: beside(source, name) for key, name in keys.items()}
        if has_average(wanted.values()) and not has_average(statistics.values()):
            keys["average_by"] = None
        by_type.append(replace(output, statistics=statistics, **keys))
    return by_type
