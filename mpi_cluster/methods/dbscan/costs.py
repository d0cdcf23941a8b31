"""An estimate of the kernels' time for each point of a sample."""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points
from mpi_cluster.kernels.base.labels import number_keys
from mpi_cluster.kernels.dbscan.crowding import cell_keys
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.route import Route
from mpi_cluster.points.cloud import Cloud

MOST_COLUMNS = 6  # with more, a cell says little about a ball
CELL_SIDE = 1.6  # in eps: such a cell holds about as much of a line, surface or volume as the ball
# Time per point against neighbours / min_samples, fitted to blocks of the benchmark's sets.
CROWDING = (1 / 16, 1 / 2, 1, 2, 4, 8, 32)
COST = (0.65, 0.75, 1, 1, 0.8, 0.6, 0.4)
LEAST_SPACING = 4  # of the rows counted: every min_samples-th is enough to tell the crowded cells
FEW_RANKS, SIEVE_BITS = 16, 20  # so few have few probes, by which to sift a large cloud's keys


def costs_of(cloud: Cloud, reach: float, min_samples: float, sample: Points) -> Floats:
    """For this rank's part of a sample. Collective."""
    if cloud.dims > MOST_COLUMNS:
        return np.ones(len(sample))
    spacing, side = max(int(min_samples), LEAST_SPACING), CELL_SIDE * reach
    probes = cell_keys(sample, 1, side, cloud.threads)
    keys = cell_keys(cloud.points[-cloud.first_row % spacing :], spacing, side, cloud.threads)
    if cloud.comm.size <= FEW_RANKS and cloud.total > spacing << SIEVE_BITS - 2:
        keys = _sifted(keys, cloud.comm.concatenate(probes))
    crowding = (_counts(cloud.comm, probes, keys) * spacing + 1) / min_samples
    return np.asarray(np.interp(np.log(crowding), np.log(CROWDING), COST))


def _sifted(keys: Array, probes: Array) -> Array:
    """Without most of the keys that equal no probe."""
    wanted = np.zeros(1 << SIEVE_BITS, np.bool_)
    wanted[probes >> 64 - SIEVE_BITS] = True
    return keys.compress(wanted.take((keys >> 64 - SIEVE_BITS).view(np.int64)))


def _counts(comm: Comm, probes: Array, keys: Array) -> Array:
    """How many of all ranks' keys equal each probe, up to 255. Equal ones meet on one rank."""
    keys, counts = np.unique(keys >> 8, return_counts=True)
    entries = np.concatenate([probes >> 8 << 8, keys << 8 | counts.clip(max=255).view(np.uint64)])
    route = Route(comm, (entries >> 32) * np.uint64(comm.size) >> 32)
    entries = route.forward(entries)
    cells = number_keys((entries >> 8).view(np.int64))[1]
    totals = np.bincount(cells, entries & 255).clip(max=255).astype(np.uint8)
    return route.back(totals[cells])[: len(probes)].astype(np.int64)
