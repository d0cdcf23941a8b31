"""The commands, file to file, start-up included. The files are in the page cache."""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml

from benchmarks.harness import Bench, Case, Row, Rows, best_time, figure
from benchmarks.verify import fault_in
from mpi_cluster.command.config import load_config
from mpi_cluster.scaling.runners import LocalRunner
from mpi_cluster.scaling.tiling import tiled
from mpi_cluster.storage.contents import Result
from mpi_cluster.storage.result import read_result
from mpi_cluster.tables.source import Source

KERNEL_STAGES = ("index", "count", "link", "attach")
MANY_RANKS = 64


def write_job(folder: Path, case: Case) -> Path:
    with h5py.File(folder / "points.h5", "w") as file:
        file["points"] = case.points
    config = {
        "input": {"path": "points.h5"},
        "output": {"path": "result.h5", "overwrite": True},
        "method": {"name": "dbscan", "eps": case.eps, "min_samples": case.min_samples},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder / "config.yaml"


def call(module: str, *arguments: Any, ranks: int = 1) -> None:
    command = [sys.executable, "-m", f"mpi_cluster.{module}", *map(str, arguments)]
    if ranks > 1:
        if status := LocalRunner(None).start(command, ranks, subprocess.DEVNULL).wait():
            raise subprocess.CalledProcessError(status, command)
    else:
        subprocess.run(command, check=True, capture_output=True)


def time_job(bench: Bench, config: Path, *overrides: str, ranks: int = 1) -> float:
    return bench.time(lambda: call("run", config, "--quiet", *overrides, ranks=ranks))[0]


def command(bench: Bench) -> Rows:
    """uniform3 in float32, the sparse end: one cluster for every hundred points."""
    shapes = {
        1000: [(1, 2)],
        bench.size(3_000_000): [(1, 1)],
        bench.size(30_000_000): [(1, 1), (1, 2), (2, 1), (8, 1)],
        bench.size(100_000_000): [(1, 2), (2, 1)],
    }
    for size, launches in shapes.items():
        case = bench.workload("uniform3", size)
        points = case.points.astype(np.float32)
        case = Case(case.name, points, case.eps, case.min_samples)
        config, model = write_job(bench.scratch, case), case.fit()
        fault, labels = fault_in(model, points), model.labels_.astype(np.int32)
        del model
        for ranks, threads in launches:
            seconds = time_job(bench, config, f"parallel.threads={threads}", ranks=ranks)
            result = read_result(bench.scratch / "result.h5")
            same = np.array_equal(result.labels, labels)
            yield _launch_row(size, ranks, threads, seconds, result) | {
                "bytes a point": figure(result.run.peak_memory.max() / size)
                if size > 1000
                else "-",
                "labels": bench.verdict(fault if same else "not the estimator's", "sampled"),
            }


def hdbscan(bench: Bench) -> Rows:
    """blobs3 in float32, with the launches taken in turn so that drift hits all alike."""
    size = bench.size(30_000_000)
    case = bench.workload("blobs3", size)
    config = write_job(bench.scratch, replace(case, points=case.points.astype(np.float32)))
    del case
    method = "method={name: hdbscan, min_cluster_size: 10, min_samples: 10}"
    launches, first = [(1, 1), (2, 1), (1, 2), (8, 1)], None
    for ranks, threads in launches * min(bench.repeats, 2):
        job = partial(
            call, "run", config, "--quiet", method, f"parallel.threads={threads}", ranks=ranks
        )
        seconds = best_time(job, 1)[0]
        result = read_result(bench.scratch / "result.h5")
        first = result.labels if first is None else first
        verdict = bench.verdict(None if np.array_equal(result.labels, first) else "differ", "equal")
        yield _launch_row(size, ranks, threads, seconds, result) | {"labels": verdict}


def _launch_row(size: int, ranks: int, threads: int, seconds: float, result: Result[Any]) -> Row:
    return {
        "points": f"{size:,}",
        "ranks": str(ranks),
        "threads": str(threads),
        "time (s)": figure(seconds),
        "largest rank (MB)": figure(result.run.peak_memory.max() / 1e6),
    }


def tools(bench: Bench) -> Rows:
    import pyarrow.csv
    import pyarrow.parquet

    case, folder = bench.workload("blobs3", bench.size(10_000_000)), bench.scratch
    call("run", write_job(folder, case))
    table = pyarrow.table(dict(zip("xyz", case.points.T, strict=True)))
    pyarrow.csv.write_csv(table, folder / "points.csv")
    pyarrow.parquet.write_table(table, folder / "points.parquet")
    np.save(folder / "points.npy", case.points)
    jobs: dict[str, list[Any]] = {"report": ["report", folder / "result.h5"]}
    for kind in ("csv", "parquet", "npy"):
        paths = folder / f"points.{kind}", folder / "converted.h5"
        jobs[f"convert {kind}"] = ["convert", *paths, "--overwrite"]
    for name, arguments in jobs.items():
        seconds = bench.time(partial(call, *arguments))[0]
        yield {"command": name, "points": f"{len(case.points):,}", "time (s)": figure(seconds)}


def balance(bench: Bench) -> Rows:
    """The real 3-D sets, tiled, on more ranks than there may be cores: so by CPU time."""
    for case in (case for case in bench.real_sets() if case.points.shape[1] == 3):
        path = write_job(bench.scratch, case)
        config = load_config(str(path), [])
        large = tiled(config, Source.survey(config.input), bench.size(10_000_000), bench.scratch)
        times = []
        for _ in range(min(bench.repeats, 3)):  # the blocks are the same each time
            call("run", path, "--quiet", f"input.path={large.input.path}", ranks=MANY_RANKS)
            run = read_result(bench.scratch / "result.h5").run
            times.append(run.cpu_seconds[:, np.isin(run.stages, KERNEL_STAGES)].sum(axis=1))
        Path(str(large.input.path)).unlink()
        kernels = np.min(times, axis=0)
        yield {
            "set": case.name,
            "points": f"{run.points.sum():,}",
            "ranks": str(MANY_RANKS),
            "busiest / mean, one run": figure(times[0].max() / times[0].mean()),
            "each rank's least": figure(kernels.max() / kernels.mean()),
            "halo": f"{run.halo.sum() / run.points.sum():.1%}",
        }


SUITES = {"command": command, "hdbscan-command": hdbscan, "tools": tools, "balance": balance}
