"""What goes into the result file. docs/result-format.md describes it."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mpi_cluster.arrays import Array, label_type
from mpi_cluster.cloud import Cloud
from mpi_cluster.clustering import Clustering
from mpi_cluster.clusters import ClusterTable
from mpi_cluster.command.plan import Plan
from mpi_cluster.command.summary import Sizes, Summary
from mpi_cluster.config import Config
from mpi_cluster.kernels.cpu import instruction_set
from mpi_cluster.machine import peak_memory
from mpi_cluster.parallel.agents import Agents
from mpi_cluster.parameters import declared
from mpi_cluster.storage.result import FORMAT_VERSION, Clusters, Tree
from mpi_cluster.storage.writer import Outline, write_at
from mpi_cluster.version import VERSION

if TYPE_CHECKING:
    from mpi_cluster.hierarchy.tree import Hierarchy


@dataclass(frozen=True)
class Outcome:
    cloud: Cloud
    clustering: Clustering
    table: ClusterTable
    tree: "Hierarchy | None"


@dataclass(frozen=True)
class Spread:
    """A dataset whose rows lie in order across the ranks."""

    mine: Array
    rows: int
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows, *self.mine.shape[1:]


def write_result(draft: Path, plan: Plan, agents: Agents, outcome: Outcome) -> Summary:
    """Collective."""
    comm, cloud = agents.comm, outcome.cloud
    with Outline() if comm.rank == 0 else nullcontext() as outline:
        with cloud.journal.stage("write"):
            _write_spread(draft, outline, agents, _spread_datasets(outcome))
        figures = _figures_by_rank(cloud)  # also tells rank 0 that every rank's rows are on disk
        config = _resolved(plan, outcome.clustering)
        summary = Summary(
            points=cloud.total,
            dims=cloud.dims,
            sizes=Sizes.of(comm, outcome.table.size),
            method=config.method_values() | outcome.clustering.chosen,
            io=agents.io,
            figures=figures,
            output=plan.config.output,
        )
        if outline is not None:
            outline.annotate("/", {"format_version": FORMAT_VERSION, "version": VERSION})
            outline.annotate("/", {"config": config.to_yaml()})
            outline.annotate("labels", {"noise": summary.noise})
            outline.annotate("input", {"fingerprint": plan.fingerprint})
            outline.add("input", {"column_names": plan.source.column_names})
            _add_findings(outline, outcome, summary)
            _add_run(outline, plan, outcome, summary)
            outline.save(draft)
    return summary


def _spread_datasets(outcome: Outcome) -> dict[str, Spread]:
    rows, clustering = outcome.cloud.total, outcome.clustering
    datasets = {"labels": Spread(clustering.labels, rows, np.dtype(label_type(clustering.count)))}
    if clustering.core is not None:
        datasets["core"] = Spread(clustering.core, rows, np.dtype(bool))
    for name in (each.name for each in fields(Clusters)):
        dtype = np.dtype(np.int64 if name == "size" else np.float64)
        datasets[f"clusters/{name}"] = Spread(getattr(outcome.table, name), clustering.count, dtype)
    return datasets


def _write_spread(
    draft: Path, outline: Outline | None, agents: Agents, datasets: dict[str, Spread]
) -> None:
    offsets = []
    if outline is not None:
        offsets = [outline.reserve(name, it.shape, it.dtype) for name, it in datasets.items()]
        outline.extend(draft)
    pieces = (
        (offset + row * piece[0].nbytes, piece)
        for offset, dataset in zip(agents.comm.broadcast(offsets), datasets.values(), strict=True)
        for row, piece in agents.collect(dataset.mine, dataset.dtype)
    )
    if agents.agent == agents.comm.rank:
        write_at(draft, pieces)
    else:
        for _ in pieces:  # none come, but asking sends this rank's rows to its agent
            pass


def _figures_by_rank(cloud: Cloud) -> dict[str, Array]:
    journal, comm = cloud.journal, cloud.comm
    stages = comm.broadcast(list(journal.seconds))
    mine = {
        "seconds": [journal.seconds.get(stage, 0.0) for stage in stages],
        "cpu_seconds": [journal.cpu_seconds.get(stage, 0.0) for stage in stages],
        "threads": cloud.threads,
        "points": journal.counts.get("points", len(cloud.points)),
        "halo": journal.counts.get("halo", 0),
        "bytes_sent": comm.bytes_sent,
        "peak_memory": peak_memory(),
        "instruction_set": instruction_set().encode(),
    }
    ranks = comm.allgather(mine)
    return {name: np.array([rank[name] for rank in ranks]) for name in mine}


def _resolved(plan: Plan, clustering: Clustering) -> Config:
    """The config that repeats these labels.

    It asks for no report, so that a repeat under another output.path touches none of this job's.
    """
    config, keys = plan.config, declared(plan.config.method)
    chosen = {
        key: keys[key].metadata["kind"].plain(value)
        for key, value in clustering.chosen.items()
        if key in keys
    }
    return replace(
        config,
        input=plan.source.resolved,
        output=replace(config.output, report=None),
        method=replace(config.method, **chosen),
    )


def _add_findings(outline: Outline, outcome: Outcome, summary: Summary) -> None:
    values = outcome.clustering.facts | summary.method
    attributes = {
        key: [math.inf if it is None else it for it in value] if isinstance(value, list) else value
        for key, value in values.items()
        if value is not None
    }
    outline.annotate("method", attributes)
    outline.add("method", outcome.clustering.found)
    if outcome.tree is not None:
        outline.add("hierarchy", {it.name: getattr(outcome.tree, it.name) for it in fields(Tree)})


def _add_run(outline: Outline, plan: Plan, outcome: Outcome, summary: Summary) -> None:
    journal, given = outcome.cloud.journal, plan.config.method_values()
    threads = summary.figures["threads"].max()
    outline.annotate("run", {"ranks": plan.ranks, "threads": threads, "io": summary.io})
    texts = {
        "stages": list(journal.seconds),
        "automatic": [key for key, used in summary.method.items() if used != given.get(key)],
        "notes": journal.notes,
        "warnings": journal.warnings,
    }
    outline.add("run", {**texts, **summary.figures, **outcome.clustering.layout})
