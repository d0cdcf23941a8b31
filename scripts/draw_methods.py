"""Draw docs/methods.png: three methods, with automatic parameters, on three kinds of points."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from mpi_cluster import DBSCAN, HDBSCAN, Peaks

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "methods.png"
NOISE_COLOUR = (0.8, 0.8, 0.8, 1.0)


def scenes() -> dict[str, NDArray[np.float64]]:
    rng = np.random.default_rng(0)

    def blob(x: float, y: float, width: float, rows: int) -> NDArray[np.float64]:
        return rng.normal((x, y), width, (rows, 2))

    angle = rng.uniform(0, 2 * np.pi, 2000)
    ring = 3.5 * np.column_stack([np.cos(angle), np.sin(angle)]) + blob(0, 0, 0.15, 2000)
    return {
        "Shapes in noise": np.vstack([ring, blob(0, 0, 0.4, 600), rng.uniform(-5, 5, (500, 2))]),
        "Unlike densities": np.vstack(
            [blob(-4, 3, 0.06, 500), blob(-3.4, 3, 0.06, 500), blob(1, -1, 1.2, 700)]
        ),
        "Touching": np.vstack([blob(x, y, 1, 1500) for x, y in [(-2, -1), (2, -1), (0, 2.5)]]),
    }


def main() -> None:
    methods = {
        "dbscan": DBSCAN(eps="auto", min_samples="auto"),
        "hdbscan": HDBSCAN(min_cluster_size="auto"),
        "peaks": Peaks(),
    }
    figure = Figure(figsize=(6.6, 6.6), layout="constrained")
    for row, (scene, points) in zip(figure.subplots(3, 3), scenes().items(), strict=True):
        row[0].set_ylabel(scene)
        for axes, (method, estimator) in zip(row, methods.items(), strict=True):
            labels = estimator.fit_predict(points)
            colours = colormaps["tab10"](labels % 10)
            colours[labels < 0] = NOISE_COLOUR
            axes.scatter(*points.T, c=colours, s=3, linewidths=0)
            axes.set(xticks=[], yticks=[], aspect="equal", adjustable="datalim")
            axes.set_title(f"{method}: {labels.max() + 1} clusters", fontsize=10)
    figure.savefig(PICTURE, dpi=100)


if __name__ == "__main__":
    main()
