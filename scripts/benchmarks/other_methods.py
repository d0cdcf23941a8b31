"""CURD, the grid methods, AF-DBSCAN and FCHO: on two ranks, and on many simulated."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scenes.workloads import WORKLOADS
from simulated_ranks import Rank, simulate

from benchmarks.commands import call, write_job
from benchmarks.harness import Bench, Rows, figure
from benchmarks.ranks import ONE_THREAD, POINTS
from mpi_cluster import pipeline
from mpi_cluster.base.arrays import Array
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.methods.af_dbscan.method import AfDbscan
from mpi_cluster.methods.base import Method
from mpi_cluster.methods.curd.method import Curd
from mpi_cluster.methods.fcho.hierarchy import build_hierarchy
from mpi_cluster.methods.grid_density.method import DensityGrid
from mpi_cluster.methods.grid_gradient.method import GradientGrid
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import EUCLIDEAN
from mpi_cluster.storage.result import read_result

METHODS: list[Method] = [Curd(), GradientGrid(), DensityGrid(), AfDbscan()]
POINTS_PER_RANK = 10_000
FEW, MANY = 16, 256  # CURD's many small routes make a thousand simulated ranks take too long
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


def simulated(work: Callable[[Cloud], object], points: Array, size: int) -> list[Rank]:
    shares = np.array_split(points, size)

    def rank(comm: Comm, log: RunLog) -> None:
        work(replace(Cloud.of(shares[comm.rank], comm), log=log))

    return simulate(size, rank)


def works_on(points: Array) -> dict[str, Callable[[Cloud], object]]:
    found = pipeline.cluster(Cloud.of(points), DensityGrid())

    def hierarchy(cloud: Cloud) -> object:
        labels = found.labels[cloud.first_row :][: len(cloud.points)]
        return build_hierarchy(cloud, labels, found.count, EUCLIDEAN)

    methods = {each.name: partial(pipeline.cluster, method=each) for each in METHODS}
    return {**methods, "hierarchy": hierarchy}


def weak(bench: Bench) -> Rows:
    """Simulated, on shuffled blobs2 with as many points a rank. Counts are the busiest rank's."""
    firsts: dict[str, Array] = {}
    for size in (FEW, MANY):
        points = WORKLOADS["blobs2"](size * bench.size(POINTS_PER_RANK), bench.seed)[0]
        points = points.astype(np.float32)
        for name, work in works_on(points).items():
            ranks = simulated(work, points, size)
            cpu = max(1e3 * rank.total("cpu") for rank in ranks)
            moved = max(rank.total("sent") + rank.total("received") for rank in ranks) / 1e6
            growth = [cpu, moved] / firsts.setdefault(name, np.array([cpu, moved]))
            yield {
                "method": name,
                "ranks": f"{size:,}",
                "CPU (ms)": figure(cpu),
                "moved (MB)": figure(moved),
                "growth": ", ".join(map(figure, growth)),
            }


SUITES = {"methods-two-ranks": two_ranks, "methods-weak": weak}
