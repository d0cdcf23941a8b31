"""The default method and automatic parameters, beside HDBSCAN with given ones."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import h5py

from benchmarks.files import Job
from benchmarks.harness import Bench, Case, Rows, alternated, figure
from benchmarks.hdbscan import MIN_SAMPLES, SIZE
from mpi_cluster import DBSCAN, HDBSCAN, AutoCluster
from mpi_cluster.base.arrays import Array
from mpi_cluster.estimators.base import Estimator

FEW_POINTS = 10_000
GIVEN = [f"method.{key}={MIN_SAMPLES}" for key in ("min_samples", "min_cluster_size")]


def in_memory(bench: Bench) -> Rows:
    for case in _cases(bench):
        models: dict[str, Estimator] = {
            "fit": HDBSCAN(MIN_SAMPLES, **case.keys),
            "auto": AutoCluster(**case.keys),
            "hdbscan": HDBSCAN("auto", **case.keys),
            "dbscan": DBSCAN("auto", min_samples="auto", **case.keys),
        }
        times = {name: bench.time(partial(it.fit, case.points))[0] for name, it in models.items()}
        row = {"set": case.name, "points": f"{len(case.points):,}"}
        row |= {f"{name} (s)": figure(seconds) for name, seconds in times.items()}
        yield row | {"auto, in fits": figure(times["auto"] / times["fit"])}


def whole_jobs(bench: Bench) -> Rows:
    """From HDF5 to a result. Bytes are of the peak beyond the points and a job of a few of them."""
    source, result = bench.scratch / "in.h5", bench.scratch / "result.h5"

    def jobs(points: Array, metric: str) -> tuple[Job, Job]:
        with h5py.File(source, "w") as file:
            file["points"] = points
        common = source, "-o", result, f"method.metric={metric}"
        return Job(*common, "--method", "hdbscan", *GIVEN), Job(*common)

    for case in _cases(bench):
        metric, count = case.keys.get("metric", "euclidean"), len(case.points)
        idle, _ = jobs(case.points[:MIN_SAMPLES], metric)
        idle()
        sides = jobs(case.points, metric)
        given, auto = alternated(bench, *sides)
        held = [(it.peak - idle.peak - case.points.nbytes) / count for it in sides]
        yield {
            "set": case.name,
            "points": f"{count:,}",
            "hdbscan (s)": figure(given),
            "auto (s)": figure(auto),
            "auto, in jobs": figure(auto / given),
            "hdbscan (bytes a point)": figure(held[0] if count > FEW_POINTS else None),
            "auto (bytes a point)": figure(held[1] if count > FEW_POINTS else None),
        }


def _cases(bench: Bench) -> Iterator[Case]:
    made = (bench.workload(name, bench.size(SIZE)) for name in ("blobs2", "uniform3", "walks5"))
    return chain([bench.workload("blobs2", FEW_POINTS)], made, bench.real_sets())


SUITES = {"automatic": in_memory, "automatic-jobs": whole_jobs}
