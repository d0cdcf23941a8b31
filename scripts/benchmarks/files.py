"""From a file to a labelled file, beside the format's own library. The files are in the page cache.

The library's side is its read, the estimator's fit and its write, timed within a process that has
loaded them all already. The command's side is the whole process.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import laspy
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.harness import Bench, Case, Rows, alternated, figure
from mpi_cluster.base.arrays import Array

ROWS = 10_000_000
STATISTICS = "output.statistics={a: [sum, mean, std, min, max], b: [mean, std], c: [sum, max]}"
PEAK = """import sys
from mpi_cluster.__main__ import main
from mpi_cluster.base.machine import peak_memory
status = main()
print(peak_memory())
sys.exit(status)"""
ARROW = {
    "csv": (pyarrow.csv.read_csv, pyarrow.csv.write_csv),
    "parquet": (pq.read_table, pq.write_table),
}


def labelled(bench: Bench) -> Rows:
    """blobs3 at the resolution of a scan."""
    case = _case(bench)
    for kind in ("laz", "parquet", "csv"):
        source, ours, theirs = (bench.scratch / f"{name}.{kind}" for name in ("in", "ours", "own"))
        _save(source, case.points)
        job = Job(source, "-o", ours, *_fit(case))
        seconds, own = alternated(bench, job, partial(_by_library, case, source, theirs))
        same = np.array_equal(_labels_in(ours), _labels_in(theirs))
        yield {
            "format": kind,
            "rows": f"{len(case.points):,}",
            "command (s)": figure(seconds),
            "library and fit (s)": figure(own),
            "ratio": figure(seconds / own),
            "bytes a row": figure(job.peak / len(case.points)),
            "labels": bench.verdict(None if same else "not the estimator's", "same"),
        }
        for path in (source, ours, theirs):
            path.unlink()


def statistics(bench: Bench) -> Rows:
    """What three columns add to the quickest kind of job, from HDF5 to a result."""
    source, random = bench.scratch / "in.h5", np.random.default_rng(bench.seed)
    for name in ("blobs3", "uniform3"):
        case = bench.workload(name, bench.size(ROWS))
        with h5py.File(source, "w") as file:
            file["points"] = case.points
            for column in "abc":
                file[column] = random.random(len(case.points))
        arguments = source, "--dataset", "points", "-o", bench.scratch / "result.h5", *_fit(case)
        more, plain = alternated(bench, Job(*arguments, STATISTICS), Job(*arguments))
        yield {
            "set": name,
            "rows": f"{len(case.points):,}",
            "plain (s)": figure(plain),
            "with statistics (s)": figure(more),
            "added": f"{more / plain - 1:.0%}",
        }


def broad(bench: Bench) -> Rows:
    """From a CSV of 1,000 rows to labelled Parquet, whose time should follow the columns."""
    source, random = bench.scratch / "in.csv", np.random.default_rng(bench.seed)
    for width in (500, 5000):
        names = ",".join(f"c{place}" for place in range(width))
        np.savetxt(source, random.random((1000, width)), "%.4f", ",", header=names, comments="")
        fit = "--columns", "c0", "c1", "--eps", 0.1
        (seconds,) = alternated(bench, Job(source, "-o", bench.scratch / "out.parquet", *fit))
        yield {"columns": f"{width:,}", "command (s)": figure(seconds)}


class Job:
    def __init__(self, *arguments: Any) -> None:
        self._command = [
            sys.executable,
            "-c",
            PEAK,
            "run",
            *map(str, arguments),
            "--overwrite",
            "-q",
        ]
        self.peak = 0

    def __call__(self) -> None:
        self.peak = int(subprocess.check_output(self._command).split()[-1])


def _fit(case: Case) -> tuple[Any, ...]:
    return "--eps", case.eps, "--min-samples", case.min_samples


def _case(bench: Bench) -> Case:
    case = bench.workload("blobs3", bench.size(ROWS))
    points = np.round(case.points / case.eps * 1000) / 1000
    return Case(case.name, points, 1.0000001, case.min_samples)  # no pair is a rounding away


def _save(path: Path, points: Array) -> None:
    if path.suffix == ".laz":
        scan = laspy.create(point_format=3)
        scan.header.scales = [0.001] * 3
        scan.x, scan.y, scan.z = points.T
        scan.write(path)
    else:
        ARROW[path.suffix[1:]][1](pa.table(dict(zip("xyz", points.T, strict=True))), path)


def _by_library(case: Case, source: Path, target: Path) -> None:
    def fit(columns: list[Any]) -> Array:
        model = Case(case.name, np.column_stack(columns), case.eps, case.min_samples).fit()
        return np.asarray(model.labels_, np.int32)

    if source.suffix == ".laz":
        scan = laspy.read(source)
        labels = fit([scan.x, scan.y, scan.z])
        scan.add_extra_dim(laspy.ExtraBytesParams("cluster", "int32"))
        scan.cluster = labels
        scan.write(target)
    else:
        read, write = ARROW[source.suffix[1:]]
        table = read(source)
        write(table.append_column("cluster", [fit([c.to_numpy() for c in table.columns])]), target)


def _labels_in(path: Path) -> Array:
    read = laspy.read if path.suffix == ".laz" else ARROW[path.suffix[1:]][0]
    return np.asarray(read(path)["cluster"])


SUITES = {"labelled": labelled, "statistics": statistics, "broad": broad}
