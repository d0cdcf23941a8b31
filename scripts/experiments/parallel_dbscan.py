"""The parallel paper's clustering, on the bundled look-alike of its data."""

from collections.abc import Iterator
from pathlib import Path

import h5py

from experiments import Row
from mpi_cluster import DBSCAN

PAPER = "Chen, Gao, Luan and Xi, Parallel clustering algorithm based on density"


def run(data: Path | None) -> Iterator[Row]:
    with h5py.File(Path(__file__).resolve().parents[2] / "data" / "points.h5") as file:
        points = file["points"][:]
    count = DBSCAN(4, min_samples=7, metric="chebyshev").fit(points).n_clusters_
    name = f"Clusters in {len(points):,} points, square neighbourhood, eps 4, MinPts 7"
    yield Row(name, "10", str(count), count == 10, "Look-alike data")
    remark = "scripts/scaling.py measures this, and time against size, eps and MinPts"
    yield Row("Seconds on 1, 2 and 3 nodes", "46.4, 23.0, 16.9", "", None, remark)
