"""What goes into the result file. docs/result-format.md describes it."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mpi_cluster.base.arrays import LEFT_OUT, Array, Floats, label_type
from mpi_cluster.base.machine import peak_memory
from mpi_cluster.base.parameters import declared
from mpi_cluster.base.version import VERSION
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.table import ClusterTable
from mpi_cluster.command.plan import Plan
from mpi_cluster.command.reading import Share
from mpi_cluster.command.settings import ALWAYS_STORED, Config
from mpi_cluster.command.summary import Sizes, Summary
from mpi_cluster.formats.registry import HDF5
from mpi_cluster.kernels.base.cpu import instruction_set
from mpi_cluster.parallel.file_access import FileAccess
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.storage.result import FIRST_FORMAT, FORMAT_VERSION, TIME_ZONE, StoredHierarchy
from mpi_cluster.storage.writer import FileSkeleton, write_at

if TYPE_CHECKING:
    from mpi_cluster.methods.fcho.hierarchy import Hierarchy


@dataclass(frozen=True)
class Outcome:
    share: Share
    scale: Floats | None
    clustering: Clustering
    table: ClusterTable
    statistics: dict[str, Array]  # sliced as the table is
    tree: "Hierarchy | None"
    origins: dict[str, Array]  # the same, of each cluster's group and times
    groups: dict[str, Array]  # this rank's slice of their table
    sweep: dict[str, Array]  # a row for each value

    @property
    def cloud(self) -> Cloud:
        return self.share.cloud

    @cached_property
    def labels(self) -> Array:
        """Of every row that this rank read."""
        return self.share.restored(self.clustering.labels, LEFT_OUT)


@dataclass(frozen=True)
class Spread:
    """A dataset whose rows lie in order across the ranks."""

    mine: Array
    rows: int
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows, *self.mine.shape[1:]

    def pieces(self, access: FileAccess, offset: int) -> Iterator[tuple[int, Array]]:
        """Those that this rank is to write, with their offsets. Collective."""
        for row, piece in access.collect(self.mine, self.dtype):
            yield offset + row * piece[:1].nbytes, piece


@dataclass(frozen=True)
class SweptLabels:
    """A dataset with a row of labels for each value, which are restored one at a time."""

    share: Share
    sweep: list[Clustering]
    rows: int

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.sweep), self.rows

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(label_type(max(each.count for each in self.sweep)))

    def pieces(self, access: FileAccess, offset: int) -> Iterator[tuple[int, Array]]:
        for place, each in enumerate(self.sweep):
            labels = Spread(self.share.restored(each.labels, LEFT_OUT), self.rows, self.dtype)
            yield from labels.pieces(access, offset + place * self.rows * self.dtype.itemsize)


Datasets: TypeAlias = dict[str, Spread | SweptLabels]


def summarise(draft: Path | None, plan: Plan, access: FileAccess, outcome: Outcome) -> Summary:
    """Collective. It also tells rank 0 that every rank's writing is done."""
    cloud, output = outcome.cloud, plan.config.output
    return Summary(
        points=cloud.total,
        left_out=outcome.share.left_out,
        dims=cloud.dims,
        figures=_figures_by_rank(cloud),
        sizes=Sizes.of(cloud.comm, outcome.table.size),
        method=_resolved(plan, outcome).method_values() | outcome.clustering.chosen,
        groups=outcome.share.groups.count if outcome.share.groups else None,
        sweep=outcome.sweep,
        io=access.io,
        output=output,
        result=Path(output.path) if output.path else draft,
    )


def write_result(draft: Path, plan: Plan, access: FileAccess, outcome: Outcome) -> Summary:
    """Collective."""
    with FileSkeleton() if access.comm.rank == 0 else nullcontext() as skeleton:
        with outcome.cloud.log.stage("write"):
            _write_spread(draft, skeleton, access, _spread_datasets(outcome, plan.source.rows))
        summary = summarise(draft, plan, access, outcome)
        if skeleton is not None:
            version, left_out = _format_version(plan), summary.left_out
            skeleton.annotate("/", {"format_version": version, "version": VERSION})
            skeleton.annotate("/", {"config": _resolved(plan, outcome).to_yaml()})
            skeleton.annotate(
                "labels", {"noise": summary.noise, "left_out": sum(left_out.values())}
            )
            skeleton.annotate("input", {"fingerprint": plan.fingerprint})
            skeleton.add("input", {"column_names": plan.source.column_names})
            if left_out:
                counts = np.array(list(left_out.values()))
                skeleton.add("input", {"left_out": counts, "left_out_causes": list(left_out)})
            skeleton.add("sweep", outcome.sweep)
            for name, zone in plan.zones.items():
                skeleton.annotate(f"clusters/{name}", {TIME_ZONE: zone})
            _add_findings(skeleton, outcome, summary)
            _add_run(skeleton, plan, outcome, summary)
            skeleton.save(draft)
    return summary


def _format_version(plan: Plan) -> int:
    """The first format, wherever its readers would take the file rightly."""
    settings = plan.config.input
    keys = {key for key, it in declared(settings).items() if getattr(settings, key) != it.default}
    more_columns = plan.extras.described or plan.attached
    plain = plan.source.format == HDF5 and keys <= ALWAYS_STORED and not more_columns
    return FIRST_FORMAT if plain else FORMAT_VERSION


