"""The density image. Rank 0 alone holds it; another rank knows only the cells of its own rows."""

from mpi_cluster.base.arrays import Array
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.kernels.base.labels import relabel
from mpi_cluster.parallel.order import to_rank_0
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.grid import Grid


class Image:
    """`counts` has the rows in each cell on rank 0, and is empty elsewhere. Collective."""

    def __init__(self, cloud: Cloud, grid: Grid) -> None:
        self.grid, self._cloud = grid, cloud
        if cloud.comm.size == 1:
            self._slots, self.counts = grid.bin(cloud.points, cloud.threads)
        else:
            self._sums = ClusterSums(cloud, grid.cells_of(cloud.points, cloud.threads), grid.size)
            self._slots, counts = self._sums.slots, self._sums.sizes()
            self._route = to_rank_0(cloud.comm, len(counts))
            self.counts = self._route.forward(counts).reshape(-1, *grid.shape[1:])

    def label_rows(self, labels: Array) -> Array:
        """From rank 0's label for each cell, to one for each local row. The image's last use."""
        if self._cloud.comm.size > 1:
            labels = self._sums.share(self._sums.dealt(self._route.back(labels)))
        return relabel(self._slots, labels, self._cloud.threads, out=self._slots)
