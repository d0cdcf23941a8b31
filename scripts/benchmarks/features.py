"""The other distances and methods, each beside the plain DBSCAN that it is held to."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scenes.shapes import shapes

import mpi_cluster
from benchmarks.harness import Bench, Case, Rows, beside, figure
from benchmarks.verify import EARTH_RADIUS


def distances(bench: Bench) -> Rows:
    """eps is set for the same number of neighbours as in the Euclidean case."""
    for name in ("uniform2", "uniform3", "blobs3"):
        plain = bench.workload(name)
        for label, case in _variants(plain):
            usual = bench.time(plain.fit)[0]  # anew, since a shared machine's speed drifts
            seconds, verdict = bench.ours(case)
            row = {"set": name, "distance": label, "time (s)": figure(seconds)}
            yield row | {"x Euclidean": figure(seconds / usual), "labels": verdict}


def _variants(case: Case) -> Iterator[tuple[str, Case]]:
    count, dims = case.points.shape
    ball = math.pi ** (dims / 2) / math.gamma(dims / 2 + 1)
    for metric, volume in (("manhattan", 2**dims / math.factorial(dims)), ("chebyshev", 2**dims)):
        eps = case.eps * (ball / volume) ** (1 / dims)
        yield metric, replace(case, eps=eps, keys={"metric": metric})
    side = float(np.ptp(case.points))
    yield "periodic", replace(case, keys={"periodic": side})
    yield "weights", replace(case, weights=np.random.default_rng(0).integers(1, 8, (count,)) / 4)
    if dims == 2:  # the same plane, as a patch of 20 degrees on the sphere
        degrees, eps = case.points * 20 / side - 10, case.eps * math.radians(20) / side
        keys = {"metric": "geographic"}
        yield "geographic", replace(case, points=degrees, eps=eps * EARTH_RADIUS, keys=keys)
        vectors = np.column_stack([np.radians(degrees), np.ones(count)])
        yield "cosine", replace(case, points=vectors, eps=eps**2 / 2, keys={"metric": "cosine"})


def methods(bench: Bench) -> Rows:
    """On the `shapes` scene, with the peer at an eps that finds its six shapes."""
    for size in (1000, bench.size(1_000_000), bench.size(10_000_000)):
        points = shapes(bench.seed, size / 79_000)[0]
        case = Case("shapes", points, 0.7 * math.sqrt(79_000 / size), 15)
        rival, model = bench.peer("dbscan", case), case.fit()
        jobs: dict[str, Callable[[], Any]] = {
            "DBSCAN": case.fit,
            "DBSCAN, automatic": partial(
                mpi_cluster.DBSCAN("auto", min_samples="auto").fit, points
            ),
            "predict": partial(model.predict, points),
            "fcho": partial(mpi_cluster.fcho, points, model.labels_),
        }
        for name in ("AFDBSCAN", "CURD", "GridGradient", "GridDensity"):
            jobs[name] = partial(getattr(mpi_cluster, name)().fit, points)
        for name, job in jobs.items():
            seconds = bench.time(job)[0]
            row = {"method": name, "points": f"{len(points):,}", "time (s)": figure(seconds)}
            yield row | beside(seconds, rival, "dbscan")


SUITES = {"distances": distances, "methods": methods}
