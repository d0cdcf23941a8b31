"""`mpi-cluster predict` beside a fit of as many points, both from .npy to labelled .npy."""

from functools import partial

import numpy as np

from benchmarks.commands import call
from benchmarks.harness import Bench, Rows, alternated, figure
from mpi_cluster.base.arrays import Array


def _clumps(rows: int, dims: int, seed: int) -> Array:
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(100, dims))[rng.integers(100, size=rows)]
    return (centres + rng.normal(0, 0.6, (rows, dims))).astype(np.float32)


def predict(bench: Bench) -> Rows:
    case = bench.workload("blobs3", 2 * bench.size(2_000_000))
    few = np.random.default_rng(bench.seed).permutation(case.points)
    many = _clumps(2 * bench.size(50_000), 128, bench.seed)
    tree = "method.min_cluster_size=50 method.min_samples=10"
    jobs = [
        ("dbscan", few, f"--eps {case.eps} --min-samples {case.min_samples // 2 + 1}"),
        ("fof", few, f"--eps {case.eps / 2}"),
        ("hdbscan", few, tree),
        ("peaks", few, ""),
        ("dbscan", many, "--eps 9 --min-samples 10"),
        ("hdbscan", many, tree),
        ("snn", many, ""),
    ]
    old, new, result, out = (bench.scratch / it for it in ("a.npy", "b.npy", "a.h5", "out.npy"))
    for method, points, options in jobs:
        np.save(old, points[::2])
        np.save(new, points[1::2])
        fitting = ["--method", method, *options.split(), "--overwrite"]
        call("run", old, "-o", result, *fitting)
        fit, labelled = alternated(
            bench,
            partial(call, "run", new, "-o", out, *fitting),
            partial(call, "predict", result, new, "-o", out, "--overwrite"),
        )
        yield {
            "method": method,
            "points": f"{len(points) // 2:,} x {points.shape[1]}",
            "run (s)": figure(fit),
            "predict (s)": figure(labelled),
            "predict / run": figure(labelled / fit),
        }


SUITES = {"predict": predict}
