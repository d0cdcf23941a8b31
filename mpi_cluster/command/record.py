"""What goes into the result file. docs/result-format.md describes it."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from mpi_cluster.base.arrays import LEFT_OUT, Array, label_type, starts_of
from mpi_cluster.base.machine import peak_memory
from mpi_cluster.base.parameters import declared
from mpi_cluster.base.texts import MOST_PADDED
from mpi_cluster.base.version import VERSION
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.command.outcome import Outcome
from mpi_cluster.command.settings import ALWAYS_STORED, Config, OutputSettings
from mpi_cluster.command.summary import Sizes, Summary
from mpi_cluster.formats.registry import HDF5
from mpi_cluster.kernels.base.cpu import instruction_set
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.file_access import FileAccess
from mpi_cluster.parallel.order import to_rank_0
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.left_out import Kept
from mpi_cluster.storage.contents import (
    FIRST_FORMAT,
    FORMAT_VERSION,
    SECOND_FORMAT,
    TEXTS_GROUP,
    TIME_ZONE,
)
from mpi_cluster.storage.writer import FileSkeleton, write_at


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

    kept: Kept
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
            labels = Spread(self.kept.restored(each.labels, LEFT_OUT), self.rows, self.dtype)
            yield from labels.pieces(access, offset + place * self.rows * self.dtype.itemsize)


Datasets: TypeAlias = dict[str, Spread | SweptLabels]


def summarise(draft: Path | None, output: OutputSettings, outcome: Outcome) -> Summary:
    """Collective. It also tells rank 0 that every rank's writing is done."""
    cloud, share, chosen = outcome.cloud, outcome.share, outcome.clustering.chosen
    return Summary(
        points=cloud.total,
        left_out=share.left_out,
        dims=cloud.dims,
        figures=_figures_by_rank(cloud),
        sizes=Sizes.of(cloud.comm, outcome.table.size),
        method=outcome.method.section | chosen,
        groups=share.groups.count if share.groups else None,
        sweep=outcome.whole.get("sweep", {}),
        io=share.access.io,
        output=output,
        result=Path(output.path) if output.path else draft,
    )


def write_result(draft: Path, config: Config, fingerprint: str, outcome: Outcome) -> Summary:
    """Collective."""
    access = outcome.share.access
    with FileSkeleton() if access.comm.rank == 0 else nullcontext() as skeleton:
        with outcome.cloud.log.stage("write"):
            spread = _spread_datasets(outcome)
            _write_spread(draft, skeleton, access, spread)
        summary = summarise(draft, config.output, outcome)
        if skeleton is not None:
            version, left_out = _format_version(config, outcome, spread), summary.left_out
            skeleton.annotate("/", {"format_version": version, "version": VERSION})
            skeleton.annotate("/", {"config": _resolved(config, outcome).to_yaml()})
            skeleton.annotate(
                "labels", {"noise": summary.noise, "left_out": sum(left_out.values())}
            )
            skeleton.annotate("input", {"fingerprint": fingerprint})
            skeleton.add("input", {"column_names": outcome.share.source.column_names})
            if left_out:
                counts = np.array(list(left_out.values()))
                skeleton.add("input", {"left_out": counts, "left_out_causes": list(left_out)})
            for group, datasets in outcome.whole.items():
                skeleton.add(group, datasets)
            for name in filter(outcome.zones.get, outcome.zones):
                skeleton.annotate(f"clusters/{name}", {TIME_ZONE: outcome.zones[name]})
            _add_findings(skeleton, outcome, summary)
            _add_run(skeleton, outcome, summary)
            skeleton.save(draft)
    return summary


def _format_version(config: Config, outcome: Outcome, datasets: Datasets) -> int:
    """The first format, wherever its readers would take the file rightly."""
    if outcome.clustering.sweep and "eps" not in outcome.clustering.sweep[0].chosen:
        return FORMAT_VERSION  # a reader of format 2 needs /sweep/eps
    if any(name.startswith(f"{TEXTS_GROUP}/") for name in datasets):
        return FORMAT_VERSION  # and would take spans for numbers
    settings = config.input
    keys = {key for key, it in declared(settings).items() if getattr(settings, key) != it.default}
    plain = outcome.share.source.format == HDF5 and keys <= ALWAYS_STORED["input"]
    return FIRST_FORMAT if plain and not outcome.columns else SECOND_FORMAT


