"""The method peaks: whole fits in memory, beside our HDBSCAN with the same neighbours."""

from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean

import numpy as np

from benchmarks.harness import SMALLER, Bench, Rows, alternated, figure
from mpi_cluster import HDBSCAN, Peaks
from mpi_cluster.base.arrays import Array

SIZE, NEIGHBOURS = 1_000_000, 10
LEVELS = [0.5, 1.0, 2.0, 4.0]


def _sets(bench: Bench) -> Iterator[tuple[str, Array]]:
    rng, size = np.random.default_rng(bench.seed), bench.size(SIZE)

    def lattice(count: int, apart: float) -> Array:
        return rng.normal(size=(count, 2)) + apart * rng.integers(10, size=(count, 2))

    for name in ("blobs2", "uniform3", "walks3", "uniform5"):
        yield name, bench.workload(name, size // SMALLER.get(name, 1)).points
    for count in (size, size // 10, size // 100):
        yield "100 touching blobs", lattice(count, 4.5)
    yield "80% background", np.r_[lattice(size // 5, 30), 300 * rng.random((size * 4 // 5, 2))]
    count = max(size // 30, 100)
    yield (
        "10 blobs",
        rng.normal(size=(count, 32)) + rng.normal(size=(10, 32))[np.arange(count) % 10],
    )


def beside_hdbscan(bench: Bench) -> Rows:
    ratios = []
    for name, points in _sets(bench):
        models = HDBSCAN(NEIGHBOURS), Peaks(neighbours=NEIGHBOURS)
        theirs, ours = alternated(bench, *(partial(each.fit, points) for each in models))
        ratios.append(ours / theirs)
        others = {
            "automatic": partial(Peaks().fit, points),
            f"{len(LEVELS)} levels": partial(
                Peaks(neighbours=NEIGHBOURS, prominence=LEVELS).fit, points
            ),
        }
        if points.shape[1] == 2:
            others["heights"] = partial(Peaks().fit, points, heights=np.sin(points).sum(axis=1))
        yield {
            "set": name,
            "points": f"{len(points):,}",
            "columns": str(points.shape[1]),
            "hdbscan (s)": figure(theirs),
            "peaks (s)": figure(ours),
            "ratio": figure(ratios[-1]),
        } | {f"{key} (s)": figure(bench.time(work)[0]) for key, work in others.items()}
    yield {"set": "geometric mean", "ratio": figure(geometric_mean(ratios))}


SUITES = {"peaks": beside_hdbscan}
