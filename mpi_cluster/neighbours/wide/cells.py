"""Voronoi cells, which part clumps in many columns where no cut along an axis can."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints
from mpi_cluster.kernels.wide import placing
from mpi_cluster.kernels.wide.float32_space import Float32Space
from mpi_cluster.neighbours.wide import turning
from mpi_cluster.neighbours.wide.centres import Centres
from mpi_cluster.neighbours.wide.tiles import Tiles, cut_into_tiles
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.space import Space
from mpi_cluster.points.vectors import Vectors

JUDGED_POINTS = 20_000  # with fewer, a sample says little of how a tree would do
SAMPLE = 64  # points, for a unit that need only be right within many powers of two
DETOUR = 2  # times as far as its nearest centre, a stray may be from that of the strays
UNITS = 1e-100, 1e100  # beyond these, float64 itself may lose a square
WIDEST = 1e9  # times the unit, either way: the squares of much more would not fit float32


@dataclass(frozen=True)
class VoronoiCells:
    """The same on every rank. They hold no communicator."""

    space32: Float32Space
    origin: Floats
    centres: Floats  # nearby ones are mostly together
    usual_distance: float  # of a point from its centre, in the unit of `space32`
    stray_distance: float  # if finite, the first cell takes the points that are farther from all
    turn: Array | None = None  # of the residuals: see `turning`
    merged: int = 1  # so many in a row make one cell of the tiles, round the first one's centre

    @classmethod
    def of(cls, comm: Comm, vectors: Vectors, space: Space, threads: int) -> "VoronoiCells | None":
        """None if the tree suits the points better. Collective."""
        total = comm.total(len(vectors))
        count = -(-SAMPLE * len(vectors) // total)
        rows = np.random.default_rng(comm.rank).integers(len(vectors) or 1, size=count)
        if (frame := frame_for(comm.concatenate(vectors.exact(rows)), space)) is None:
            return None
        space32, origin = frame
        centres = Centres(comm, vectors, space32, origin, threads)
        if total >= JUDGED_POINTS and centres.suit_a_tree():
            return None
        usual_distance, stray_distance = centres.improve()
        return cls(space32, origin, centres.points, usual_distance, stray_distance)

    def keys(self, vectors: Vectors, threads: int) -> Array:
        """For each row, an int64 with its cell in the high half, and its distance in the low."""

        def nearest(rows: Array, centres: Floats, guess: float) -> tuple[Array, Array]:
            return placing.nearest_centres(
                self.space32, vectors, rows.astype(np.int32), centres, self.origin, guess, threads
            )

        cells, distances = nearest(np.arange(len(vectors)), self.centres, self.usual_distance)
        # One stray would spoil the margins of a clump's tile.
        strays = np.flatnonzero(distances > self.stray_distance)
        instead = nearest(strays, self.centres[:1], np.inf)[1]
        moved = instead < DETOUR * distances[strays]
        cells[strays[moved]], distances[strays[moved]] = 0, instead[moved]
        return keys_of(cells, distances)

    def place(self, vectors: Vectors, keys: Array, limit: float, threads: int) -> Tiles:
        """For searches up to about `limit`."""
        tiles = self.tiled(vectors, keys, threads)
        tiles = replace(tiles, margins=np.empty((len(tiles.cells), len(tiles.centres)), np.float32))
        placing.fill_margins(
            self.space32, tiles, float(self.space32.reach(np.array(limit))), threads
        )
        return tiles

    def tiled(self, vectors: Vectors, keys: Array, threads: int) -> Tiles:
        """With no margins. Each cell goes outward, so strays share few panels."""
        rows = np.argsort(keys).astype(np.int32)
        cells = (keys[rows] >> 32).astype(np.int32) // self.merged
        residuals = np.empty((len(rows), self.space32.width), np.float32)
        lengths, lost = np.empty(len(rows), np.float32), np.zeros(len(rows))
        centres, turn = np.ascontiguousarray(self.centres[:: self.merged]), self.turn

        def fill(source: Vectors, taken: Array, at: slice, threads: int) -> None:
            placing.fill_residuals(
                self.space32, source, taken, cells[at], centres, residuals[at], lengths[at], threads
            )

        def fill_turned(at: slice) -> None:
            assert turn is not None
            points, lost[at] = turning.turned(vectors.exact(rows[at]), self.origin, turn)
            fill(Vectors(points), np.arange(len(points), dtype=np.int32), at, 1)

        if turn is None:
            fill(vectors, rows, slice(None), threads)
        else:
            with turning.one_blas_thread(), ThreadPoolExecutor(threads) as pool:
                centres = turning.turned(centres, self.origin, turn)[0]
                list(pool.map(fill_turned, vectors.pieces(len(rows))))
        if (periods := self.space32.periods) is not None:
            lost += 2.0**-48 * periods[periods < np.inf].sum()
        starts, tile_cells = cut_into_tiles(np.bincount(cells, minlength=1))
        margins = np.empty((len(tile_cells), 0), np.float32)
        slacks = placing.slacks_of(lengths, lost * self.space32.scale)
        return Tiles(
            vectors, centres, rows, residuals, lengths, slacks, starts, tile_cells, margins
        )


def keys_of(cells: Array, distances: Array) -> Ints:
    return np.asarray(cells.astype(np.int64) << 32 | distances.view(np.uint32))


def frame_for(sample: Floats, space: Space) -> tuple[Float32Space, Floats] | None:
    """The float32 space for such points and its origin, if float32 can hold them."""
    halves = sample / 2  # whose differences cannot overflow
    origin = 2 * np.sort(halves, axis=0)[len(halves) // 2]
    if (unit := _unit_for(np.abs(halves - origin / 2))) is None:
        return None
    scale = math.ldexp(1, -math.frexp(unit)[1])
    return Float32Space(space.norm, sample.shape[1], space.periods, scale), origin


def _unit_for(offsets: Floats) -> float | None:
    """A length in which float32 holds both a sample's usual offsets and its widest, if any does."""
    most = 7 * len(offsets) // 8  # a few outliers may lie anywhere
    usual = float(np.median(offsets[offsets > 0])) if offsets.any() else 1.0
    unit = max(usual, float(np.sort(offsets.max(axis=1))[most]) / WIDEST)
    return unit if UNITS[0] < unit < min(UNITS[1], WIDEST * usual) else None
