"""Cells that depend on the points alone: not on their order, the ranks or the processor.

The first centres are the points with the lowest hashes. Steps of k-means on a sample, chosen the
same way, then move them. Every distance that decides is exact, and every sum is of whole numbers.

Cells do not grow with the input. Where the centres are then many, they lie in coarser cells in
turn, and a point is measured only against those in its nearest few. Each rank keeps a range of the
centres, and fetches those that its points need.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, even_starts, starts_of
from mpi_cluster.kernels.points.hashing import splitmix64
from mpi_cluster.kernels.points.sorting import sort_points
from mpi_cluster.kernels.wide import placing
from mpi_cluster.kernels.wide.float32_space import Float32Space
from mpi_cluster.kernels.wide.nearest import ENTRY, UNNAMED
from mpi_cluster.neighbours.probes import lowest_hashes
from mpi_cluster.neighbours.wide.cells import frame_for, keys_of
from mpi_cluster.neighbours.wide.probing import InvertedFile
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.order import in_ranges
from mpi_cluster.parallel.route import Route, fetch
from mpi_cluster.points.space import Space
from mpi_cluster.points.vectors import Vectors

CENTRES = 2.5  # times the root of the points: the cost of centres then balances that of cells
LISTS_IN_CELL = 4  # a cell has room for at least so many lists, on average,
CELL_POINTS = 256  # and otherwise for at most so many points: with fewer, lists miss too much
BRANCHING, COARSE_PROBES = 256, 8  # centres in a coarser cell; and such cells for each point
FRAMING = 512  # points, whose median is the origin to a twentieth of their spread
SAMPLED, STEPS = 8, 2  # points for each centre; and steps of k-means
FINE, WIDEST = 2.0**6, 2.0**14  # offsets are summed in so many parts of the unit, up to so many
PIECE_VALUES = 1 << 21  # of the points, whose residuals are made at a time


@dataclass(frozen=True)
class FixedCells:
    """Every method is collective. Cells that are numbered alike are mostly near each other."""

    space: Space
    frame: tuple[Float32Space, Floats]
    coarser: "FixedCells | None"
    coarse_starts: Ints  # the first centre in each coarser cell, and then the number of centres
    starts: Ints  # the same for each rank
    centres: Floats  # this rank's

    @classmethod
    def for_lists(
        cls, comm: Comm, vectors: Vectors, hashes: Array, space: Space, k: int, threads: int
    ) -> Self | None:
        """None if the points are mostly copies, or float32 cannot hold them."""
        size = min(math.sqrt(comm.total(len(vectors))) / CENTRES, CELL_POINTS)
        share = 1 / max(size, LISTS_IN_CELL * k)
        rows = lowest_hashes(hashes, SAMPLED * share)
        rows = rows[np.unique(hashes[rows], return_index=True)[1]]
        route = Route(comm, hashes[rows] % np.uint64(comm.size), rows, threads)
        hashes, firsts = np.unique(route.forward(hashes), return_index=True)
        sample = vectors.moved(route.forward).take(firsts)
        if (count := comm.total(len(lowest_hashes(hashes, share)))) < 2:
            return None
        few = sample.exact(lowest_hashes(hashes, share * min(FRAMING / count, 1)))
        if (frame := frame_for(comm.concatenate(few), space)) is None:
            return None
        none = cls(space, frame, None, np.zeros(2, int), np.zeros(comm.size + 1, int), few[:0])
        return none._around(comm, sample, hashes, share, threads)

    def _around(
        self, comm: Comm, sample: Vectors, hashes: Array, share: float, threads: int
    ) -> Self:
        """New cells, round the distinct points that are in the lowest `share` of hashes."""
        seeds = lowest_hashes(hashes, share)
        cells = replace(self, starts=comm.starts(len(seeds)), centres=sample.exact(seeds))
        fewer = comm.total(len(lowest_hashes(hashes, share / BRANCHING)))
        if fewer > COARSE_PROBES:  # or else every coarser cell would be probed
            coarser = self._around(comm, sample, hashes, share / BRANCHING, threads)
            cells = replace(cells, coarser=coarser)
        cells = cells._sorted(comm, hashes[seeds], threads)
        sample = sample.take(lowest_hashes(hashes, SAMPLED * share))
        for _ in range(STEPS):
            moved = replace(cells, centres=cells._means(comm, sample, threads))
            cells = moved._sorted(comm, np.arange(*cells.starts[comm.rank :][:2]), threads)
        return cells

    def __len__(self) -> int:
        return int(self.starts[-1])

    def probes(self, comm: Comm, vectors: Vectors, count: int, threads: int) -> tuple[Array, Ints]:
        """For each row: its group's nearest cells, ascending and then -1; and its key.

        A group that has no centre lodges in one cell, whole.
        """
        probes, reduced = self._nearest(comm, vectors, count, threads)
        lodgers = np.flatnonzero(probes[:, 0] < 0)
        groups = vectors.points[lodgers, -1].astype(np.float64).view(np.uint64)
        probes[lodgers, 0] = splitmix64(groups) % np.uint64(len(self))
        return probes, keys_of(probes[:, 0], self.frame[0].reach(reduced))

    def centres_of(self, comm: Comm, cells: Ints) -> Floats:
        return fetch(comm, self.starts, cells, self.centres)

    def _sorted(self, comm: Comm, ties: Array, threads: int) -> Self:
        """With the centres in the order of their coarser cells, or else of a k-d tree."""
        if self.coarser is None:
            centres = comm.concatenate(self.centres)[np.argsort(comm.concatenate(ties))]
            order = sort_points(centres, None, self.space.norm, 0, 0, 1)[1]
            starts = even_starts(len(centres), comm.size)
            own = order[starts[comm.rank] : starts[comm.rank + 1]]
            return replace(self, coarse_starts=starts[[0, -1]], starts=starts, centres=centres[own])
        cells = self.coarser.probes(comm, Vectors(self.centres), 1, threads)[0][:, 0]
        ties = (splitmix64(ties.view(np.uint64)) >> np.uint64(1)).view(np.int64)
        route = in_ranges(comm, keys := cells.astype(np.int64) << 32 | ties >> 31)
        order = np.lexsort((route.forward(ties), route.forward(keys)))
        return replace(
            self,
            coarse_starts=starts_of(comm.sum(np.bincount(cells, minlength=len(self.coarser)))),
            starts=comm.starts(len(order)),
            centres=route.forward(self.centres)[order],
        )

    def _nearest(
        self, comm: Comm, vectors: Vectors, count: int, threads: int
    ) -> tuple[Array, Floats]:
        """The nearest centres, and about how far the first is."""
        if self.coarser is None:
            return self._search(comm, vectors, np.zeros((len(vectors), 1), "i4"), count, threads)
        coarse = self.coarser.probes(comm, vectors, COARSE_PROBES, threads)[0]
        if len(self) * comm.size <= comm.total(len(vectors)):
            return self._search(comm, vectors, coarse, count, threads)
        # A rank would fetch more centres than it has points, unless those lie close together.
        route = in_ranges(comm, coarse[:, 0].astype(np.int64) << 32 | np.arange(len(coarse)))
        vectors, coarse = vectors.moved(route.forward), route.forward(coarse)
        probes, reduced = self._search(comm, vectors, coarse, count, threads)
        return route.back(probes), route.back(reduced)

    def _search(
        self, comm: Comm, vectors: Vectors, coarse: Array, count: int, threads: int
    ) -> tuple[Array, Floats]:
        """`_nearest` within each row's `coarse` cells."""
        lists = np.empty((len(vectors), count), ENTRY)
        lists["reduced"], lists["name"] = self.space.within_group(np.inf), UNNAMED
        order = np.argsort(coarse[:, 0], kind="stable").astype(np.int32)
        for file, names, numbers, alone in self._files(comm, coarse, threads):
            asking = order if alone else order[numbers[coarse[order]].max(axis=1) >= 0]
            for run in vectors.pieces(len(asking), PIECE_VALUES):
                rows = asking[run]
                probes = numbers[coarse[rows]]
                guests = file.guests(vectors.take(rows), probes)
                rows = rows[guests.rows]
                job = file.search(
                    names, guests, probes[guests.rows], lists["reduced"][rows, 0], count
                )
                job.merge(lists, rows, job.finish(order_only=alone))
        names = lists["name"][:, ::-1]
        return np.where(names == UNNAMED, -1, names).astype(np.int32), lists["reduced"][:, -1]

    def _files(
        self, comm: Comm, coarse: Array, threads: int
    ) -> Iterator[tuple[InvertedFile, Ints, Array, bool]]:
        """The centres in the `coarse` cells, in batches that are no larger than a rank's points.

        With each: its hosts' names, each coarser cell's number in it, and whether it is alone.
        """
        sizes = np.diff(self.coarse_starts)
        needed = np.flatnonzero(np.bincount(coarse.ravel() + 1)[1:])
        batches = starts_of(sizes[needed])[:-1] // max(len(coarse), BRANCHING * COARSE_PROBES)
        last = int(batches.max(initial=0))
        for batch in range(comm.most(last) + 1):
            cells, numbers = needed[batches == batch], np.full(len(sizes) + 1, -1, np.int32)
            numbers[cells] = np.arange(len(cells))
            places = np.repeat(numbers[cells], sizes[cells])
            ids = (self.coarse_starts[cells] - starts_of(sizes[cells])[:-1])[places]
            ids += np.arange(len(ids))
            if self.coarser is None:
                centres, hosts = self.frame[1][None], comm.concatenate(self.centres)[ids]
            else:
                centres, hosts = self.coarser.centres_of(comm, cells), self.centres_of(comm, ids)
            # Shuffled, so that a cell's first tile has centres near any point.
            keys = keys_of(places, splitmix64(ids).astype(np.uint32))
            file = InvertedFile.of(self.frame, centres, Vectors(hosts), keys, threads)
            yield file, ids[file.hosts.rows], numbers, last == 0

    def _means(self, comm: Comm, sample: Vectors, threads: int) -> Floats:
        (space32, origin), count = self.frame, len(self.centres)
        cells = self._nearest(comm, sample, 1, threads)[0][:, 0]
        sample, cells = sample.take(np.flatnonzero(cells >= 0)), cells[cells >= 0]
        route = Route.to_holders(comm, self.starts, cells)
        sample = sample.moved(route.forward)
        cells = (route.forward(cells) - self.starts[comm.rank]).astype(np.int32)
        rows = np.arange(len(cells), dtype=np.int32)
        offsets = np.empty((len(rows), space32.width), np.float32)
        lengths = np.empty(len(rows), np.float32)
        placing.fill_residuals(
            space32, sample, rows, cells, self.centres, offsets, lengths, threads
        )
        whole = np.rint(offsets * FINE, out=offsets).clip(-WIDEST, WIDEST, out=offsets)
        sizes, squares = np.bincount(cells, minlength=count).clip(1), np.zeros(count, np.int64)
        np.add.at(squares, cells, np.square(whole).sum(axis=1, dtype=np.int64))
        moves = placing.sums_by_cell(whole, cells, count)[:, : len(origin)] / sizes[:, None]
        variances = squares / sizes - np.square(moves).sum(axis=1)
        unit = FINE * space32.scale
        means, measured = self.centres + moves / unit, self.space.measured(len(origin))
        # A mean of unlike points lies near the middle, where it would draw in all. So, as in
        # spherical k-means, it moves out to where its points are.
        outward = (means - origin)[:, :measured]
        lengths = np.square(outward * unit).sum(axis=1).clip(1)
        means[:, :measured] += outward * (np.sqrt(1 + variances.clip(0) / lengths) - 1)[:, None]
        return np.asarray(means)
