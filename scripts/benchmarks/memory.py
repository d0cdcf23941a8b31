"""Jobs under `parallel.memory`, file to file. Linux tells what their processes hold and move."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np

from benchmarks.harness import Bench, Row, Rows, figure
from benchmarks.verify import fault_at
from mpi_cluster.base.arrays import Array
from mpi_cluster.base.machine import Seat, free_disk
from mpi_cluster.base.wording import in_bytes

EPS, MIN_SAMPLES = 2.0, 10
DBSCAN = "--method", "dbscan", "--eps", str(EPS), "--min-samples", str(MIN_SAMPLES)
HDBSCAN = "--method", "hdbscan", "--min-samples", str(MIN_SAMPLES), "method.min_cluster_size=100"
PIECE_ROWS = 1 << 21
DBSCAN_BYTES = 46  # the least that it holds for each of these points, in memory
DISK_BYTES = 90  # for each point: the input, the scratch file and the result
SAMPLED_ROWS, CELLS = 1000, 512
MOST_REPEATS = 2


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    resident: int  # the sum of every process's own peak
    read: int  # from the disk, and not from its cache
    written: int


def budget(bench: Bench) -> Rows:
    """blobs3 in float32, in memory and within a budget."""
    for name, keys, rows, size in (
        ("DBSCAN", DBSCAN, 100_000_000, "600MB"),
        ("HDBSCAN", HDBSCAN, 40_000_000, "500MB"),
    ):
        source = _write_blobs(bench, bench.size(rows))
        results = {"auto": bench.scratch / "whole.h5", size: bench.scratch / "parts.h5"}
        runs = [
            [_run(source, result, *keys, "--memory", memory) for memory, result in results.items()]
            for _ in range(min(bench.repeats, MOST_REPEATS))
        ]
        whole, parts = (min(side, key=lambda it: it.seconds) for side in zip(*runs, strict=True))
        fault = None if _same_labels(*results.values()) else "not those in memory"
        yield {
            "method": name,
            "points": f"{bench.size(rows):,}",
            "in memory (s)": figure(whole.seconds),
            "its peak": in_bytes(whole.resident),
            "budget": size,
            **_row(parts, results[size]),
            "peak": in_bytes(max(each.resident for _, each in runs)),
            "x in memory": figure(parts.seconds / whole.seconds),
            "x its CPU": figure(parts.cpu_seconds / whole.cpu_seconds),
            "labels": bench.verdict(fault, "same"),
        }


def beyond_memory(bench: Bench) -> Rows:
    """DBSCAN on more points than this machine holds."""
    rows = bench.size(int(round(1.1 * Seat.here().memory.amount / DBSCAN_BYTES, -7)))
    if free_disk(bench.scratch) < rows * DISK_BYTES:
        yield {
            "points": f"{rows:,}",
            "labels": f"not run: needs {in_bytes(rows * DISK_BYTES)} of disk",
        }
        return
    source, result = _write_blobs(bench, rows), bench.scratch / "parts.h5"
    usage = _run(source, result, *DBSCAN, "--memory", "4GB")
    yield {
        "points": f"{rows:,}",
        "budget": "4GB",
        **_row(usage, result),
        "labels": bench.verdict(_fault_in_sample(source, result), "sampled"),
    }


def _row(usage: Usage, result: Path) -> Row:
    with h5py.File(result) as file:
        turns = file["run"].attrs["ranks"]
    return {
        "turns": str(turns),
        "time (s)": figure(usage.seconds),
        "CPU (s)": figure(usage.cpu_seconds),
        "peak": in_bytes(usage.resident),
        "read": in_bytes(usage.read),
        "written": in_bytes(usage.written),
        "load": figure(os.getloadavg()[0]),
    }


def _write_blobs(bench: Bench, rows: int) -> Path:
    """As `workloads.blobs`, a piece at a time."""
    rng, path = np.random.default_rng(bench.seed), bench.scratch / "blobs.h5"
    count = max(rows // 40_000, 1)
    side = 1000 * (count / 50) ** (1 / 3)
    centres, widths = rng.random((count, 3)) * side, rng.uniform(3, 15, (count, 1))
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("points", (rows, 3), "f4")
        for piece in _pieces(rows):
            member = rng.integers(count, size=piece.stop - piece.start)
            points = rng.standard_normal((len(member), 3), np.float32) * widths[member]
            points += centres[member]
            noise = np.flatnonzero(rng.random(len(member)) < 0.05)
            points[noise] = rng.random((len(noise), 3)) * side
            dataset[piece] = points.astype(np.float32)
    return path


def _run(source: Path, result: Path, *options: str) -> Usage:
    result.unlink(missing_ok=True)
    os.sync()
    command = [sys.executable, "-m", "mpi_cluster.run", str(source), "-o", str(result), "--quiet"]
    start, peaks = time.perf_counter(), dict[int, int]()
    with subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL) as job:
        while not os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
            peaks.update(_peaks(job.pid))
            time.sleep(0.02)
        seconds, moved = time.perf_counter() - start, _figures(job.pid, "io")
        ticks = Path(f"/proc/{job.pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    if job.returncode:
        raise subprocess.CalledProcessError(job.returncode, command)
    cpu_seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    written = moved["write_bytes"] - moved["cancelled_write_bytes"]
    return Usage(seconds, cpu_seconds, sum(peaks.values()), moved["read_bytes"], written)


def _peaks(process: int) -> Iterator[tuple[int, int]]:
    """Of a process and of all below it."""
    with suppress(OSError, KeyError):
        yield process, _figures(process, "status")["VmHWM"] * 1024
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from _peaks(int(child))


def _figures(process: int, name: str) -> dict[str, int]:
    lines = map(str.split, Path(f"/proc/{process}/{name}").read_text().splitlines())
    return {it[0].rstrip(":"): int(it[1]) for it in lines if it[1:] and it[1].isdecimal()}


def _same_labels(first: Path, second: Path) -> bool:
    with h5py.File(first) as one, h5py.File(second) as other:
        pieces = _pieces(len(one["labels"]))
        return all(np.array_equal(one["labels"][it], other["labels"][it]) for it in pieces)


def _fault_in_sample(source: Path, result: Path) -> str | None:
    """One pass over the files keeps the points in the cells that sampled rows reach."""

    def cells(points: Array) -> Array:
        x, y, z = (np.floor(points / (2 * EPS)).astype(np.int32) & (CELLS - 1)).T
        return np.asarray((x * CELLS + y) * CELLS + z)

    with h5py.File(source) as given, h5py.File(result) as found:
        points = given["points"]
        rows = np.unique(np.random.default_rng(0).integers(len(points), size=SAMPLED_ROWS))
        sample, wanted = np.array([points[row] for row in rows]), np.zeros(CELLS**3, bool)
        for corner in product((-1.01 * EPS, 0, 1.01 * EPS), repeat=3):
            wanted[cells(sample + corner)] = True
        kept = []
        for piece in _pieces(len(points)):
            near = np.flatnonzero(wanted[cells(own := points[piece])])
            labels, core = (found[name][piece][near] for name in ("labels", "core"))
            kept.append((piece.start + near, own[near], labels, core))
    numbers, *columns = map(np.concatenate, zip(*kept, strict=True))
    model = SimpleNamespace(metric="euclidean", periodic=None, eps_=EPS, min_samples_=MIN_SAMPLES)
    return fault_at(numbers.searchsorted(rows), model, *columns)


def _pieces(rows: int) -> Iterator[slice]:
    return (slice(start, min(start + PIECE_ROWS, rows)) for start in range(0, rows, PIECE_ROWS))


SUITES = {"budget": budget, "beyond-memory": beyond_memory}
