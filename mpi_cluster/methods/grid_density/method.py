"""The first step of Yan, Li and Dang's FCHO (2008): dense cells that share a face are a cluster.

Only occupied cells exist, each known by its Z-order code, and ranks hold ranges of those codes.
"""

from dataclasses import dataclass
from typing import ClassVar

from mpi_cluster.base.parameters import AUTO, COUNT, parameter
from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.clusters.table import drop_small
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.base.labels import relabel
from mpi_cluster.methods.base import Method
from mpi_cluster.methods.grid_density.automatic import GridBasis, fragment
from mpi_cluster.methods.grid_density.cells import link, most_cells, occupied
from mpi_cluster.methods.grid_density.fragments import least_size
from mpi_cluster.parallel.order import in_ranges
from mpi_cluster.points.cloud import Cloud

MAX_COLUMNS = 20  # which leaves 8 cells an axis


@dataclass(kw_only=True, eq=False, repr=False)
class DensityGrid(Method):
    name: ClassVar[str] = "grid-density"
    drops_small_itself: ClassVar[bool] = True

    min_cluster_size: int | str = parameter(  # type: ignore[assignment]
        COUNT | AUTO,
        "Smaller clusters become noise. auto drops the fragments along the clusters' rims if "
        "threshold is auto too, and is otherwise 1.",
        "auto",
    )
    cells: int | str = parameter(
        AUTO | COUNT,
        "The number of cells along each axis. auto grows with the number of points. It is finer "
        "where they fill little of their box, and coarser where wide, empty gaps allow.",
        "auto",
    )
    threshold: int | str = parameter(
        AUTO | COUNT, "The least number of points in a dense cell.", "auto"
    )

    def check_shape(self, rows: int, dims: int) -> None:
        if dims > MAX_COLUMNS:
            raise UserError(
                f"Method grid-density takes at most {MAX_COLUMNS} columns, and the points have "
                f"{dims:,}. Choose some with input.columns, or use dbscan."
            )
        if not isinstance(self.cells, str) and self.cells > most_cells(dims):
            raise UserError(
                f"cells is {self.cells:,}, but with {dims} columns an axis can have at most "
                f"{most_cells(dims):,}. Use fewer cells or fewer columns."
            )

    def cluster(self, cloud: Cloud) -> Clustering:
        stage = cloud.log.stage
        with stage("bin"):
            basis = GridBasis.of(cloud)
            cells, threshold, fragments = self._choose(basis)
            slots, codes, counts = occupied(cloud.points, basis.axes(cells), cloud.threads)
        with stage("link"):
            route = in_ranges(cloud.comm, codes)
            codes, counts = route.forward(codes), route.forward(counts)
            labels, count = link(cloud, codes, counts, threshold)
            least = 1
            if not isinstance(self.min_cluster_size, str):
                least = self.min_cluster_size
            elif fragments > 1:
                clusters = ClusterSums(cloud, labels, count)
                least = least_size(cloud, codes, counts, clusters, threshold, fragments)
        with stage("label"):
            chosen = {"cells": cells, "threshold": threshold, "min_cluster_size": least}
            labels = relabel(slots, route.back(labels), cloud.threads)
            clustering = drop_small(cloud, Clustering(labels, count, chosen=chosen), least)
        cloud.log.counts["points"] = len(labels)
        if clustering.count == 0:
            cloud.log.warn(
                f"Every point is noise with cells {cells:,}, threshold {threshold:,} and "
                f"min_cluster_size {least:,}. Try lower values."
            )
        return clustering

    def bytes_per_point(self, dims: int, itemsize: int, ranks: int) -> float:
        # A row's code, cell and label; on a fine grid, also a cell to itself.
        return 24 if dims <= 3 and isinstance(self.cells, str) else 150

    def _choose(self, basis: GridBasis) -> tuple[int, int, float]:
        """The cells along an axis, the threshold, and the fewest rows that are no fragment."""
        cells, widening = self.cells, 1
        if isinstance(cells, str):
            cells, for_sample = basis.fine_cells()
            widening = basis.widening(for_sample) if self.threshold == "auto" else 1
        if not isinstance(self.threshold, str):
            return cells, self.threshold, 1
        threshold = basis.threshold(cells, basis.points)
        least = fragment(basis.points, threshold, widening ** (1 - basis.dims))
        return max(cells // widening, 1), round(threshold * basis.copies), least * basis.copies
