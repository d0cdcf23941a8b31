"""Puts the directions of most variance first, so that the filter's sums can stop sooner."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np

from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.vectors import Vectors

PAIRS_PER_COLUMN, PAIRS_AT_ONCE = 16, 256  # enough for rough axes; few enough for the cache
GAIN = 0.9  # the variance's mean column must come down to this share


def best_turn(comm: Comm, vectors: Vectors, may_rotate: bool) -> Array | None:
    """Principal axes, or else an order of the columns; None if it gains little. Collective."""
    dims, random = vectors.points.shape[1], np.random.default_rng(comm.rank)
    # Axes flatter the pairs that they came from, so other pairs judge them.
    scatters = np.zeros((2, dims, dims) if may_rotate else (2, dims))
    count = min(PAIRS_PER_COLUMN * dims // comm.size + 2, len(vectors))
    with one_blas_thread(), np.errstate(all="ignore"):
        for start in range(0, count, PAIRS_AT_ONCE):
            ends = random.integers(len(vectors), size=(2, min(count - start, PAIRS_AT_ONCE)))
            gaps = vectors.exact(ends[0]) - vectors.exact(ends[1])
            gaps /= np.linalg.norm(gaps, axis=1)[:, None]
            gaps = gaps[np.isfinite(gaps).all(axis=1)]
            for scatter, half in zip(scatters, np.array_split(gaps, 2), strict=True):
                scatter += half.T @ half if may_rotate else np.square(half).sum(axis=0)
        scatters = comm.sum(scatters)
        return comm.broadcast(None if comm.rank else _judged(*scatters))


def _judged(scatter: Floats, trial: Floats) -> Array | None:
    if scatter.ndim == 1:
        turn: Array = np.argsort(-scatter)
        before, after = trial, trial[turn]
    else:
        turn = np.ascontiguousarray(np.linalg.eigh(scatter)[1][:, ::-1])
        before, after = trial.diagonal(), (trial @ turn * turn).sum(axis=0)
    places = np.arange(len(turn)) + 1
    return turn if after @ places < GAIN * before @ places else None


def turned(points: Floats, origin: Floats, turn: Array) -> tuple[Floats, Floats]:
    """The points in the new coordinates, and how far rounding may have moved each."""
    if turn.ndim == 1:
        return points.take(turn, axis=1), np.zeros(len(points))
    with np.errstate(all="ignore"):
        centred = points - origin
        lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred))
        centred[lengths == np.inf] = 0  # as good as anywhere, for an infinite error
        return centred @ turn, lengths * (len(turn) + 2) ** 1.5 * 2.0**-52


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS's own threads would spin after each product, on the cores that the kernels need."""
    limiter: AbstractContextManager[Any] = _libraries().limit(limits=1, user_api="blas")
    return limiter


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController  # takes time to load

    return ThreadpoolController()
