"""From a caller's arrays and keywords to a cloud, with any fault raised on every rank."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.utils import check_array

from mpi_cluster.base.arrays import Floats, Points, point_type
from mpi_cluster.base.machine import Seat, allowed_cores
from mpi_cluster.base.parameters import INTEGER, NULL
from mpi_cluster.base.run_log import RunLog
from mpi_cluster.base.threads import MAX_THREADS, automatic_threads
from mpi_cluster.errors import ClusteringWarning, UserError
from mpi_cluster.estimators.integers import require_exact
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.parallel.nodes import seats_on_node
from mpi_cluster.points.cloud import Cloud

THREADED_VALUES = 20_000  # with fewer, threads would not repay waking them
LIBRARY_PACKAGES = ("mpi_cluster", "sklearn", "contextlib")  # from a user's call to a warning


@contextmanager
def cloud_of(
    X: Any,
    mpi: Any,
    n_jobs: int | None,
    weights: Any = None,
    check: Callable[..., Any] = check_array,
) -> Iterator[Cloud]:
    """This rank's rows as a cloud, whose warnings are issued when the block ends."""
    with Comm.borrowing(mpi) as comm:
        with agreeing_on_faults(comm):
            n_jobs = (NULL | INTEGER).check("n_jobs", n_jobs)
            points = _points(X, check, may_be_empty=mpi is not None)
            weights = None if weights is None else _weights(weights, len(points))
        shapes = comm.allgather((points.shape[1], weights is None, points.dtype))
        if len({shape[:2] for shape in shapes}) > 1:
            raise UserError("Every rank must give the same columns, and weights or none alike.")
        points = points.astype(point_type(*(shape[2] for shape in shapes)), copy=False)
        threads = _threads(comm, n_jobs, points.size)
        cloud = Cloud(points, comm, comm.starts(len(points)), threads, RunLog(), weights)
        if weights is not None and cloud.total and not comm.total(bool(weights.any())):
            raise UserError("sample_weight is all zero: give at least one non-zero weight.")
        yield cloud
    for text in cloud.log.warnings:
        warn_caller(text, ClusteringWarning)


def warn_caller(text: str, category: type[Warning]) -> None:
    """At the user's own line, however deep in a fit or a pipeline this is."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in LIBRARY_PACKAGES:
        level, frame = level + 1, frame.f_back
    warnings.warn(text, category, stacklevel=level)


def unmasked(given: Any, name: str) -> Any:
    """NumPy's and scikit-learn's conversions would use the fill values under a mask."""
    if isinstance(given, np.ma.MaskedArray) and given.mask.any():
        row = np.nonzero(np.atleast_1d(given.mask))[0][0]
        raise UserError(
            f"Row {row} (counting from 0) of {name} is masked. Remove or fill such rows."
        )
    return given


@contextmanager
def agreeing_on_faults(comm: Comm) -> Iterator[None]:
    """`Comm.agreeing`, for scikit-learn's and NumPy's errors too. One process keeps their types."""
    with comm.agreeing():
        try:
            yield
        except (TypeError, ValueError, OverflowError) as error:
            if comm.size == 1:
                raise
            raise UserError(f"On rank {comm.rank}: {error}") from error


def _points(X: Any, check: Callable[..., Any], may_be_empty: bool) -> Points:
    narrow = isinstance(X, np.ndarray) and point_type(X.dtype) == np.float32
    points: Points = check(
        unmasked(X, "X"),
        dtype=np.float32 if narrow else [np.float64, np.float32],
        order="C",
        ensure_all_finite=False,  # the pipeline does it faster, and names the row
        ensure_min_samples=0 if may_be_empty else 1,
    )
    require_exact(X, points)
    return points if points.flags.aligned else points.copy()


def _weights(given: Any, rows: int) -> Floats:
    weights = np.asarray(unmasked(given, "sample_weight"), np.float64)
    if weights.shape not in ((), (rows,)):
        raise UserError(f"sample_weight has shape {weights.shape}; X has {rows} rows.")
    return np.ascontiguousarray(np.broadcast_to(weights, rows))


@lru_cache(1)
def _seat_on(cores: frozenset[int]) -> Seat:
    """Reading the control groups would take a third of a small fit."""
    return Seat.here()


def _threads(comm: Comm, n_jobs: int | None, values: int) -> int:
    automatic = 1
    if comm.size > 1:
        automatic = automatic_threads(*seats_on_node(comm))
    elif values >= THREADED_VALUES:
        seat = _seat_on(allowed_cores())
        automatic = automatic_threads(seat, [seat])
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, MAX_THREADS)
    return max(automatic + 1 + (n_jobs or -1), 1)
