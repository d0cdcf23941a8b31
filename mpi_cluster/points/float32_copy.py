"""float32 stand-ins for points of many columns, with proven bounds on what their distances mean.

A copy is the point less a centre, in units of eps, with the directions of most variance first:
principal components for the Euclidean norm, reordered columns for the others. All that is done in
float64 and keeps distances. Rounding to float32 then moves a copy of length r by at most
r * 2^-24, and a point within reach is about as long; a float32 sum of d terms errs by at most
(d + 3) * 2^-24 of itself. The bounds allow twice each. Only speed depends on the centre and the
directions chosen.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from mpi_cluster.base.arrays import Array, Floats, Points
from mpi_cluster.kernels.points.panels import Panels
from mpi_cluster.kernels.points.sorting import sort_points
from mpi_cluster.points.principal_axes import centred_bulk, principal_axes
from mpi_cluster.points.space import Space

ROUNDING = 2.0**-23
FARTHEST = 1e15  # in eps. Clipping there shortens distances only between points this far out.
SAMPLE = 4096
ORDERING_COLUMNS = 64
PIECE = 1 << 17  # values copied at a time
ROWS_TO_ROTATE = 12  # per column: with fewer, rotating costs more than it saves


class Float32Copy:
    def __init__(self, points: Points, space: Space, limit: float, threads: int) -> None:
        self._points, self._norm, self._threads = points, space.norm, threads
        self._unit = math.sqrt(limit) if space.norm == 0 else limit
        sample = points[:: -(-len(points) // SAMPLE)].astype(np.float64)
        few = sample[:: -(-len(sample) // 255)]
        self._centre = np.partition(few, len(few) // 2, axis=0)[len(few) // 2]
        self._values = np.empty(points.shape, np.float32)
        self._lengths = np.empty(len(points))
        step = -(-PIECE // points.shape[1])
        with _blas().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
            self._directions = self._choose_directions(self._centred(sample))
            pieces = [slice(start, start + step) for start in range(0, len(points), step)]
            list((pool.map if len(pieces) > 1 else map)(self._fill, pieces))

        moved, summed = 2 * ROUNDING * (self._lengths + 2), (points.shape[1] + 3) * ROUNDING
        power = 2 if space.norm == 0 else 1
        self._outer = ((1 + moved) ** power * (1 + summed)).astype(np.float32)
        self._inner = np.where(moved < 1, (1 - moved) ** power * (1 - summed), -1).astype(
            np.float32
        )

    def in_order(self, start: int, stop: int) -> Array:
        """A range of rows, so ordered that nearby points are mostly together."""
        if start == stop:
            return np.empty(0, np.int32)
        leading = np.ascontiguousarray(self._values[start:stop, :ORDERING_COLUMNS])
        return sort_points(leading, None, self._norm, 0, 0, self._threads)[1] + start

    def panels(self, rows: Array) -> Panels:
        return Panels(self._points, self._values, self._inner, self._outer, rows, self._threads)

    def _centred(self, points: Points) -> Floats:
        with np.errstate(over="ignore"):
            centred: Floats = points - self._centre
            centred *= 1 / self._unit
        return centred.clip(-FARTHEST, FARTHEST, out=centred)

    def _choose_directions(self, sample: Floats) -> Array:
        """A rotation matrix, or an order of the columns."""
        sample = centred_bulk(sample)[0]
        if self._norm == 0 and len(self._points) >= ROWS_TO_ROTATE * sample.shape[1]:
            return principal_axes(sample, sample.shape[1])[0]
        return np.argsort(-sample.var(axis=0))

    def _fill(self, rows: slice) -> None:
        centred, directions = self._centred(self._points[rows]), self._directions
        turned = centred @ directions if directions.ndim == 2 else centred.take(directions, axis=1)
        self._values[rows] = turned
        if self._norm == 0:
            self._lengths[rows] = np.sqrt(np.einsum("ij,ij->i", centred, centred))
        else:
            self._lengths[rows] = np.abs(centred).sum(axis=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()
