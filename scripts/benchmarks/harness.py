"""What the suites share: the cases, the clock and the peers."""

import multiprocessing
import os
import platform
import re
import resource
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter
from typing import Any, TypeAlias

import h5py
import numpy as np
from scenes.workloads import WORKLOADS

import mpi_cluster
from benchmarks.rivals import RIVALS
from benchmarks.verify import fault_in
from mpi_cluster.base.arrays import Array
from mpi_cluster.base.machine import Seat, usable_cores
from mpi_cluster.kernels.base.cpu import instruction_set

Row: TypeAlias = dict[str, str]
Rows: TypeAlias = Iterator[Row]

USUAL_SIZE = 2_000_000
SMALLER = {"uniform5": 10}
ENOUGH_SECONDS = 15  # no more repeats after this long
LEAST_SECONDS = 0.2  # and more than asked for until this long
PEER_MOST_COLUMNS = 20  # `dbscan` refuses more


@dataclass(frozen=True)
class Case:
    name: str
    points: Array
    eps: float
    min_samples: int
    keys: dict[str, Any] = field(default_factory=dict)  # more keywords of DBSCAN
    weights: Array | None = None

    def fit(self, **keys: Any) -> Any:
        model = mpi_cluster.DBSCAN(self.eps, min_samples=self.min_samples, **self.keys, **keys)
        return model.fit(self.points, sample_weight=self.weights)


@dataclass
class Bench:
    scratch: Path
    data: Path | None
    scale: float
    seed: int
    repeats: int
    patience: float
    draws: int
    limit: float
    without: str | None  # a peer
    plot: Path | None
    wrong: bool = False

    def size(self, points: int) -> int:
        return max(round(points * self.scale), 100)

    def workload(self, name: str, points: int | None = None) -> Case:
        size = points or self.size(USUAL_SIZE // SMALLER.get(name, 1))
        return Case(name, *WORKLOADS[name](size, self.seed))

    def real_sets(self) -> Iterator[Case]:
        for path in sorted(self.data.glob("*.h5")) if self.data else []:
            with h5py.File(path) as file:
                keys = {**file.attrs, **file["points"].attrs}
                points = file["points"][:]
            metric = {"metric": keys.get("metric", "euclidean")}
            yield Case(path.stem, points, float(keys["eps"]), int(keys["min_samples"]), metric)

    def time(self, work: Callable[[], Any]) -> tuple[float, Any]:
        return best_time(work, self.repeats)

    def ours(self, case: Case, **keys: Any) -> tuple[float, str]:
        """Seconds for a fit, and a word on whether its labels hold."""
        seconds, model = self.time(lambda: case.fit(**keys))
        return seconds, self.verdict(fault_in(model, case.points, case.weights), "sampled")

    def verdict(self, fault: str | None, success: str) -> str:
        self.wrong |= fault is not None
        return success if fault is None else f"WRONG: {fault}"

    def peer(self, name: str, case: Case) -> tuple[float, Array] | None:
        """A peer's seconds and answer; None if it refuses, or runs out of memory or patience.

        It runs in a process of its own, so that its idle threads cannot slow ours.
        """
        if name == "dbscan" and not 2 <= case.points.shape[1] <= PEER_MOST_COLUMNS:
            return None
        if name == self.without or not find_spec(name):
            return None
        context = multiprocessing.get_context("spawn")
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=_run_peer, args=(name, case, self.repeats, sender))
        process.start()
        sender.close()
        try:
            receiver.recv()  # ready
            found: tuple[float, Array] | None = None
            if receiver.poll(max(self.patience, 2 * ENOUGH_SECONDS)):
                found = receiver.recv()
            return found
        except EOFError:
            return None
        finally:
            process.kill()
            process.join()


def _run_peer(name: str, case: Case, repeats: int, sender: Connection) -> None:
    memory = int(Seat.here().memory.amount * 0.6)
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    work = RIVALS[name](case)
    sender.send(None)
    sender.send(best_time(work, repeats))


def best_time(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    times: list[float] = []
    while (len(times) < repeats or sum(times) < LEAST_SECONDS) and sum(times) < ENOUGH_SECONDS:
        result = None  # freed outside the clock
        start = perf_counter()
        result = work()
        times.append(perf_counter() - start)
    return min(times), result


def alternated(bench: Bench, *sides: Callable[[], Any]) -> list[float]:
    """Each side's best time."""
    times = np.empty((bench.repeats, len(sides)))
    for repeat, side in np.ndindex(times.shape):
        os.sync()  # so that neither waits for the other's writes
        start = perf_counter()
        sides[side]()
        times[repeat, side] = perf_counter() - start
    return list(times.min(axis=0))


def figure(value: float | None, unit: str = "") -> str:
    """To three significant digits."""
    if value is None:
        return "-"
    return np.format_float_positional(value, 3, fractional=False, trim="-") + unit


def beside(ours: float, theirs: tuple[float, Array] | None, name: str) -> Row:
    return {
        f"{name} (s)": figure(theirs and theirs[0]),
        f"x {name}": figure(theirs and theirs[0] / ours),
    }


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    names = {name: name for name in ("numpy", *RIVALS)} | {"sklearn": "scikit-learn"}
    versions = [f"{name} {version(name)}" for module, name in names.items() if find_spec(module)]
    processor = model[1] if model else platform.machine()
    return f"{processor}, {usable_cores()} cores, {instruction_set()}; {', '.join(versions)}"
