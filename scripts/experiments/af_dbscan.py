"""AF-DBSCAN's Table 1, and its claims for the expansion by seeds."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
from scenes.shapes import shapes
from sklearn.metrics.cluster import contingency_matrix

from experiments import Row
from mpi_cluster import AFDBSCAN, DBSCAN
from mpi_cluster.base.arrays import NOISE, Array

PAPER = "An Improved Adaptive and Fast AF-DBSCAN Clustering Algorithm"
ALGORITHMS = ("DBSCAN", "I-DBSCAN", "AF-DBSCAN")
# MinPts, Eps and accuracy for each of those.
TABLE = {
    "iris": [(4, 0.436, 0.7407), (6, 0.405, 0.8803), (7, 0.389, 0.8662)],
    "wine": [(4, 27.330, 0.5994), (6, 22.890, 0.5667), (6, 29.870, 0.6091)],
    "glass": [(4, 3.700, 0.6561), (4, 2.980, 0.6522), (4, 2.695, 0.7879)],
    "cmc": [(4, 1.732, 0.4491), (6, 1.691, 0.4491), (5, 1.646, 0.4491)],
}
EPS_TOLERANCE = 0.002
ACCURACY_TOLERANCE = 0.015


def run(data: Path | None) -> Iterator[Row]:
    for name, printed in TABLE.items():
        path = data / "labelled" / f"{name}.h5" if data else None
        if path is None or not path.is_file():
            yield Row(f"Table 1, {name}", "", "", None, f"needs labelled/{name}.h5")
            continue
        with h5py.File(path) as file:
            points, truth = file["points"][:], file["truth"][:]
        yield _parameters(name, points, *printed[-1][:2])
        for algorithm, entry in zip(ALGORITHMS, printed, strict=True):
            yield _accuracy(f"{name}: accuracy at {algorithm}'s parameters", points, truth, *entry)
    yield from _expansion()


def f_measure(truth: Array, labels: Array) -> float:
    """Each class's best F1 against any cluster, weighted by class size. Noise is no cluster."""
    counts = contingency_matrix(truth, labels)
    classes = counts.sum(axis=1)
    clusters = counts[:, np.unique(labels) != NOISE]
    scores = 2 * clusters / (classes[:, None] + clusters.sum(axis=0))
    return float(np.average(scores.max(axis=1, initial=0), weights=classes))


def _parameters(name: str, points: Array, min_samples: int, eps: float) -> Row:
    model = AFDBSCAN().fit(points)
    same = {
        "MinPts": model.min_samples_ == min_samples,
        "Eps": abs(model.eps_ - eps) <= EPS_TOLERANCE,
    }
    return Row(
        f"{name}: MinPts, Eps",
        f"{min_samples}, {eps:.3f}",
        f"{model.min_samples_}, {model.eps_:.4f}",
        all(same.values()),
        "; ".join(f"{key} differs" for key in same if not same[key]),
    )


def _accuracy(
    title: str, points: Array, truth: Array, min_samples: int, eps: float, accuracy: float
) -> Row:
    stated, with_three = (
        f_measure(truth, DBSCAN(eps=eps, min_samples=each).fit_predict(points))
        for each in (min_samples, 3)
    )
    same = abs(stated - accuracy) <= ACCURACY_TOLERANCE
    remark = "" if same else f"{with_three:.4f} with MinPts 3 in place of {min_samples}"
    return Row(title, f"{accuracy:.4f}", f"{stated:.4f}", same, remark)


def _expansion() -> Iterator[Row]:
    points, _ = shapes(0)
    model = AFDBSCAN().fit(points)
    lost, split = model.points_recovered_, model.splits_repaired_
    yield Row(
        f"Expansion by seeds alone, {len(points):,} points in six shapes",
        "no point is lost",
        f"{lost:,} points lost, {split:,} splits",
        not lost and not split,
        "af-dbscan repairs both",
    )
    saved = model.queries_saved_ / len(points)
    yield Row(
        "Work saved by the seeds, same points",
        "54% to 64% of the time, in Table 1",
        f"{saved:.0%} of the region queries",
        saved >= 0.5,
    )
