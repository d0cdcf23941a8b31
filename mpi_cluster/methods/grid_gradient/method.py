"""Xia, Li and Feng, "Grid gradient-based multi-density clustering algorithm" (2008).

Clusters are the regions between the edges of a density image, so they may touch or lie inside one
another. One sum of integer counts is all that ranks share; each then does the same work on it.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Bools, Ints
from mpi_cluster.base.parameters import AUTO, POSITIVE, Kind, list_of, number, parameter
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.base.labels import relabel
from mpi_cluster.methods.base import Method
from mpi_cluster.methods.grid_gradient.cell_shape import balanced_grid
from mpi_cluster.methods.grid_gradient.edges import Relief
from mpi_cluster.methods.grid_gradient.labels import label_cells
from mpi_cluster.methods.grid_gradient.regions import regions_between
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extent import extent_of
from mpi_cluster.points.grid import Grid

MAX_CELLS = 16_000_000  # every rank holds the whole grid
NO_EDGES = (
    "No region is clearly denser than its surroundings, so the points are one cluster. "
    "If they should not be, try another coef_m, or method dbscan."
)

_FRACTIONS = list_of(number("", lambda value: 0 <= value <= 1), "")
QUANTILES = Kind(
    "[T1, T2] with 0 <= T1 <= T2 <= 1",
    lambda value: _FRACTIONS.accepts(value) and len(value) == 2 and value[0] <= value[1],
    _FRACTIONS.plain,
)


@dataclass(kw_only=True, eq=False, repr=False)
class GradientGrid(Method):
    name: ClassVar[str] = "grid-gradient"

    coef_m: float | str = parameter(
        AUTO | POSITIVE,
        "The mean number of points in a cell. auto makes 80 sqrt(rows) cells, or 220 in 3-D.",
        "auto",
    )
    sigma: float = parameter(
        number("a number from 0.1 to 20", lambda value: 0.1 <= value <= 20),
        "The width of the Gaussian smoothing, in cells.",
        1.3,
    )
    thresholds: list[float] | str = parameter(
        AUTO | QUANTILES,
        "The quantiles of the candidate edges' gradient at which an edge continues and starts. "
        "auto sets them just above counting noise.",
        "auto",
    )

    def check_shape(self, rows: int, dims: int) -> None:
        if dims not in (2, 3):
            raise UserError(
                f"Method grid-gradient needs 2 or 3 columns, and the points have {dims:,}. "
                "Choose some with input.columns, or use curd or dbscan."
            )
        if not isinstance(self.coef_m, str) and rows / self.coef_m > MAX_CELLS:
            raise UserError(
                f"coef_m {self.coef_m:g} makes {rows / self.coef_m:.3g} cells, and the limit is "
                f"{MAX_CELLS:,}. Use coef_m {1.01 * rows / MAX_CELLS:.3g} or more."
            )

    def cluster(self, cloud: Cloud) -> Clustering:
        with cloud.log.stage("bin"):
            extent = extent_of(cloud)
            extent.check_scale()
            coef_m = self._coef_m(cloud.total, int(np.count_nonzero(extent.lengths)))
            grid = balanced_grid(cloud, extent, cloud.total / coef_m)
            labels, counts = grid.bin(cloud)
        with cloud.log.stage("edges"):
            relief = Relief.of(np.atleast_1d(counts.squeeze()), self.sigma)
            given = self.thresholds
            thresholds = relief.noise_quantiles() if isinstance(given, str) else given
            edges = relief.edges(thresholds)
        with cloud.log.stage("regions"):
            cell_labels = label_cells(regions_between(relief, edges), relief)
            if cell_labels.max() == NOISE:
                cloud.log.warn(NO_EDGES)
                cell_labels[:] = 0
        with cloud.log.stage("label"):
            relabel(labels, cell_labels, cloud.threads, out=labels)
        cloud.log.counts["points"] = len(labels)
        return Clustering(
            labels,
            int(cell_labels.max()) + 1,
            chosen={"coef_m": coef_m, "thresholds": thresholds},
            found=_found(grid, counts, edges, cloud),
        )

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        return 8  # a row's cell, which becomes its label, and at most one counter

    def _coef_m(self, rows: int, varying_columns: int) -> float:
        if not isinstance(self.coef_m, str):
            return self.coef_m
        # Past a million rows the cells grow more slowly, so that binning stays the main cost.
        plane = 80 * min(math.sqrt(rows), 10 * math.cbrt(rows))
        cells = [1, 2 * math.sqrt(plane), plane, 2.75 * plane][varying_columns]
        return rows / min(cells, MAX_CELLS - 1)


def _found(grid: Grid, counts: Ints, edges: Bools, cloud: Cloud) -> dict[str, Array]:
    scale = np.ones(cloud.dims) if cloud.scale is None else cloud.scale
    gaps = [(i, *gap / scale[i]) for i, axis in enumerate(grid.axes) for gap in axis.gaps]
    return {
        "density": counts,
        "edges": edges.reshape(counts.shape),
        "grid_lower": np.array([axis.origin for axis in grid.axes]) / scale,
        "grid_upper": np.array([axis.end for axis in grid.axes]) / scale,
        "grid_gaps": np.array(gaps).reshape(-1, 3),
    }
