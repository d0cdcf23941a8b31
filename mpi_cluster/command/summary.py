"""The closing summary."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.base.wording import (
    aligned,
    counted,
    describe_left_out,
    describe_method,
    in_bytes,
    short_path,
)
from mpi_cluster.command.budget import Budget
from mpi_cluster.command.settings import OutputSettings
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.order import to_rank_0

SIZES_SHOWN = 10


def named_files(output: OutputSettings) -> list[tuple[str, str]]:
    return [
        ("result" if key == "path" else key, short_path(path)) for key, path in output.files.items()
    ]


@dataclass(frozen=True)
class Sizes:
    count: int
    total: int
    largest: list[int]  # descending
    smallest: int

    @classmethod
    def of(cls, comm: Comm, sizes: Array) -> "Sizes":
        """From each rank's slice of the clusters' sizes. Collective."""
        ascending = np.sort(sizes)
        extremes = np.concatenate([ascending[:-SIZES_SHOWN][:1], ascending[-SIZES_SHOWN:]])
        known = np.sort(to_rank_0(comm, len(extremes)).forward(extremes))[::-1]
        largest, smallest = comm.broadcast((known[:SIZES_SHOWN].tolist(), int(known[-1:].sum())))
        count, total = comm.sum(np.array([len(sizes), sizes.sum()], np.int64)).tolist()
        return cls(count, total, largest, smallest)

    def text(self) -> str:
        shown = "  ".join(f"{size:,}" for size in self.largest)
        return shown + (f"  ... down to {self.smallest:,}" if self.count > SIZES_SHOWN else "")


@dataclass(frozen=True)
class Summary:
    points: int  # that were clustered
    left_out: dict[str, int]  # the other rows, by cause
    dims: int
    sizes: Sizes
    method: dict[str, Any]
    groups: int | None
    sweep: dict[str, Array]
    io: str
    figures: dict[str, Array]  # as in the result's /run: a row per rank
    output: OutputSettings
    result: Path | None  # to draw the pages from
    page_modes: dict[str, int] = field(default_factory=dict)
    budget: Budget | None = None

    @property
    def noise(self) -> int:
        return self.points - self.sizes.total

    def text(self, log: RunLog) -> str:
        share = f" ({self.noise / self.points:.1%})" if self.points else ""
        headline = (
            f"{counted(self.sizes.count, 'cluster')} and {counted(self.noise, 'noise point')}"
            f"{share} in {counted(self.points, 'point')} of {counted(self.dims, 'column')}"
        )
        rows = [
            *([("sizes", self.sizes.text())] if self.sizes.count else []),
            *([("left out", describe_left_out(self.left_out))] if self.left_out else []),
            *([] if self.groups is None else [("groups", f"{self.groups:,}")]),
            ("method", describe_method(self.method)),
            *self._sweep(),
            *(("note", note) for note in log.notes),
            ("ranks", self._ranks()),
            ("seconds", self._seconds(log)),
            *named_files(self.output),
        ]
        return f"{headline}\n{aligned(rows)}"

    def _sweep(self) -> list[tuple[str, str]]:
        if not self.sweep:
            return []

        def cell(name: str, value: float) -> str:
            if name in ("noise", "largest"):
                return f"{value:,} ({value / max(self.points, 1):.1%})"
            return f"{value:,}" if name == "clusters" else f"{value:.6g}"

        columns = [[n, *(cell(n, v) for v in values.tolist())] for n, values in self.sweep.items()]
        padded = [[text.rjust(max(map(len, column))) for text in column] for column in columns]
        lines = list(map("  ".join, zip(*padded, strict=True)))
        lines[1] += "  <- the labels and the table"
        return [("" if place else "sweep", line) for place, line in enumerate(lines)]

    def _ranks(self) -> str:
        threads, memory = self.figures["threads"], self.figures["peak_memory"]
        fewest = f"{threads.min()} to " if threads.min() < threads.max() else ""
        turns, holder = "", "rank"
        if self.budget and self.budget.turns > 1:
            processes = len(threads) // self.budget.turns
            turns = f"taking turns in {processes:,} process{'es' * (processes > 1)}, "
            holder = "process"
        return (
            f"{len(threads):,} with {fewest}{counted(threads.max(), 'thread')} each, "
            f"{turns}io {self.io}, peak memory {in_bytes(memory.max())} per {holder}"
        )

    def _seconds(self, log: RunLog) -> str:
        """Of the slowest rank in each stage. Rank 0 alone has the stages after the result."""
        slowest = dict(zip(log.seconds, self.figures["seconds"].max(axis=0), strict=False))
        stages = [f"{name} {seconds:.2f}" for name, seconds in (log.seconds | slowest).items()]
        return f"{sum(log.seconds.values()):.2f} in all: {', '.join(stages)}"
