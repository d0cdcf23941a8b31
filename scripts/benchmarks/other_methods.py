"""The methods other than DBSCAN: on two ranks, and on many simulated."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scenes.workloads import WORKLOADS
from simulated_ranks import Rank, simulate

from benchmarks.commands import call, write_job
from benchmarks.harness import Bench, Rows, figure
from benchmarks.ranks import ONE_THREAD, POINTS, beside_first, simulator
from mpi_cluster import pipeline
from mpi_cluster.base.arrays import Array
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.methods.af_dbscan.method import AfDbscan
from mpi_cluster.methods.auto.method import Auto
from mpi_cluster.methods.base import Method
from mpi_cluster.methods.curd.method import Curd
from mpi_cluster.methods.fcho.hierarchy import build_hierarchy
from mpi_cluster.methods.grid_density.method import DensityGrid
from mpi_cluster.methods.grid_gradient.method import GradientGrid
from mpi_cluster.methods.hdbscan.method import Hdbscan
from mpi_cluster.methods.peaks.method import PeakClimbing
from mpi_cluster.methods.snn.method import Snn
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import EUCLIDEAN
from mpi_cluster.storage.result import read_result

METHODS: list[Method] = [Curd(), GradientGrid(), DensityGrid(), AfDbscan()]
POINTS_PER_RANK = 10_000
MAIN_METHODS: list[Method] = [
    Hdbscan(min_samples=10, min_cluster_size=10),
    PeakClimbing(neighbours=16),
    Snn(),
    Auto(),
]
HEAPS = 4  # these simulations need up to so many times the memory of DBSCAN's
FILE_STAGES = ("survey", "read", "describe", "write", "hierarchy")


def two_ranks(bench: Bench) -> Rows:
    """The method's own stages in a job, with one thread a rank, and the launches taken in turn."""
    jobs = {method.name: [f"method={{name: {method.name}}}"] for method in METHODS}
    jobs["hierarchy"] = [*jobs["grid-density"], "hierarchy=true"]
    for name in ("blobs2", "blobs3"):
        case = bench.workload(name, bench.size(POINTS))
        config = write_job(bench.scratch, replace(case, points=case.points.astype(np.float32)))
        for job, keys in jobs.items():
            seconds, labels = {1: np.inf, 2: np.inf}, {}
            for ranks in [*seconds] * bench.repeats:
                call("run", config, "--quiet", ONE_THREAD, *keys, ranks=ranks)
                result = read_result(bench.scratch / "result.h5")
                stages = np.array(result.run.stages)
                own = stages == job if job == "hierarchy" else ~np.isin(stages, FILE_STAGES)
                seconds[ranks] = min(seconds[ranks], result.run.seconds[:, own].sum(axis=1).max())
                labels[ranks] = result.labels
            yield {
                "set": name,
                "method": job,
                "1 rank (s)": figure(seconds[1]),
                "2 ranks (s)": figure(seconds[2]),
                "speedup": figure(seconds[1] / seconds[2]),
                "labels": bench.verdict(
                    None if (labels[1] == labels[2]).all() else "differ", "equal"
                ),
            }


def _busiest_use(work: Callable[[Cloud], object], points: Array, size: int) -> dict[str, float]:
    def simulated(shares: list[Array]) -> list[Rank]:
        def rank(comm: Comm, log: RunLog) -> None:
            work(replace(Cloud.of(shares[comm.rank], comm), log=log))

        return simulate(len(shares), rank)

    shares = np.array_split(points, size)
    simulated(shares[:2])  # so that no rank pays for loading modules
    ranks = simulated(shares)
    return {
        "CPU (ms)": max(1e3 * rank.total("cpu") for rank in ranks),
        "memory (MB)": max(rank.peak_memory for rank in ranks) / 1e6,
        "moved (MB)": max(rank.total("sent") + rank.total("received") for rank in ranks) / 1e6,
        "calls": max(rank.total("calls") for rank in ranks),
    }


def _hierarchy(labels: Array, count: int, cloud: Cloud) -> object:
    return build_hierarchy(cloud, labels[cloud.first_row :][: len(cloud.points)], count, EUCLIDEAN)


def _works(methods: list[Method], points: Array) -> dict[str, Callable[[Cloud], object]]:
    works: dict[str, Callable[[Cloud], object]] = {
        each.name: partial(pipeline.cluster, method=each) for each in methods
    }
    if DensityGrid.name in works:
        found = pipeline.cluster(Cloud.of(points), DensityGrid())
        works["hierarchy"] = partial(_hierarchy, found.labels, found.count)
    return works


def weak(methods: list[Method], sizes: tuple[int, int], per_rank: int, bench: Bench) -> Rows:
    """Simulated, on shuffled blobs2 with as many points a rank. Counts are the busiest rank's."""
    per_rank, firsts = bench.size(per_rank), dict[str, dict[str, float]]()
    with simulator(HEAPS * sizes[-1] * per_rank) as pool:
        for size in sizes:
            points = WORKLOADS["blobs2"](size * per_rank, bench.seed)[0].astype(np.float32)
            for name, work in _works(methods, points).items():
                found = pool.submit(_busiest_use, work, points, size).result()
                first = firsts.setdefault(name, found)
                yield {"method": name, "ranks": f"{size:,}"} | {
                    title: beside_first(found[title], first[title]) for title in found
                }


SUITES = {
    "methods-two-ranks": two_ranks,
    "methods-weak": partial(weak, MAIN_METHODS, (64, 1024), POINTS_PER_RANK // 2),
    "papers-weak": partial(weak, METHODS, (16, 256), POINTS_PER_RANK),
}
