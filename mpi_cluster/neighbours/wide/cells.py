"""Voronoi cells, which part clumps in many columns where no cut along an axis can."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.kernels.wide import placing
from mpi_cluster.kernels.wide.gauge import Gauge
from mpi_cluster.neighbours.wide import turning
from mpi_cluster.neighbours.wide.centres import Centres
from mpi_cluster.neighbours.wide.tiles import Tiles, cut_into_tiles
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.space import Space
from mpi_cluster.points.vectors import Vectors

JUDGED_POINTS = 20_000  # with fewer, a sample says little of how a tree would do
SAMPLE = 64
DETOUR = 2  # times as far as its nearest centre, a stray may be from that of the strays
UNITS = 1e-100, 1e100  # beyond these, float64 itself may lose a square
WIDEST = 1e9  # times the unit, either way: the squares of much more would not fit float32


@dataclass(frozen=True)
class Cells:
    """The same on every rank. They hold no communicator."""

    gauge: Gauge
    origin: Floats
    centres: Floats  # nearby ones are mostly together
    usual_distance: float  # of a point from its centre, in the gauge's unit
    stray_distance: float  # if finite, the first cell takes the points that are farther from all
    turn: Array | None = None  # of the copies: see `turning`
    merged: int = 1  # so many in a row make one cell of the tiles, round the first one's centre

    @classmethod
    def of(cls, comm: Comm, vectors: Vectors, space: Space, threads: int) -> "Cells | None":
        """None if the tree suits the points better. Collective."""
        total = comm.total(len(vectors))
        count = -(-SAMPLE * len(vectors) // total)
        rows = np.random.default_rng(comm.rank).integers(len(vectors) or 1, size=count)
        if (frame := frame_for(comm.concatenate(vectors.exact(rows)), space)) is None:
            return None
        gauge, origin = frame
        centres = Centres(comm, vectors, gauge, origin, threads)
        if total >= JUDGED_POINTS and centres.suit_a_tree():
            return None
        usual_distance, stray_distance = centres.improve()
        return cls(gauge, origin, centres.points, usual_distance, stray_distance)

    def keys(self, vectors: Vectors, threads: int) -> Array:
        """For each row, an int64 with its cell in the high half, and its distance in the low."""

        def nearest(rows: Array, centres: Floats, guess: float) -> tuple[Array, Array]:
            return placing.nearest_centres(
                self.gauge, vectors, rows.astype(np.int32), centres, self.origin, guess, threads
            )

        cells, distances = nearest(np.arange(len(vectors)), self.centres, self.usual_distance)
        # One stray would spoil the leans of a clump's tile.
        strays = np.flatnonzero(distances > self.stray_distance)
        instead = nearest(strays, self.centres[:1], np.inf)[1]
        moved = instead < DETOUR * distances[strays]
        cells[strays[moved]], distances[strays[moved]] = 0, instead[moved]
        return keys_of(cells, distances)

    def place(self, vectors: Vectors, keys: Array, limit: float, threads: int) -> Tiles:
        """For searches up to about `limit`."""
        tiles = self.copy(vectors, keys, threads)
        tiles = replace(tiles, leans=np.empty((len(tiles.cells), len(tiles.centres)), np.float32))
        placing.fill_leans(self.gauge, tiles, float(self.gauge.reach(np.array(limit))), threads)
        return tiles

    def copy(self, vectors: Vectors, keys: Array, threads: int) -> Tiles:
        """With no leans. Each cell goes outward, so strays share few panels."""
        rows = np.argsort(keys).astype(np.int32)
        cells = (keys[rows] >> 32).astype(np.int32) // self.merged
        copies = np.empty((len(rows), self.gauge.width), np.float32)
        lengths, lost = np.empty(len(rows), np.float32), np.zeros(len(rows))
        centres, turn = np.ascontiguousarray(self.centres[:: self.merged]), self.turn

        def copy(source: Vectors, taken: Array, at: slice, threads: int) -> None:
            placing.copy_rows(
                self.gauge, source, taken, cells[at], centres, copies[at], lengths[at], threads
            )

        def copy_turned(at: slice) -> None:
            assert turn is not None
            points, lost[at] = turning.turned(vectors.exact(rows[at]), self.origin, turn)
            copy(Vectors(points), np.arange(len(points), dtype=np.int32), at, 1)

        if turn is None:
            copy(vectors, rows, slice(None), threads)
        else:
            with turning.one_blas_thread(), ThreadPoolExecutor(threads) as pool:
                centres = turning.turned(centres, self.origin, turn)[0]
                list(pool.map(copy_turned, vectors.pieces(len(rows))))
        if (periods := self.gauge.periods) is not None:
            lost += 2.0**-48 * periods[periods < np.inf].sum()
        starts, tile_cells = cut_into_tiles(np.bincount(cells, minlength=1))
        leans = np.empty((len(tile_cells), 0), np.float32)
        slacks = placing.slacks_of(lengths, lost * self.gauge.scale)
        return Tiles(vectors, centres, rows, copies, lengths, slacks, starts, tile_cells, leans)


def keys_of(cells: Array, distances: Array) -> Ints:
    return np.asarray(cells.astype(np.int64) << 32 | distances.view(np.uint32))


def frame_for(sample: Floats, space: Space) -> tuple[Gauge, Floats] | None:
    """The gauge and the origin for float32 copies of such points, if it can hold them."""
    halves = sample / 2  # whose differences cannot overflow
    origin = 2 * np.sort(halves, axis=0)[len(halves) // 2]
    if (unit := _unit_for(np.abs(halves - origin / 2))) is None:
        return None
    scale = math.ldexp(1, -math.frexp(unit)[1])
    return Gauge(space.norm, sample.shape[1], space.periods, scale), origin


def _unit_for(offsets: Floats) -> float | None:
    """A length in which float32 holds both a sample's usual offsets and its widest, if any does."""
    most = 7 * len(offsets) // 8  # a few outliers may lie anywhere
    usual = float(np.median(offsets[offsets > 0])) if offsets.any() else 1.0
    unit = max(usual, float(np.sort(offsets.max(axis=1))[most]) / WIDEST)
    return unit if UNITS[0] < unit < min(UNITS[1], WIDEST * usual) else None
