"""What ranks cost: two against two unrelated jobs, 64 by CPU time, and a thousand simulated."""

import ctypes
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from time import perf_counter
from unittest.mock import patch

import numpy as np
from scenes.workloads import WORKLOADS, uniform
from simulated_ranks import Rank, busiest, simulate

from benchmarks.commands import KERNEL_STAGES, MANY_RANKS, call, write_job
from benchmarks.harness import Bench, Case, Rows, figure
from mpi_cluster.base.arrays import Array, even_starts
from mpi_cluster.base.machine import Seat
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.command.arguments import parse_arguments
from mpi_cluster.command.job import run_job
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.methods.dbscan.costs import costs_of
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import EUCLIDEAN
from mpi_cluster.storage.result import read_result

POINTS = 30_000_000
POINTS_PER_RANK = 30_000  # of the simulated ones, which share this machine's memory
FEW, MANY = 64, 1024
RANKS_PER_NODE = 64
HEAP_BYTES = 100  # for each point: more than a job or a simulation needs
RANK_AS_POINTS = 600_000  # what a process needs besides
GROWING = ("CPU (ms)", "mean CPU (ms)", "moved (MB)", "memory (MB)", "mean memory (MB)")
ONE_THREAD = "parallel.threads=1"


def _job(bench: Bench, folder: str, case: Case) -> Path:
    (bench.scratch / folder).mkdir(exist_ok=True)
    return write_job(bench.scratch / folder, replace(case, points=case.points.astype(np.float32)))


def _run(config: Path, ranks: int = 1) -> None:
    call("run", config, "--quiet", ONE_THREAD, ranks=ranks)


def _run_at_once(configs: list[Path]) -> None:
    with ThreadPoolExecutor(len(configs)) as pool:
        list(pool.map(_run, configs))


def _wake_memory(points: int) -> None:
    """A virtual machine gives idle memory back to its host, and the larger job would pay for it."""
    np.ones(HEAP_BYTES * points, np.uint8)


def _seconds(job: Callable[[], None], points: int) -> float:
    _wake_memory(points)
    start = perf_counter()
    job()
    return perf_counter() - start


def _labels(config: Path) -> Array:
    return np.asarray(read_result(config.with_name("result.h5")).labels)


def _same(bench: Bench, config: Path, labels: Array) -> str:
    return bench.verdict(None if np.array_equal(_labels(config), labels) else "differ", "equal")


