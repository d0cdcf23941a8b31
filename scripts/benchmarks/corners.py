"""Looks for slow corners: random inputs, each method at n and 10 n rows, and the peers at 10 n.

Times are CPU seconds on one thread, so that other work on the machine matters little.
"""

import math
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from statistics import geometric_mean
from time import thread_time
from typing import Any

import numpy as np
from scenes.draws import Draw
from threadpoolctl import threadpool_limits

from benchmarks.harness import PEER_MOST_COLUMNS, Bench, Case, Row, Rows, figure
from benchmarks.rivals import RIVALS, Work
from mpi_cluster import pipeline
from mpi_cluster.base.parameters import build, declared
from mpi_cluster.errors import UserError
from mpi_cluster.methods import METHODS, method_class
from mpi_cluster.points.cloud import Cloud

SMALL, GROWTH = 10_000, 10  # rows, and how many times as many the second run has
PEERS = {"dbscan": "dbscan", "hdbscan": "quitefastmst"}
OTHERS = [name for name in METHODS if name not in (*PEERS, "fof")]  # fof is DBSCAN
LISTED = 12  # the worst trials
PROBES = 31  # points, whose median radius is eps
REPEAT_SECONDS = 0.1  # a run is repeated until this long


@dataclass(frozen=True)
class Trial:
    """Seconds are infinite past the time limit."""

    draw: Draw
    method: str
    small: float
    large: float
    peer: float | None
    limit: float

    @property
    def growth(self) -> float:
        return self.large / self.small if self.large < math.inf else math.inf

    @property
    def is_rivalled(self) -> bool:
        """Whether a peer gave an answer in time."""
        return self.peer is not None and self.peer < math.inf

    @property
    def lead(self) -> float:
        """Over the peer. If we ran out of time, it is less than this."""
        return (self.peer or math.nan) / min(self.large, self.limit)

    def row(self, listing: str) -> Row:
        row = {"list": listing, "method": self.method, "seed": str(self.draw.seed)}
        row |= {"input": str(self.draw), "columns": str(self.draw.columns)}
        times = {"n (s)": self.small, "10 n (s)": self.large, "peer (s)": self.peer}
        row |= {
            key: f"over {self.limit:g}" if t == math.inf else figure(t) for key, t in times.items()
        }
        bound = "under " if self.large == math.inf else ""
        lead = bound + figure(self.lead) if self.is_rivalled else "-"
        return row | {"growth": figure(self.growth), "x peer": lead}


def corners(bench: Bench) -> Rows:
    """Draws take the seeds from `--seed` up, so `--seed S --draws 1` repeats any one of them."""
    draws = map(Draw.of, range(bench.seed, bench.seed + bench.draws))
    trials = [trial for draw in draws for trial in _trials(bench, draw)]
    for trial in sorted(trials, key=lambda each: -each.growth)[:LISTED]:
        yield trial.row("worst growth")
    for method, peer in PEERS.items():
        rivalled = [each for each in trials if each.method == method and each.is_rivalled]
        for trial in sorted(rivalled, key=lambda each: each.lead)[: LISTED // 2]:
            yield trial.row(f"worst beside {peer}")
        if rivalled:
            mean = geometric_mean(each.lead for each in rivalled)
            yield {
                "list": f"geometric mean of {len(rivalled)}",
                "method": method,
                "x peer": figure(mean),
            }


def _trials(bench: Bench, draw: Draw) -> Iterator[Trial]:
    """DBSCAN, HDBSCAN, and the next of the other methods that takes this input."""
    small, large = (case_of(draw, bench.size(SMALL) * factor) for factor in (1, GROWTH))
    others = np.random.default_rng(draw.seed).permutation(OTHERS).tolist()
    seconds = partial(cpu_seconds, limit=bench.limit)
    print(f"seed {draw.seed}: {draw}, {draw.columns} columns", file=sys.stderr)
    for method in (*PEERS, *others):
        if (first := seconds(partial(work_of, method, small))) is None:
            continue
        second = first if first == math.inf else seconds(partial(work_of, method, large))
        peer = PEERS.get(method)
        theirs = seconds(partial(RIVALS[peer], large)) if peer and _rivals(peer, draw) else None
        if second is not None:
            yield Trial(draw, method, first, second, theirs, bench.limit)
        if not peer:
            break


def _rivals(peer: str, draw: Draw) -> bool:
    return bool(find_spec(peer)) and not draw.twist and 2 <= draw.columns <= PEER_MOST_COLUMNS


def case_of(draw: Draw, count: int) -> Case:
    """With an eps at which about half of the points are core, whatever the size."""
    points, periodic, reaches = draw.points(count), draw.twist == "periodic", []
    for point in points[:PROBES]:
        gaps = np.abs(points - point)
        gaps = np.minimum(gaps, 1 - gaps) if periodic else gaps
        squares = np.einsum("ij,ij->i", gaps, gaps)
        others = np.append(squares[squares > 0], [squares.max() or 1] * draw.min_samples)
        wanted = max(draw.min_samples - int(np.count_nonzero(squares == 0)), 1) - 1
        reaches.append(math.sqrt(np.partition(others, wanted)[wanted]))
    eps = min(1.001 * float(np.median(reaches)), 0.49 if periodic else math.inf)
    keys = {"periodic": 1.0} if periodic else {}
    return Case(str(draw), points, eps, draw.min_samples, keys, draw.weights(count))


def work_of(name: str, case: Case) -> Work:
    """DBSCAN and HDBSCAN are given their parameters. The others choose their own."""
    kind, size = method_class(name), case.min_samples
    given: dict[str, dict[str, Any]] = {
        "dbscan": {"eps": case.eps, "min_samples": size},
        "hdbscan": {"min_cluster_size": size, "min_samples": size},
    }
    if case.keys.keys() - declared(kind):
        raise UserError(f"{name} has no periodic box.")
    method = build(kind, case.keys | given.get(name, {}))
    return lambda: pipeline.cluster(replace(Cloud.of(case.points), weights=case.weights), method)


def cpu_seconds(prepare: Callable[[], Work], limit: float) -> float | None:
    """The best time, in a process of its own. Infinite past the limit, and None if refused."""
    context = multiprocessing.get_context("fork")
    best = context.Value("d", math.inf, lock=False)
    process = context.Process(target=_measure, args=(prepare, limit, best))
    process.start()
    process.join()
    if process.exitcode not in (0, -signal.SIGPROF):
        raise RuntimeError(f"A run ended with status {process.exitcode}.")
    return None if math.isnan(best.value) else float(best.value)


def _measure(prepare: Callable[[], Work], limit: float, best: Any) -> None:
    os.environ.update(OMP_NUM_THREADS="1", PARLAY_NUM_THREADS="1")  # for the peers, not yet loaded
    try:
        work, spent = prepare(), 0.0
        threadpool_limits(1)
        # This ends the process. It also coarsens the process's clock, but not the thread's.
        signal.setitimer(signal.ITIMER_PROF, limit)
        while spent < REPEAT_SECONDS:
            start = thread_time()
            work()
            seconds = thread_time() - start
            best.value, spent = min(best.value, seconds), spent + seconds
    except UserError:
        best.value = math.nan


SUITES = {"corners": corners}