def _spread_datasets(outcome: Outcome, rows: int) -> Datasets:
    clustering, restored = outcome.clustering, outcome.share.restored
    datasets: Datasets = {
        "labels": Spread(outcome.labels, rows, np.dtype(label_type(clustering.count)))
    }
    if clustering.core is not None:
        datasets["core"] = Spread(restored(clustering.core, False), rows, np.dtype(bool))
    for name, column in clustering.by_row.items():
        datasets[name] = Spread(restored(column, 0), rows, column.dtype)
    if clustering.sweep:
        datasets["sweep/labels"] = SweptLabels(outcome.share, clustering.sweep, rows)
    if outcome.share.groups and outcome.cloud.groups is not None:
        dtype = np.dtype(label_type(outcome.share.groups.count))
        datasets["groups/of_row"] = Spread(restored(outcome.cloud.groups, LEFT_OUT), rows, dtype)
    for table, columns in (clustering.tables | {"groups": outcome.groups}).items():
        for name, column in columns.items():
            length = outcome.cloud.comm.total(len(column))
            datasets[f"{table}/{name}"] = Spread(column, length, column.dtype)
    for name in ("size", "centroid", "lower", "upper"):
        dtype = np.dtype(np.int64 if name == "size" else np.float64)
        datasets[f"clusters/{name}"] = Spread(getattr(outcome.table, name), clustering.count, dtype)
    for name, column in (outcome.origins | outcome.statistics).items():
        datasets[f"clusters/{name}"] = Spread(column, clustering.count, column.dtype)
    return datasets


def _write_spread(
    draft: Path, skeleton: FileSkeleton | None, access: FileAccess, datasets: Datasets
) -> None:
    offsets = []
    if skeleton is not None:
        offsets = [skeleton.reserve(name, it.shape, it.dtype) for name, it in datasets.items()]
        skeleton.extend(draft)
    pieces = (
        piece
        for offset, dataset in zip(access.comm.broadcast(offsets), datasets.values(), strict=True)
        for piece in dataset.pieces(access, offset)
    )
    if access.proxy == access.comm.rank:
        write_at(draft, pieces)
    else:
        for _ in pieces:  # none come, but asking sends this rank's rows to its proxy
            pass


def _figures_by_rank(cloud: Cloud) -> dict[str, Array]:
    """Rank 0 gets every rank's, and the others their own."""
    log, comm = cloud.log, cloud.comm
    stages = comm.broadcast(list(log.seconds))
    mine: dict[str, Any] = {
        "seconds": [log.seconds.get(stage, 0.0) for stage in stages],
        "cpu_seconds": [log.cpu_seconds.get(stage, 0.0) for stage in stages],
        "threads": cloud.threads,
        "points": log.counts.get("points", len(cloud.points)),
        "halo": log.counts.get("halo", 0),
        "bytes_sent": comm.bytes_sent,
        "peak_memory": peak_memory(),
        "instruction_set": instruction_set().encode(),
    }
    kinds = {"seconds": "f4", "cpu_seconds": "f4", "instruction_set": "S8"}
    layout = [(name, kinds.get(name, "i8"), np.shape(value)) for name, value in mine.items()]
    row = np.array([tuple(mine.values())], layout)
    ranks = Route(comm, np.zeros(1)).forward(row)
    ranks = ranks if comm.rank == 0 else row
    return {
        name: ranks[name].astype(float if "seconds" in name else row[name].dtype) for name in mine
    }


def _resolved(plan: Plan, outcome: Outcome) -> Config:
    """The config that repeats these labels.

    It asks for no other file, so that a repeat under another output.path replaces none.
    """
    config, keys, scale = plan.config, declared(plan.config.method), outcome.scale
    chosen = {
        key: keys[key].metadata["kind"].plain(value)
        for key, value in outcome.clustering.chosen.items()
        if key in keys
    }
    found = plan.source.resolved
    others: dict[str, Any] = {"labelled": None, "table": None} if config.output.path else {}
    return replace(
        config,
        input=replace(found, scale=found.scale if scale is None else scale.tolist()),
        output=replace(config.output, report=None, **others),
        method=replace(config.method, **chosen),
    )


def _add_findings(skeleton: FileSkeleton, outcome: Outcome, summary: Summary) -> None:
    values = outcome.clustering.facts | summary.method
    attributes = {
        key: [math.inf if it is None else it for it in value] if isinstance(value, list) else value
        for key, value in values.items()
        if value is not None
    }
    skeleton.annotate("method", attributes)
    skeleton.add("method", outcome.clustering.found)
    if outcome.tree is not None:
        skeleton.add(
            "hierarchy", {it.name: getattr(outcome.tree, it.name) for it in fields(StoredHierarchy)}
        )


def _add_run(skeleton: FileSkeleton, plan: Plan, outcome: Outcome, summary: Summary) -> None:
    log, given = outcome.cloud.log, plan.config.method_values()
    threads = summary.figures["threads"].max()
    skeleton.annotate("run", {"ranks": plan.ranks, "threads": threads, "io": summary.io})
    texts = {
        "stages": list(log.seconds),
        "automatic": [key for key, used in summary.method.items() if used != given.get(key)],
        "notes": log.notes,
        "warnings": log.warnings,
    }
    skeleton.add("run", {**texts, **summary.figures, **outcome.clustering.layout})
