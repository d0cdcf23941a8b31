"""The density image. Rank 0 alone holds it; another rank knows only the cells of its own rows."""

from mpi_cluster.base.arrays import Array
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.kernels.base.labels import relabel
from mpi_cluster.parallel.order import to_rank_0
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.grid import Grid


class Image:
    """Collective."""

    def __init__(self, cloud: Cloud, grid: Grid) -> None:
        self.grid = grid
        self._sums = ClusterSums(cloud, grid.cells_of(cloud.points, cloud.threads), grid.size)
        counts = self._sums.sizes()
        self._route = to_rank_0(cloud.comm, len(counts)) if cloud.comm.size > 1 else None
        counts = self._route.forward(counts) if self._route else counts
        self.counts = counts.reshape(-1, *grid.shape[1:])  # of rows; empty but on rank 0

    def label_rows(self, by_cell: Array) -> Array:
        """From rank 0's label for each cell, to one for each local row. The image's last use."""
        sums, sliced = self._sums, self._route.back(by_cell) if self._route else by_cell
        numbers = sums.share(sums.dealt(sliced))
        return relabel(sums.slots, numbers, sums.cloud.threads, out=sums.slots)
