"""Scores and times of a method on labelled points, for the experiments that share them."""

import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import h5py
import numpy as np
from scenes.shapes import SCENES
from sklearn.metrics import adjusted_rand_score

from experiments import Row
from mpi_cluster import pipeline
from mpi_cluster.base.arrays import Array
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.methods.base import Method
from mpi_cluster.points.cloud import Cloud

SEEDS = (201, 202, 203)  # none was used to tune a default
NOT_IN_PAPER = "not in the paper"


@cache
def scene(name: str, seed: int = SEEDS[0], scale: float = 1.0) -> tuple[Array, Array]:
    return SCENES[name](seed, scale)


def fit(method: Method, points: Array) -> Clustering:
    return pipeline.cluster(Cloud.of(np.ascontiguousarray(points, np.float64)), method)


def scene_row(title: str, paper: str, method: Method, name: str, least: float) -> Row:
    """Reproduced if every seed gives the true number of clusters and an ARI of `least`."""
    scores, counts, true_count = [], set(), int(scene(name)[1].max()) + 1
    for seed in SEEDS:
        points, truth = scene(name, seed)
        result = fit(method, points)
        scores.append(adjusted_rand_score(truth, result.labels))
        counts.add(result.count)
    found = " or ".join(map(str, sorted(counts)))
    ours = f"{found} clusters of {true_count}, ARI {min(scores):.3f} to {max(scores):.3f}"
    reproduced = counts == {true_count} and min(scores) >= least
    return Row(title, paper, ours, reproduced, f"scene {name}, {len(SEEDS)} seeds; needs {least}")


def cluto_rows(method: Method, data: Path | None, targets: dict[str, float]) -> Iterator[Row]:
    """Karypis, Han and Kumar's sets, each against the least ARI that is expected."""
    for name, least in targets.items():
        title = f"cluto-{name}, defaults"
        if data is None:
            yield Row(title, NOT_IN_PAPER, "not run", None, "needs MPI_CLUSTER_DATA")
            continue
        with h5py.File(data / "labelled" / f"cluto-{name}.h5") as file:
            score = adjusted_rand_score(file["truth"][:], fit(method, file["points"][:]).labels)
        yield Row(title, NOT_IN_PAPER, f"ARI {score:.3f}", score >= least, f"needs {least}")


def cpu_seconds(method: Method, points: Array) -> float:
    """The best of three runs on one thread."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        fit(method, points)
        seconds.append(time.process_time() - start)
    return min(seconds)


def linear_time_row(paper: str, method: Method) -> Row:
    small, large = (cpu_seconds(method, scene("cure_ds1", SEEDS[0], scale)[0]) for scale in (1, 10))
    ours = f"{large / small:.1f} times the time"
    return Row("Ten times the points", paper, ours, large <= 12 * small, "DS1, up to a million")
