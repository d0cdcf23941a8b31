"""Grid-gradient: look-alikes of the paper's three figures, harder scenes, and its speed."""

from collections.abc import Iterator
from pathlib import Path

from experiments import Row
from experiments.scoring import NOT_IN_PAPER, cluto_rows, linear_time_row, scene_row
from mpi_cluster.methods.grid_gradient.method import GradientGrid

PAPER = "Xia, Li and Feng, Grid gradient-based multi-density clustering algorithm"

# Title, the paper's claim, scene, least ARI.
FIGURES = [
    ("Figure 6, two discs", "tells the two densities apart", "discs_separate", 0.95),
    ("Figure 7, shapes", "finds each shape", "shapes", 0.98),
    ("Figure 8, many densities", "finds the clusters in heavy noise", "multi_density", 0.95),
]
HARDER = [
    ("Touching discs", NOT_IN_PAPER, "discs_touching", 0.95),
    ("Nested discs", NOT_IN_PAPER, "discs_nested", 0.90),
    ("Many densities in 3-D", NOT_IN_PAPER, "multi_density_3d", 0.95),
]


def run(data: Path | None) -> Iterator[Row]:
    quantiles = GradientGrid(thresholds=[0.35, 0.7])  # the paper asks for T2 near twice T1
    for title, paper, name, least in FIGURES:
        yield scene_row(f"{title}, thresholds [0.35, 0.7]", paper, quantiles, name, least)
    for title, paper, name, least in FIGURES + HARDER:
        yield scene_row(f"{title}, defaults", paper, GradientGrid(), name, least)
    yield from cluto_rows(GradientGrid(), data, dict.fromkeys(["t4-8k", "t7-10k", "t8-8k"], 0.90))
    yield linear_time_row("linear time", GradientGrid())
