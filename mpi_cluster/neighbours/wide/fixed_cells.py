"""Cells that depend on the points alone: not on their order, the ranks or the processor.

The first centres are the points with the lowest hashes. Steps of k-means on a sample, chosen the
same way, then move them. Every nearest centre is exact, and every sum is of whole numbers.
"""

import math
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.kernels.points.sorting import sort_points
from mpi_cluster.kernels.wide import placing
from mpi_cluster.kernels.wide.nearest import UNNAMED
from mpi_cluster.neighbours.wide.cells import Cells, frame_for, keys_of
from mpi_cluster.neighbours.wide.probing import nearest_in_cells
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.sampling import splitmix64
from mpi_cluster.points.space import Space
from mpi_cluster.points.vectors import Vectors

CENTRES = 2.5  # times the root of the points: the cost of centres then balances that of cells
LISTS_IN_CELL = 4  # a cell has room for at least so many lists, on average
SAMPLED, STEPS = 8, 2  # points for each centre; and steps of k-means
FINE, WIDEST = 2.0**6, 2.0**14  # offsets are summed in so many parts of the unit, up to so many
PIECE_VALUES = 1 << 21


@dataclass(frozen=True)
class FixedCells(Cells):
    @classmethod
    def for_lists(
        cls, comm: Comm, vectors: Vectors, hashes: Array, space: Space, k: int, threads: int
    ) -> "FixedCells | None":
        """None if the points are mostly copies, or float32 cannot hold them. Collective."""
        total = comm.total(len(vectors))
        share = min(CENTRES / math.sqrt(total), 1 / (LISTS_IN_CELL * k))
        sample = np.flatnonzero(hashes < SAMPLED * share * 2.0**64)
        firsts = sample[hashes[sample] < share * 2.0**64]
        firsts = firsts[np.unique(hashes[firsts], return_index=True)[1]]
        order = np.unique(comm.concatenate(hashes[firsts]), return_index=True)[1]
        centres = comm.concatenate(vectors.exact(firsts))[order]
        frame = frame_for(centres, space) if len(centres) > 1 else None
        if frame is None:
            return None
        cells = cls(*frame, centres, math.inf, math.inf)
        seen = vectors.take(sample)
        for _ in range(STEPS):
            cells = replace(cells, centres=cells._means(comm, seen, space, threads))
        order = sort_points(cells.centres, None, space.norm, 0, 0, 1)[1]
        return replace(cells, centres=cells.centres[order])

    def probes(
        self, vectors: Vectors, space: Space, count: int, threads: int
    ) -> tuple[Array, Ints]:
        """For each row: its group's nearest cells, ascending and then -1; and its key.

        A group that has no centre lodges in one cell, whole.
        """
        probes, reduced = self._nearest(vectors, space, count, threads)
        lodgers = np.flatnonzero(probes[:, 0] < 0)
        groups = vectors.points[lodgers, -1].astype(np.float64).view(np.uint64)
        probes[lodgers, 0] = splitmix64(groups) % np.uint64(len(self.centres))
        return probes, keys_of(probes[:, 0], self.gauge.reach(reduced))

    def _nearest(
        self, vectors: Vectors, space: Space, count: int, threads: int
    ) -> tuple[Array, Floats]:
        """The nearest centres, and about how far the first is."""
        whole = replace(self, centres=self.origin[None])
        # Shuffled, so that the first tile has centres near any point.
        keys = (splitmix64(np.arange(len(self.centres))) >> np.uint64(32)).view(np.int64)
        hosts, bound = whole.copy(Vectors(self.centres), keys, threads), space.within_group(np.inf)
        probes, reduced = np.empty((len(vectors), count), np.int32), np.empty(len(vectors))
        for run in vectors.pieces(len(vectors), PIECE_VALUES):
            piece = vectors.moved(itemgetter(run))
            guests = whole.copy(piece, np.arange(len(piece)), threads)
            cell = np.zeros((len(guests), 1), np.int32)
            lists = nearest_in_cells(
                self.gauge, hosts, hosts.rows, guests, cell, bound, count, threads
            ).finish(order_only=True)[:, ::-1]
            probes[run] = np.where(lists["name"] == UNNAMED, -1, lists["name"])
            reduced[run] = lists["reduced"][:, 0]
        return probes, reduced

    def _means(self, comm: Comm, sample: Vectors, space: Space, threads: int) -> Floats:
        cells, count = self._nearest(sample, space, 1, threads)[0][:, 0], len(self.centres)
        rows = np.flatnonzero(cells >= 0).astype(np.int32)
        offsets = np.empty((len(rows), self.gauge.width), np.float32)
        lengths = np.empty(len(rows), np.float32)
        placing.copy_rows(
            self.gauge, sample, rows, cells[rows], self.centres, offsets, lengths, threads
        )
        whole = np.rint(offsets * FINE, out=offsets).clip(-WIDEST, WIDEST, out=offsets)
        sums = comm.sum(placing.sums_by_cell(whole, cells[rows], count).astype(np.int64))
        sizes = comm.sum(np.bincount(cells[rows], minlength=count)).clip(1)
        squares = np.zeros(count, np.int64)
        np.add.at(squares, cells[rows], np.square(whole).sum(axis=1, dtype=np.int64))
        moves = sums[:, : self.centres.shape[1]] / sizes[:, None]
        variances = comm.sum(squares) / sizes - np.square(moves).sum(axis=1)
        unit = FINE * self.gauge.scale
        means, measured = self.centres + moves / unit, space.measured(moves.shape[1])
        # A mean of unlike points lies near the middle, where it would draw in all. So, as in
        # spherical k-means, it moves out to where its points are.
        outward = (means - self.origin)[:, :measured]
        lengths = np.square(outward * unit).sum(axis=1).clip(1)
        means[:, :measured] += outward * (np.sqrt(1 + variances.clip(0) / lengths) - 1)[:, None]
        return np.asarray(means)
