"""Searches that *probe* a few cells for each point, as in an inverted file. Not collective."""

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, starts_of
from mpi_cluster.kernels.base.columns import group_rows
from mpi_cluster.kernels.wide.gauge import Gauge
from mpi_cluster.kernels.wide.nearest import UNNAMED, Nearest
from mpi_cluster.kernels.wide.probing import probe
from mpi_cluster.neighbours.wide.tiles import Tiles

MOST_ASKERS = 1024  # in a task


def nearest_in_cells(
    gauge: Gauge,
    hosts: Tiles,
    names: Array,
    guests: Tiles,
    probes: Array,
    bounds: Floats | float,
    count: int,
    threads: int,
) -> Nearest:
    """Finds exactly the nearest hosts in each guest's row of `probes`. `finish` gives the lists.

    All is by position. A negative probe is none. The lower name wins a tie.
    """
    job = Nearest(gauge, hosts, len(guests), threads, count, False, True)
    job.names[: job.size] = names
    job.lists["reduced"], job.lists["name"] = np.reshape(bounds, (-1, 1)), UNNAMED
    job.reach[job.size :][: len(guests)] = gauge.reach(np.asarray(bounds))
    # The first cell leaves a short reach for the others.
    for cells, wanted in ((probes[:, :1], count), (probes[:, 1:], 0)):
        order, counts = group_rows(np.maximum(cells + 1, 0).ravel(), len(hosts.centres) + 1)
        starts = starts_of(counts)[1:]
        probe(job, guests, order // cells.shape[1], _tasks(hosts.cells, starts), wanted)
    return job


def _tasks(cells: Array, starts: Array) -> Array:
    """For tiles of these cells, whose askers begin at `starts`. A run of askers stays in cache."""
    runs = -(-np.diff(starts)[cells] // MOST_ASKERS)
    tiles = np.repeat(np.arange(len(cells)), runs)
    firsts = starts[cells[tiles]] + MOST_ASKERS * (np.arange(len(tiles)) - starts_of(runs)[tiles])
    stops = np.minimum(firsts + MOST_ASKERS, starts[cells[tiles] + 1])
    return np.column_stack([tiles, firsts, stops])[np.argsort(firsts, kind="stable")]
