"""Searches that *probe* a few cells for each point. Not collective."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, starts_of
from mpi_cluster.kernels.base.columns import group_rows
from mpi_cluster.kernels.wide.float32_space import Float32Space
from mpi_cluster.kernels.wide.nearest import UNNAMED, Nearest
from mpi_cluster.kernels.wide.probing import probe
from mpi_cluster.neighbours.wide.cells import VoronoiCells
from mpi_cluster.neighbours.wide.tiles import Tiles
from mpi_cluster.points.vectors import Vectors

MOST_ASKERS = 1024  # in a task


@dataclass(frozen=True)
class InvertedFile:
    """Points, the *hosts*, in some cells that are numbered from 0. A negative probe is none."""

    cells: VoronoiCells  # with one more at the origin, for guests that probe none
    hosts: Tiles
    threads: int

    @classmethod
    def of(
        cls,
        frame: tuple[Float32Space, Floats],
        centres: Floats,
        hosts: Vectors,
        keys: Ints,
        threads: int,
    ) -> Self:
        cells = VoronoiCells(*frame, np.vstack([centres, frame[1]]), math.inf, math.inf)
        return cls(cells, cells.tiled(hosts, keys, threads), threads)

    def guests(self, vectors: Vectors, probes: Array) -> Tiles:
        """Each is copied as an offset from the first cell that it probes."""
        homes = probes[np.arange(len(probes)), (probes >= 0).argmax(axis=1)].astype(np.int64)
        return self.cells.tiled(vectors, homes % len(self.cells.centres) << 32, self.threads)

    def search(
        self, names: Array, guests: Tiles, probes: Array, bounds: Floats | float, count: int
    ) -> Nearest:
        """Finds exactly the nearest hosts in each guest's row of `probes`, which `finish` gives.

        All is by position. The lower name wins a tie.
        """
        space32 = self.cells.space32
        job = Nearest(space32, self.hosts, len(guests), self.threads, count, False, True)
        job.names[: job.size] = names
        job.lists["reduced"], job.lists["name"] = np.reshape(bounds, (-1, 1)), UNNAMED
        job.reach[job.size :][: len(guests)] = space32.reach(np.asarray(bounds))
        # The first cell leaves a short reach for the others.
        for cells, wanted in ((probes[:, :1], count), (probes[:, 1:], 0)):
            order, counts = group_rows((cells + 1).ravel(), len(self.cells.centres) + 1)
            tasks = _tasks(self.hosts.cells, starts_of(counts)[1:])
            probe(job, guests, order // cells.shape[1], tasks, wanted)
        return job


def _tasks(cells: Array, starts: Array) -> Array:
    """For tiles of these cells, whose askers begin at `starts`. A run of askers stays in cache."""
    runs = -(-np.diff(starts)[cells] // MOST_ASKERS)
    tiles = np.repeat(np.arange(len(cells)), runs)
    firsts = starts[cells[tiles]] + MOST_ASKERS * (np.arange(len(tiles)) - starts_of(runs)[tiles])
    stops = np.minimum(firsts + MOST_ASKERS, starts[cells[tiles] + 1])
    return np.column_stack([tiles, firsts, stops])[np.argsort(firsts, kind="stable")]
