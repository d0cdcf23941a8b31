"""An estimate of the kernels' time for each point of a sample."""

import numpy as np

from mpi_cluster.base.arrays import Floats, Points
from mpi_cluster.kernels.dbscan.crowding import cell_counts
from mpi_cluster.points.cloud import Cloud

MOST_COLUMNS = 6  # with more, a cell says little about a ball
CELL_SIDE = 1.6  # in eps: such a cell holds about as much of a line, surface or volume as the ball
# Time per point against neighbours / min_samples, fitted to blocks of the benchmark's sets.
CROWDING = (1 / 16, 1 / 2, 1, 2, 4, 8, 32)
COST = (0.65, 0.75, 1, 1, 0.8, 0.6, 0.4)


def costs_of(cloud: Cloud, reach: float, min_samples: int, sample: Points) -> Floats:
    """Collective, and the same on every rank."""
    if cloud.dims > MOST_COLUMNS:
        return np.ones(len(sample))
    # Every min_samples-th row is enough to tell the crowded cells.
    rows = cloud.points[-cloud.first_row % min_samples :]
    counts = cloud.comm.sum(
        cell_counts(rows, min_samples, sample, CELL_SIDE * reach, cloud.threads)
    )
    crowding = np.log(np.maximum(counts, 0) + 1 / min_samples)
    costs = np.interp(crowding, np.log(CROWDING), COST)
    return np.where(counts >= 0, costs, costs[counts >= 0].mean())
