"""DBSCAN in memory, with one thing varied at a time."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
from numpy.random import Generator
from scenes.workloads import uniform

from benchmarks.harness import Bench, Case, Row, Rows, alternated, beside, figure
from mpi_cluster.base.arrays import Array
from mpi_cluster.kernels.base.cpu import instruction_sets


def against(bench: Bench, case: Case, *peers: str) -> Row:
    seconds, verdict = bench.ours(case)
    row = {"case": case.name, "points": f"{len(case.points):,}", "ours (s)": figure(seconds)}
    for name in peers:
        row |= beside(seconds, bench.peer(name, case), name)
    return row | {"labels": verdict}


def sizes(bench: Bench) -> Rows:
    for name in ("uniform3", "blobs2"):
        for size in (1000, 10_000, 100_000, bench.size(1_000_000), bench.size(10_000_000)):
            yield against(bench, bench.workload(name, size), "dbscan")
    for name in ("uniform2", "walks7"):
        yield against(bench, bench.workload(name, 1000), "dbscan")


def columns(bench: Bench) -> Rows:
    """Uniform noise up to 10 columns; above that, embedding-like clumps with a falling spectrum."""
    for dims, size in ((1, 200_000), (4, 200_000), (7, 100_000), (10, 50_000)):
        case = Case(f"uniform, {dims}", *uniform(bench.size(size), bench.seed, dims, 8, 8))
        yield against(bench, case, "dbscan", "sklearn")
    rng = np.random.default_rng(bench.seed)
    for dims, size in ((16, 50_000), (50, 50_000), (256, 40_000), (768, 20_000)):
        size, spectrum = bench.size(size), np.arange(1, dims + 1) ** -0.3
        topics = rng.normal(size=(size // 40, dims))
        spread = rng.uniform(0.2, 1, (size, 1)) * rng.normal(size=(size, dims))
        turn = np.linalg.qr(rng.normal(size=(dims, dims)))[0]
        points = (topics[rng.integers(len(topics), size=size)] + spread) * spectrum @ turn
        eps = 0.7 * float(np.linalg.norm(spectrum))
        case = Case(f"clumps, {dims}", points.astype(np.float32), eps, 5)
        yield against(bench, case, "dbscan", "sklearn")


def parameters(bench: Bench) -> Rows:
    for name in ("uniform3", "blobs2"):
        usual = bench.workload(name, bench.size(1_000_000))
        changes = {
            "": usual,
            "float32": replace(usual, points=usual.points.astype(np.float32)),
            "sorted": replace(usual, points=usual.points[usual.points[:, 0].argsort()]),
            "eps / 10": replace(usual, eps=usual.eps / 10),
            "eps * 3": replace(usual, eps=usual.eps * 3),
            "eps * 10": replace(usual, eps=usual.eps * 10),
            "min_samples 2": replace(usual, min_samples=2),
            "eps * 3, min_samples 100": replace(usual, eps=usual.eps * 3, min_samples=100),
            "eps * 6, min_samples 1000": replace(usual, eps=usual.eps * 6, min_samples=1000),
        }
        for change, case in changes.items():
            yield against(bench, replace(case, name=f"{name} {change}".strip()), "dbscan")


def _sheets(rng: Generator, n: int, tilt: float) -> Array:
    sheets = np.column_stack([rng.random((n, 2)) * 5, rng.integers(2, size=n) * 1.001])
    cos, sin = np.cos(tilt), np.sin(tilt)
    turn = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    return np.asarray(sheets @ turn @ turn[::-1, ::-1])


def _outliers(rng: Generator, n: int) -> Array:
    points: Array = rng.random((n, 3)) * n ** (1 / 3)
    points[:6] = rng.choice([-1, 1], (6, 3)) * 1000.0 ** np.arange(2, 8)[:, None]
    return points


SHAPES: dict[str, Callable[[Generator, int], Array]] = {
    "duplicates": lambda rng, n: (rng.random((5, 3)) * 3)[rng.integers(5, size=n)],
    "one enormous cluster": lambda rng, n: rng.random((n, 3)) * 10,
    "two sheets 1.001 eps apart": lambda rng, n: _sheets(rng, n, 0),
    "the same, tilted": lambda rng, n: _sheets(rng, n, 0.6),
    "a line": lambda rng, n: rng.permutation(n)[:, None] * np.array([0.1, 0.1, 0.1]),
    "exponentially spaced": lambda rng, n: 2.0 ** rng.uniform(-500, 500, (n, 1)) * np.ones(3),
    "far outliers": _outliers,
}


def hard_shapes(bench: Bench) -> Rows:
    small, large = bench.size(1_000_000), bench.size(4_000_000)
    for name, shape in SHAPES.items():
        rng = np.random.default_rng(bench.seed)
        first, _ = bench.ours(Case(name, shape(rng, small), 1.0, 10))
        second, verdict = bench.ours(Case(name, shape(rng, large), 1.0, 10))
        yield {
            "shape": name,
            f"{small:,} (s)": figure(first),
            f"{large:,} (s)": figure(second),
            "growth": figure(second / first),
            "labels": verdict,
        }


def machine(bench: Bench) -> Rows:
    """Each instruction set, one thread against all, and a plain copy of the input for scale."""
    cases = [bench.workload(name) for name in ("uniform3", "uniform5", "blobs2", "walks3")]
    cases += [case for case in bench.real_sets() if case.points.shape[1] >= 10]
    for case in cases:
        row = {"set": case.name, "points": f"{len(case.points):,}"}
        for name in instruction_sets():
            with patch.dict(os.environ, MPI_CLUSTER_ISA=name):
                seconds = bench.time(case.fit)[0]
            row[f"{name} (s)"] = figure(seconds)
        alone, verdict = bench.ours(case, n_jobs=1)
        row |= {"1 thread (s)": figure(alone), "speedup": figure(alone / seconds)}
        yield row | {"copy (s)": figure(bench.time(case.points.copy)[0]), "labels": verdict}


def threads(bench: Bench) -> Rows:
    """One thread and two, in turn, on float32 points in memory."""
    for name in ("blobs3", "uniform3"):
        for size in map(bench.size, (100_000, 30_000_000)):
            case = bench.workload(name, size)
            case = replace(case, points=case.points.astype(np.float32))
            one, two = alternated(bench, *(partial(case.fit, n_jobs=each) for each in (1, 2)))
            times = {"1 thread (s)": figure(one), "2 threads (s)": figure(two)}
            yield {"set": name, "points": f"{size:,}", **times, "speedup": figure(one / two)}


SUITES = {
    "threads": threads,
    "sizes": sizes,
    "columns": columns,
    "parameters": parameters,
    "shapes": hard_shapes,
    "machine": machine,
}