def _spread_datasets(outcome: Outcome) -> Datasets:
    share, clustering, comm = outcome.share, outcome.clustering, outcome.cloud.comm
    rows, restored = share.source.rows, share.kept.restored

    def numbers(values: Array, count: int) -> Spread:
        return Spread(restored(values, LEFT_OUT), rows, np.dtype(label_type(count)))

    datasets: Datasets = {"labels": numbers(clustering.labels, clustering.count)}
    for name, column in clustering.row_columns.items():
        datasets[name] = Spread(restored(column, 0), rows, column.dtype)
    if clustering.sweep:
        datasets["sweep/labels"] = SweptLabels(share.kept, clustering.sweep, rows)
    if share.groups and share.cloud.groups is not None:
        datasets["groups/of_row"] = numbers(share.cloud.groups, share.groups.count)
    for table, columns in (clustering.tables | outcome.sliced).items():
        for name, column in columns.items():
            datasets |= _stored(comm, f"{table}/{name}", column, comm.total(len(column)))
    for name, column in outcome.cluster_columns.items():
        datasets |= _stored(comm, f"clusters/{name}", column, clustering.count)
    return datasets


def _stored(comm: Comm, name: str, column: Array, rows: int) -> Datasets:
    """Text is padded to one width, unless a few long names would make that mostly padding."""
    if column.dtype != object:
        return {name: Spread(column, rows, column.dtype)}
    edges = starts_of(list(map(len, column)))
    starts, longest = comm.starts(int(edges[-1])), comm.most(int(np.diff(edges).max(initial=1)))
    if rows * (longest - MOST_PADDED) <= 2 * starts[-1]:  # at most twice the text is long padding
        return {name: Spread(column, rows, np.dtype(f"S{longest}"))}
    spans = starts[comm.rank] + np.column_stack([edges[:-1], edges[1:]])
    joined = np.frombuffer(b"".join(column), np.uint8)
    return {
        name: Spread(spans, rows, spans.dtype),
        f"{TEXTS_GROUP}/{name}": Spread(joined, int(starts[-1]), joined.dtype),
    }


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
    ranks = to_rank_0(comm, 1).forward(row)
    ranks = ranks if comm.rank == 0 else row
    return {
        name: ranks[name].astype(float if "seconds" in name else row[name].dtype) for name in mine
    }


def _resolved(config: Config, outcome: Outcome) -> Config:
    """The config that repeats these labels.

    It asks for no other file, so that a repeat under another output.path replaces none.
    """
    found, scale = outcome.share.source.resolved, outcome.scale
    unasked = ("labelled", "columns", "table", "outlines") if config.output.path else ()
    others: dict[str, Any] = dict.fromkeys(unasked)
    return replace(
        config,
        input=replace(found, scale=found.scale if scale is None else scale.tolist()),
        output=replace(config.output, report=None, explorer=None, **others),
        method=outcome.method.repeating(outcome.clustering.chosen),
        parallel=replace(config.parallel, memory="auto", scratch=None),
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


def _add_run(skeleton: FileSkeleton, outcome: Outcome, summary: Summary) -> None:
    log, given, ranks = outcome.cloud.log, outcome.method.section, outcome.cloud.comm.size
    threads = summary.figures["threads"].max()
    skeleton.annotate("run", {"ranks": ranks, "threads": threads, "io": summary.io})
    texts = {
        "stages": list(log.seconds),
        "automatic": [key for key, used in summary.method.items() if used != given.get(key)],
        "notes": log.notes,
        "warnings": log.warnings,
    }
    skeleton.add("run", {**texts, **summary.figures, **outcome.clustering.layout})
