"""Sweeps, groups and times from file to file. Each side is the command's whole process."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa

from benchmarks.files import ARROW, Job
from benchmarks.harness import Bench, Case, Rows, alternated, figure
from mpi_cluster import read_result
from mpi_cluster.base.arrays import Array

GROUP_SIZE = 20
SWEPT = np.linspace(0.55, 1.45, 10)  # times the workload's eps


def sweep_files(bench: Bench) -> Rows:
    """Ten values of eps in one job, beside ten jobs."""
    for name, suffix in (
        ("blobs3", "h5"),
        ("uniform3", "h5"),
        ("walks3", "h5"),
        ("blobs2", "parquet"),
    ):
        case = bench.workload(name)
        source, values = _save(bench, suffix, case.points), (SWEPT * case.eps).tolist()
        outputs = [bench.scratch / f"{place}.h5" for place in range(len(values) + 1)]
        jobs = [
            Job(source, "-o", output, "--min-samples", case.min_samples, "--eps", *eps)
            for output, eps in zip(outputs, [values, *zip(values)], strict=True)
        ]
        together, *apart = alternated(bench, *jobs)
        swept, alone = read_result(outputs[0]).sweep, map(read_result, outputs[1:])
        assert swept is not None
        same = all(map(np.array_equal, swept.labels, (each.labels for each in alone)))
        yield {
            "set": f"{name}.{suffix}",
            "rows": f"{len(case.points):,}",
            "one job (s)": figure(together),
            "ten jobs (s)": figure(sum(apart)),
            "share": f"{together / sum(apart):.0%}",
            "labels": bench.verdict(None if same else "not those of the ten", "same"),
        }


def group_files(bench: Bench) -> Rows:
    """Groups of 20 rows in any order, beside as many rows in one. Each is as dense as the one."""
    case, rng = bench.workload("uniform2"), np.random.default_rng(bench.seed)
    numbers = rng.permutation(len(case.points)) // GROUP_SIZE
    shrunk = case.points * (GROUP_SIZE / len(numbers)) ** 0.5
    kinds = {"whole numbers": numbers, "text": np.strings.add("user-", numbers.astype(str))}
    for kind, groups in kinds.items():
        yield from _beside_plain(bench, case, kind, shrunk, groups, case.eps, "--group", "more")


def time_files(bench: Bench) -> Rows:
    """A day's seconds and half an hour's window, beside no time and as many neighbours."""
    case, rng = bench.workload("uniform2"), np.random.default_rng(bench.seed)
    times = np.datetime64("2026-01-01", "s") + rng.integers(86_400, size=len(case.points))
    window = "--time", "more", "--time-eps", 1800
    yield from _beside_plain(bench, case, "dates", case.points, times, case.eps * 24**0.5, *window)


def _beside_plain(
    bench: Bench, case: Case, kind: str, points: Array, more: Array, eps: float, *options: Any
) -> Rows:
    """Both sides' files have the further column."""
    fit, labels = ("--min-samples", case.min_samples, "--eps"), []
    for suffix in ("h5", "parquet", "csv"):
        ours, plain = (bench.scratch / name for name in ("ours.h5", "plain.h5"))
        with_more = Job(_save(bench, suffix, points, more), "-o", ours, *options, *fit, eps)
        source = _save(bench, suffix, case.points, more, "plain-in")
        without = Job(source, "-o", plain, "--columns", "x", "y", *fit, case.eps)
        seconds, usual = alternated(bench, with_more, without)
        labels.append(read_result(ours).labels)
        fault = None if np.array_equal(labels[0], labels[-1]) else "the formats differ"
        yield {
            "column": kind,
            "format": suffix,
            "time (s)": figure(seconds),
            "x plain": figure(seconds / usual),
            "labels": bench.verdict(fault, "same"),
        }


def _save(
    bench: Bench, suffix: str, points: Array, more: Array | None = None, name: str = "in"
) -> Path:
    path = bench.scratch / f"{name}.{suffix}"
    columns = dict(zip("xyz", points.T, strict=False)) | ({} if more is None else {"more": more})
    if suffix != "h5":
        ARROW[suffix][1](pa.table(columns), path)
        return path
    with h5py.File(path, "w") as file:
        for key, column in columns.items():
            file[key] = column.astype({"U": "S", "M": "i8"}.get(column.dtype.kind, column.dtype))
    return path


SUITES = {"sweep-files": sweep_files, "group-files": group_files, "time-files": time_files}
