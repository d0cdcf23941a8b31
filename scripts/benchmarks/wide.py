"""Many columns: clumps, which cells part, and Gaussian noise, in which nothing can be pruned."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import mpi_cluster
from benchmarks.commands import call, write_job
from benchmarks.harness import Bench, Case, Rows, best_time, figure
from benchmarks.sweeps import against
from benchmarks.verify import fault_in
from mpi_cluster.command.config import load_config
from mpi_cluster.command.footprint import Footprint
from mpi_cluster.command.plan import Plan
from mpi_cluster.storage.result import read_result

CLUMP = 400


def clumps(bench: Bench, size: int, dims: int, noise: float = 0) -> Case:
    """At this eps, about one point in fifteen is in no cluster."""
    rng, size = np.random.default_rng(bench.seed), bench.size(size)
    centres = rng.standard_normal((size // CLUMP + 1, dims), np.float32)
    points = rng.standard_normal((size, dims), np.float32)
    for piece in np.array_split(points, size // 10_000 + 1):
        members = centres[rng.integers(len(centres), size=len(piece))] + piece / 2
        piece[:] = np.where(rng.random((len(piece), 1)) < noise, piece, members)
    name = f"clumps, {dims}" + f", {noise:.0%} noise" * bool(noise)
    return Case(name, points, math.sqrt(dims / 2) - 0.85, 5)


def no_clumps(bench: Bench, size: int, dims: int) -> Case:
    points = np.random.default_rng(bench.seed).standard_normal((bench.size(size), dims), np.float32)
    return Case(f"no clumps, {dims}", points, math.sqrt(2 * dims) - 3.8, 5)


def wide(bench: Bench) -> Rows:
    for dims, noise in ((128, 0), (256, 0), (256, 0.05), (768, 0)):
        row = against(bench, clumps(bench, 40_000, dims, noise), "sklearn")
        seconds, verdict = bench.ours(clumps(bench, 160_000, dims, noise))
        growth = seconds / float(row["ours (s)"])
        yield row | {"4 x points (s)": figure(seconds), "growth": figure(growth), "those": verdict}
    yield against(bench, no_clumps(bench, 40_000, 256), "sklearn")


def corners(bench: Bench) -> Rows:
    """Each beside the plain case."""
    plain = clumps(bench, 40_000, 256)
    size, rng = len(plain.points), np.random.default_rng(bench.seed)
    offsets = rng.normal(size=(10, 256))[rng.integers(10, size=size)] * 1e7
    cases = {
        "plain": plain,
        "cosine": replace(plain, eps=0.17, keys={"metric": "cosine"}),
        "manhattan": replace(plain, eps=133, keys={"metric": "manhattan"}),
        "periodic": replace(plain, points=plain.points % 24, keys={"periodic": 24}),
        "ten groups 1e7 apart": replace(plain, points=plain.points + offsets),
        "a tenth weigh -1": replace(plain, weights=np.where(rng.random(size) < 0.1, -1, 1)),
        "all in reach": replace(plain, eps=100),
        "the same, min_samples 20,000": replace(plain, eps=100, min_samples=size // 2),
        "min_samples 5,000": replace(plain, min_samples=size // 8),
        "the same, eps * 2.2": replace(plain, eps=plain.eps * 2.2, min_samples=size // 8),
    }
    usual = bench.time(plain.fit)[0]
    for name, case in cases.items():
        seconds, verdict = bench.ours(case)
        yield {
            "case": name,
            "time (s)": figure(seconds),
            "x plain": figure(seconds / usual),
            "labels": verdict,
        }


def methods(bench: Bench) -> Rows:
    """Seconds for each use of the cells. `predict` is of the fitted points."""
    real = [case for case in bench.real_sets() if case.points.shape[1] >= 12]
    for case in (clumps(bench, 40_000, 256), *real):
        points, model = case.points, case.fit()
        tree = mpi_cluster.HDBSCAN(15, min_samples=10, **case.keys)
        jobs: dict[str, Callable[[], Any]] = {
            "DBSCAN": case.fit,
            "predict": partial(model.predict, points),
            "automatic": partial(
                mpi_cluster.DBSCAN("auto", min_samples="auto", **case.keys).fit, points
            ),
            "HDBSCAN": partial(tree.fit, points),
            "its predict": partial(tree.predict, points),
        }
        row = {"set": case.name, "points": f"{len(points):,}"}
        yield row | {name: figure(bench.time(job)[0]) for name, job in jobs.items()}


def files(bench: Bench) -> Rows:
    """File to file. Memory is the largest rank's, beyond that of the same job on 100 points."""
    jobs = [
        (partial(no_clumps, bench, 100_000, 256), [(1, 1), (1, 2), (2, 1), (8, 1)]),
        (partial(clumps, bench, 1_000_000, 256), [(1, 2), (2, 1)]),
    ]
    for make, launches in jobs:
        case, first = make(), None
        config = write_job(bench.scratch, replace(case, points=case.points[:100]))
        idle = [_launch(config, *launch)[1] for launch in launches]
        config, model = write_job(bench.scratch, case), case.fit()
        fault, labels = fault_in(model, case.points), model.labels_
        row = {"set": case.name, "points": f"{len(labels):,}"}
        del case, model
        for (ranks, threads), least in zip(launches, idle, strict=True):
            seconds, peak = _launch(config, ranks, threads)
            first = first or (seconds, peak - least)
            plan = Plan.survey(load_config(str(config), []), str(config), ranks)
            same = np.array_equal(read_result(bench.scratch / "result.h5").labels, labels)
            yield row | {
                "ranks x threads": f"{ranks} x {threads}",
                "time (s)": figure(seconds),
                "speedup": figure(first[0] / seconds),
                "peak (MB)": figure(peak / 1e6),
                "--check (MB)": figure(Footprint(plan).likely_memory / 1e6),
                "share beyond idle": figure((peak - least) / first[1]),
                "labels": bench.verdict(fault if same else "not the estimator's", "sampled"),
            }


def _launch(config: Path, ranks: int, threads: int) -> tuple[float, int]:
    """The seconds, and the largest rank's bytes."""
    job = partial(call, "run", config, "--quiet", f"parallel.threads={threads}", ranks=ranks)
    seconds = best_time(job, 1)[0]
    return seconds, int(read_result(config.with_name("result.h5")).run.peak_memory.max())


SUITES = {"wide": wide, "wide-corners": corners, "wide-methods": methods, "wide-command": files}
