"""Groups, time windows and sweeps in memory, each beside the plain run that it is held to."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scenes.workloads import WORKLOADS

from benchmarks.harness import USUAL_SIZE, Bench, Row, Rows, alternated, figure
from mpi_cluster import pipeline
from mpi_cluster.base.arrays import Array
from mpi_cluster.base.machine import usable_cores
from mpi_cluster.methods.base import Method
from mpi_cluster.methods.dbscan.method import Dbscan
from mpi_cluster.methods.hdbscan.method import Hdbscan
from mpi_cluster.points.cloud import Cloud

GROUP_SIZE = 20
START = np.datetime64("2026-01-01", "ns")


def groups(bench: Bench) -> Rows:
    """Points in many groups, beside as many in one. Each group is as dense as the one."""
    size, rng = bench.size(USUAL_SIZE), np.random.default_rng(bench.seed)
    for name in ("uniform2", "uniform3"):
        points, eps, k = WORKLOADS[name](size, bench.seed)
        many = rng.permutation(size) // GROUP_SIZE
        shrunk = points * (GROUP_SIZE / size) ** (1 / points.shape[1])
        giant = np.where(many % 2, many, 0)
        cases = {"many small": (shrunk, many)}
        cases["a giant among them"] = np.where(giant[:, None], shrunk, points * 0.8), giant
        for method in (Dbscan(eps=eps, min_samples=k), Hdbscan(min_samples=k, min_cluster_size=5)):
            for label, (grouped, numbers) in cases.items():
                sides = _run(method, grouped, groups=numbers), _run(method, points)
                yield {"set": name, "method": method.name, "groups": label} | _ratio(bench, *sides)


def time_windows(bench: Bench) -> Rows:
    """The plain run has an eps that gives as many neighbours."""
    size, rng = bench.size(USUAL_SIZE), np.random.default_rng(bench.seed)
    for name in ("uniform2", "uniform3", "blobs2", "blobs3"):
        points, eps, k = WORKLOADS[name](size, bench.seed)
        wider = Dbscan(eps=eps * 24 ** (1 / points.shape[1]), min_samples=k, time_eps="30 min")
        times = START + rng.integers(86_400, size=size).astype("m8[s]")
        sides = _run(wider, points, times=times), _run(Dbscan(eps=eps, min_samples=k), points)
        yield {"set": name, "times": "a day, in seconds"} | _ratio(bench, *sides)
    points, eps, k = WORKLOADS["uniform3"](size, bench.seed)  # a cylinder is 1.5 times its ball
    timed = _run(
        Dbscan(eps=eps, min_samples=k, time_eps=eps / 1.5),
        points[:, :2].copy(),
        times=points[:, 2].copy(),
    )
    sides = timed, _run(Dbscan(eps=eps, min_samples=k), points)
    yield {"set": "uniform3", "times": "its third column"} | _ratio(bench, *sides)
    points, eps, k = WORKLOADS["uniform2"](size // 2, bench.seed)
    plain = _run(Dbscan(eps=eps, min_samples=k), points)
    for label, step in (("seconds", 10**9), ("nanoseconds", 1)):
        times = START + (rng.integers(size * 300 * 10**9, size=len(points)) // step * step)
        method = Dbscan(eps=eps, min_samples=k, time_eps="30 min")
        visits = _run(method, rng.normal(0, eps / 10, points.shape), times=times)
        yield {"set": "one place", "times": f"years, in {label}"} | _ratio(bench, visits, plain)


def levels(bench: Bench) -> Rows:
    """Five values of min_cluster_size, and then `noise: assign`, beside one plain run."""
    for name in ("blobs2", "uniform3", "walks5"):
        points, eps, k = WORKLOADS[name](bench.size(USUAL_SIZE) // 2, bench.seed)
        one, dbscan = Hdbscan(min_samples=10, min_cluster_size=10), Dbscan(eps=eps, min_samples=k)
        for label, plain, keys in (
            ("five levels", one, {"min_cluster_size": [10, 30, 100, 300, 1000]}),
            ("noise: assign", one, {"noise": "assign"}),
            ("noise: assign", dbscan, {"noise": "assign"}),
        ):
            sides = _run(replace(plain, **keys), points), _run(plain, points)
            yield {"set": name, "method": plain.name, "with": label} | _ratio(bench, *sides)


def _run(method: Method, points: Array, **columns: Any) -> Callable[[], Any]:
    def cluster() -> Any:
        cloud = replace(Cloud.of(points, threads=usable_cores()), **columns)
        return pipeline.cluster(cloud, method)

    return cluster


def _ratio(bench: Bench, ours: Callable[[], Any], plain: Callable[[], Any]) -> Row:
    seconds, usual = alternated(bench, ours, plain)
    return {"time (s)": figure(seconds), "x plain": figure(seconds / usual)}


SUITES = {"groups": groups, "time": time_windows, "levels": levels}
