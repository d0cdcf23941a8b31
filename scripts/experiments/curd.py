"""CURD: the paper's DS1 with its own settings, its likeness to DBSCAN, and its speed."""

import math
import time
from collections.abc import Iterator
from pathlib import Path

from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

from experiments import Row
from experiments.scoring import (
    NOT_IN_PAPER,
    SEEDS,
    cluto_rows,
    cpu_seconds,
    fit,
    linear_time_row,
    scene,
    scene_row,
)
from mpi_cluster.methods.curd.method import Curd

PAPER = "Ma, Wang, Tang, Yang and Gao, A fast clustering algorithm based on reference and density"


def run(data: Path | None) -> Iterator[Row]:
    as_printed = Curd(radius=0.5, threshold="paper")
    yield scene_row("DS1, the paper's settings", "5 clusters", as_printed, "cure_ds1", 0.99)
    yield from _against_dbscan(as_printed)
    yield linear_time_row("linear time", Curd())
    yield scene_row("DS1, defaults", "5 clusters", Curd(), "cure_ds1", 0.99)
    points, truth = scene("cure_ds1", SEEDS[0], 10)
    score = adjusted_rand_score(truth, fit(Curd(), points).labels)
    yield Row("DS1 at a million points, defaults", NOT_IN_PAPER, f"ARI {score:.3f}", score >= 0.99)
    yield scene_row("Six shapes, defaults", NOT_IN_PAPER, Curd(), "shapes", 0.95)
    yield from cluto_rows(Curd(), data, {"t4-8k": 0.88, "t5-8k": 0.88, "t7-10k": 0.83})


def _against_dbscan(method: Curd) -> Iterator[Row]:
    points, _ = scene("cure_ds1")
    result = fit(method, points)
    peer = DBSCAN(eps=result.chosen["radius"], min_samples=math.ceil(result.chosen["threshold"]))
    start = time.process_time()
    labels = peer.fit_predict(points)
    speedup = (time.process_time() - start) / cpu_seconds(method, points)
    score = adjusted_rand_score(labels, result.labels)
    yield Row(
        "DBSCAN with Eps = radius and MinPts = threshold",
        "similar clusters",
        f"ARI {score:.3f} between the two",
        score >= 0.95,
    )
    yield Row(
        "Time against DBSCAN on a tree",
        "clearly faster",
        f"{speedup:.0f} times as fast",
        speedup > 2,
        "scikit-learn's k-d tree in place of an R*-tree; one thread each",
    )
