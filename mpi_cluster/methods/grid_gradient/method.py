"""Xia, Li and Feng, "Grid gradient-based multi-density clustering algorithm" (2008).

Clusters are the regions between the edges of a density image, so they may touch or lie inside one
another. The ranks bin the points and add up integer counts, and rank 0 finds the regions.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Bools, Floats, Points
from mpi_cluster.base.parameters import AUTO, BOOLEAN, POSITIVE, Kind, list_of, number, parameter
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.errors import UserError
from mpi_cluster.methods.base import Method
from mpi_cluster.methods.grid_gradient.cell_shape import balanced_proportions
from mpi_cluster.methods.grid_gradient.edges import Relief
from mpi_cluster.methods.grid_gradient.image import Image
from mpi_cluster.methods.grid_gradient.islands import COARSER, hides_islands
from mpi_cluster.methods.grid_gradient.labels import label_cells
from mpi_cluster.methods.grid_gradient.regions import regions_between
from mpi_cluster.methods.grid_gradient.scale import (
    CELL_BYTES,
    MAX_CELLS,
    MOST_CELLS_PER_POINT,
    Scale,
    is_spiky,
)
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.extent import SAMPLE_ROWS, Extent, extent_of
from mpi_cluster.points.grid import Grid

NO_EDGES = (
    "No region is clearly denser than its surroundings, so the points are one cluster. "
    "If they should not be, try another coef_m, or method dbscan."
)
TOO_FINE = (
    "The gaps between small clusters are too fine for the grid, so some are merged or lost. "
    "Use method curd or hdbscan."
)

_FRACTIONS = list_of(number("", lambda value: 0 <= value <= 1), "")
QUANTILES = Kind(
    "[T1, T2] with 0 <= T1 <= T2 <= 1",
    lambda value: _FRACTIONS.accepts(value) and len(value) == 2 and value[0] <= value[1],
    _FRACTIONS.plain,
)


@dataclass(frozen=True)
class Binned:
    coef_m: float
    scale: Scale
    cubic: bool  # whether the cells are, in the columns' own units
    image: Image
    relief: Relief | None  # on rank 0


class CellClusters(NamedTuple):
    thresholds: list[float]
    edges: Bools  # by cell, on rank 0,
    labels: Array  # as these are
    cluster_count: int


@dataclass(kw_only=True, eq=False, repr=False)
class GradientGrid(Method):
    name: ClassVar[str] = "grid-gradient"

    coef_m: float | str = parameter(
        AUTO | POSITIVE,
        "The mean number of points in a cell. auto makes 80 sqrt(rows) cells, or 220 in 3-D, "
        "unless adaptive finds another scale.",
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
    adaptive: bool | str = parameter(
        AUTO | BOOLEAN,
        "Measure the points' neighbourhoods, to discount repeated rows and keep many small "
        "clusters apart. auto does so if coef_m is auto and the usual grid shows the need.",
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
            sample = cloud.sample(SAMPLE_ROWS)
            extent = extent_of(cloud, sample)
            extent.check_scale()
            binned, adaptive = self._fitting_grid(cloud, extent, sample)
        found = self._cell_clusters(cloud, binned)
        if self.coef_m == self.thresholds == "auto" and self._hides_islands(cloud, binned, found):
            with cloud.log.stage("bin"):
                coef_m = binned.coef_m * COARSER ** np.count_nonzero(extent.lengths)
                wider = replace(self, coef_m=float(coef_m))._bin(
                    cloud, extent, sample, binned.scale
                )
            if (second := self._cell_clusters(cloud, wider)).cluster_count > found.cluster_count:
                binned, found = wider, second
        image, (thresholds, edges, cell_labels, count) = binned.image, found
        if not count:
            cloud.log.warn(NO_EDGES)
            cell_labels[:], count = 0, 1
        elif image.grid.size < binned.scale.fewest_cells:
            cloud.log.warn(TOO_FINE)
        with cloud.log.stage("label"):
            labels = image.label_rows(cell_labels)
        cloud.log.counts["points"] = len(labels)
        return Clustering(
            labels,
            count,
            chosen={"coef_m": binned.coef_m, "thresholds": thresholds, "adaptive": adaptive},
            found=_found(image.grid, cloud),
            tables={
                "method": {"density": image.counts, "edges": edges.reshape(image.counts.shape)}
            },
        )

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        return 8  # a row's cell, which becomes its label, and at most one counter

    def undivided_bytes(self, rows: int) -> int:
        per_point = MOST_CELLS_PER_POINT if isinstance(self.coef_m, str) else 1 / self.coef_m
        return CELL_BYTES * int(min(per_point * rows, MAX_CELLS))

    def _cell_clusters(self, cloud: Cloud, binned: Binned) -> CellClusters:
        found = CellClusters([], np.empty(0, bool), np.empty(0, np.int32), 0)
        with cloud.log.stage("regions"):
            if binned.relief:
                found = self._segmented(binned.relief, binned.scale)
            thresholds, count = cloud.comm.broadcast((found.thresholds, found.cluster_count))
        return found._replace(thresholds=thresholds, cluster_count=count)

    def _segmented(self, relief: Relief, scale: Scale) -> CellClusters:
        given = self.thresholds
        thresholds = relief.noise_quantiles() if isinstance(given, str) else given
        edges = relief.edges(thresholds)
        least = min(math.sqrt(relief.counts.sum()), scale.least_points)
        labels = label_cells(regions_between(relief, edges), relief, least)
        return CellClusters(thresholds, edges, labels, int(labels.max(initial=NOISE)) + 1)

    def _hides_islands(self, cloud: Cloud, binned: Binned, found: CellClusters) -> bool:
        def labels_of(counts: Floats) -> Array:
            return self._segmented(Relief.of(counts, self.sigma), binned.scale).labels

        with cloud.log.stage("regions"):
            relief = binned.relief
            hides = relief is not None and hides_islands(relief.counts, found.labels, labels_of)
            return cloud.comm.broadcast(hides)

    def _fitting_grid(self, cloud: Cloud, extent: Extent, sample: Points) -> tuple[Binned, bool]:
        """Also whether their scale is adaptive. That costs an index, so it needs a sign."""
        if self.adaptive is not True:
            usual = self._bin(cloud, extent, sample, Scale.by_count(cloud.total, extent))
            fixed = self.adaptive is False or self.coef_m != "auto"
            # Long cells can average whole rows of small clusters, which hides their spikes.
            spiky = not fixed and usual.cubic and usual.relief and is_spiky(usual.relief)
            if fixed or (usual.cubic and not cloud.comm.broadcast(spiky)):
                return usual, False
            del usual
        return self._bin(cloud, extent, sample, Scale.by_structure(cloud, extent)), True

    def _bin(self, cloud: Cloud, extent: Extent, sample: Points, scale: Scale) -> Binned:
        coef_m = cloud.total / scale.cells if isinstance(self.coef_m, str) else self.coef_m
        size, shape = cloud.total / coef_m, scale.proportions
        if shape is None:
            shape = balanced_proportions(extent, sample, size)
        image, relief = Image(cloud, Grid.over(extent, sample, size, shape)), None
        if cloud.comm.rank == 0:
            relief = Relief.of(np.atleast_1d(image.counts.squeeze()) / scale.copies, self.sigma)
        return Binned(coef_m, scale, np.array_equal(shape, extent.lengths), image, relief)


def _found(grid: Grid, cloud: Cloud) -> dict[str, Array]:
    scale = np.ones(cloud.dims) if cloud.scale is None else cloud.scale
    gaps = [(i, *gap / scale[i]) for i, axis in enumerate(grid.axes) for gap in axis.gaps]
    return {
        "grid_lower": np.array([axis.origin for axis in grid.axes]) / scale,
        "grid_upper": np.array([axis.end for axis in grid.axes]) / scale,
        "grid_gaps": np.array(gaps).reshape(-1, 3),
    }