def two_ranks(bench: Bench) -> Rows:
    """File to file, against two one-rank jobs of half the size at once: what two cores can do."""
    size = bench.size(POINTS)
    for name in ("blobs3", "uniform3"):
        whole = _job(bench, "whole", bench.workload(name, size))
        halves = [
            _job(bench, f"half{seed}", Case(name, *WORKLOADS[name](size // 2, bench.seed + seed)))
            for seed in (1, 2)
        ]
        _run(whole)
        labels, together, apart = _labels(whole), [], []
        for _ in range(bench.repeats):
            together.append(_seconds(partial(_run, whole, 2), size))
            apart.append(_seconds(partial(_run_at_once, halves), size))
        yield {
            "set": name,
            "points": f"{size:,}",
            "two ranks (s)": figure(min(together)),
            "two half jobs (s)": figure(min(apart)),
            "ratio": figure(min(together) / min(apart)),
            "median of the pairs": figure(median(np.divide(together, apart))),
            "labels": _same(bench, whole, labels),
        }


def many_ranks(bench: Bench) -> Rows:
    """Real ranks, on however few cores: the busiest one's CPU time by stage, waits included."""
    config = _job(bench, "whole", bench.workload("blobs3", bench.size(POINTS)))
    runs: dict[int, list[dict[str, float]]] = {1: [], MANY_RANKS: []}
    labels = None
    for ranks in [*runs] * min(bench.repeats, 3):
        _wake_memory(bench.size(POINTS) + ranks * RANK_AS_POINTS)
        _run(config, ranks)
        run = read_result(config.with_name("result.h5")).run
        runs[ranks].append(dict(zip(run.stages, run.cpu_seconds.max(axis=0), strict=True)))
        labels = _labels(config) if labels is None else labels
    one, many = (min(each, key=lambda stages: sum(stages.values())) for each in runs.values())
    for stages in (one, many):
        stages["all"] = sum(stages.values())
    assert labels is not None
    for stage, seconds in many.items():
        yield {
            "stage": stage,
            "1 rank (ms)": figure(1e3 * one.get(stage, 0)),
            f"busiest of {MANY_RANKS} (ms)": figure(1e3 * seconds),
            "ratio": figure(one.get(stage, 0) / seconds),
            "labels": _same(bench, config, labels) if stage == "all" else "",
        }


def _shapes(bench: Bench) -> Iterator[tuple[str, Callable[[int], Case]]]:
    def in_order(size: int) -> Case:
        case = bench.workload("blobs3", size)
        return replace(case, points=case.points[np.argsort(case.points[:, 0])])

    def field(neighbours: float, min_samples: int, size: int) -> Case:
        return Case("uniform", *uniform(size, bench.seed, 3, neighbours, min_samples))

    yield "blobs, shuffled", partial(bench.workload, "blobs3")
    yield "blobs, sorted", in_order
    yield "one giant cluster", partial(field, 12, 4)
    yield "millions of small ones", partial(field, 1, 2)


def _simulated(config: Path, size: int) -> list[Rank]:
    """The whole job, on nodes that each have this machine's memory."""
    here, hosts = Seat.here(), iter(range(size))
    arguments = parse_arguments([str(config), ONE_THREAD, "parallel.io=all"], "run")

    def seat() -> Seat:
        return replace(here, host=str(next(hosts) // RANKS_PER_NODE))

    def job(comm: Comm, log: RunLog) -> None:
        with ExitStack() as stack:
            run_job(comm, log, arguments, stack)

    config.with_name("result.h5").unlink(missing_ok=True)  # or rank 0 would pay to free it
    with (
        patch.object(Seat, "here", seat),
        patch.object(os, "fsync"),
        patch("mpi_cluster.command.config.MAX_BYTES", 1 << 16),  # a buffer that is never touched
    ):
        return simulate(size, job)


def _load_modules(folder: Path) -> None:
    """Or else one simulated rank would pay for them, and the others not."""
    folder.mkdir(exist_ok=True)
    _simulated(write_job(folder, Case("giant", *uniform(1000, 0, 3, 12, 4))), 2)


def _measures(config: Path, size: int) -> dict[str, float]:
    """Each count is the busiest rank's unless it says."""
    _load_modules(config.parent / "small")
    ranks = _simulated(config, size)
    peaks = np.array([rank.peak_memory for rank in ranks]) / 1e6
    cpu = np.array([rank.total("cpu") for rank in ranks])
    kernels = np.array(
        [sum(rank.counts["cpu"][stage] for stage in KERNEL_STAGES) for rank in ranks]
    )
    return {
        "CPU (ms)": 1e3 * cpu.max(),
        "mean CPU (ms)": 1e3 * cpu.mean(),
        "CPU by stages (ms)": 1e3 * sum(busiest(ranks, "cpu").values()),
        "memory (MB)": peaks.max(),
        "mean memory (MB)": peaks.mean(),
        "calls": max(rank.total("calls") for rank in ranks),
        "messages": max(rank.total("messages") for rank in ranks),
        "moved (MB)": max(rank.total("sent") + rank.total("received") for rank in ranks) / 1e6,
        "kernels / mean": kernels.max() / kernels.mean(),
    }


def _balance(case: Case, size: int) -> dict[str, float]:
    """By the estimate that the cuts balance, here taken for every point and not for a sample."""
    starts = even_starts(len(case.points), size)

    def cost(comm: Comm, _: RunLog) -> float:
        cloud = Cloud.of(case.points[starts[comm.rank] : starts[comm.rank + 1]], comm)
        costs = partial(costs_of, cloud, case.eps, case.min_samples)
        return float(costs(Domain(cloud, EUCLIDEAN, case.eps, costs).points).sum())

    held = np.array([rank.value for rank in simulate(size, cost)])
    return {"cost / mean": held.max() / held.mean()}


def _keep_pages(points: int) -> None:
    """Have glibc keep freed memory, and fill some: no rank is to pay for the shared heap."""
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    for option, value in ((trim_threshold, -1), (mmap_max, 0), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(option, value)
    _wake_memory(points)


def simulator(points: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"), partial(_keep_pages, points))


def weak(bench: Bench) -> Rows:
    """Simulated, with as many points on each rank."""
    per_rank = bench.size(POINTS_PER_RANK)
    with simulator(MANY * per_rank) as timer:
        for shape, make in _shapes(bench):
            first: dict[str, float] = {}
            for size in (FEW, MANY):
                case = make(size * per_rank)
                case = replace(case, points=case.points.astype(np.float32))
                config = _job(bench, "whole", case)
                _run(config)
                labels = _labels(config)
                balance = timer.submit(_balance, case, size).result()
                found = timer.submit(_measures, config, size).result() | balance
                first = first or found
                yield {
                    "shape": shape,
                    "ranks": f"{size:,}",
                    "clusters": f"{labels.max() + 1:,}",
                    **{name: beside_first(found[name], first[name]) for name in GROWING},
                    **{name: figure(found[name]) for name in ("cost / mean", "kernels / mean")},
                    "labels": _same(bench, config, labels),
                }


def beside_first(value: float, first: float) -> str:
    return figure(value) + ("" if value == first else f" (x {value / first:.2f})")


def projection(bench: Bench) -> Rows:
    """Simulated, with as many points in all: the speedup that CPU time allows, and the traffic."""
    config = _job(bench, "whole", bench.workload("blobs3", bench.size(POINTS)))
    by_stages = "CPU by stages (ms)"
    with simulator(bench.size(POINTS)) as pool:
        alone, labels = pool.submit(_measures, config, 1).result(), _labels(config)
        for size in (4, 16, 64, 256, MANY):
            found = pool.submit(_measures, config, size).result()
            yield {
                "ranks": f"{size:,}",
                "speedup by CPU": figure(alone[by_stages] / found[by_stages]),
                **{
                    name: figure(found[name])
                    for name in (by_stages, "calls", "messages", "moved (MB)")
                },
                "labels": _same(bench, config, labels),
            }


SUITES = {
    "two-ranks": two_ranks,
    "many-ranks": many_ranks,
    "simulated-weak": weak,
    "simulated-strong": projection,
}
