"""The scale and the metric that a sample's columns call for."""

import math
from collections.abc import Sequence

import numpy as np

from mpi_cluster.base.arrays import Bools, Floats
from mpi_cluster.base.wording import listing, words_of
from mpi_cluster.methods.auto.trial import Trial
from mpi_cluster.methods.peaks.method import PeakClimbing
from mpi_cluster.methods.snn.metric import EMBEDDING_COLUMNS, may_be_embeddings
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.column_scales import SWAMPED
from mpi_cluster.points.coordinate_names import POINT_ARRAYS, named_coordinates
from mpi_cluster.points.extent import bulk_of
from mpi_cluster.points.space import MANY_COLUMNS

FEWEST_POINTS = 16  # that tell a column's spread
FEWEST_COLUMNS = 32  # that models give
ONE_LENGTH = 1.01  # vectors that were normalised, even in float16, differ by less
ALIKE = 2  # lengths or spreads within this factor
ERRORS = 4  # standard ones: chance takes no column of a hundred so far


def unlike_units(points: Floats, names: Sequence[str], method: PeakClimbing) -> str | None:
    """Why the columns should be standardised; None if they should stay as they are."""
    count, dims = points.shape
    if count < FEWEST_POINTS or _are_coordinates(names):
        return None
    with np.errstate(all="ignore"):
        deviations = points.std(axis=0)
    if not np.isfinite(deviations).all() or _are_components(points):
        return None
    varying = deviations > 0
    swamped = varying & (deviations < deviations.max() / SWAMPED)
    if swamped.any():  # gaps and outliers widen a column's deviation, but not its bulk
        bulks = np.array([bulk_of(np.unique(column)) for column in points.T])
        swamped &= bulks < bulks.max() / SWAMPED
    # One thin column of three may be a height, and among many a few always are thin.
    unnamed = len({frozenset(words_of(name)) for name in names}) < 2
    needed = varying.sum() / 2 if dims >= MANY_COLUMNS or (unnamed and dims <= 3) else 1
    if swamped.sum() < max(needed, 1):
        return None
    if _are_round(points, Trial.of(points, method), swamped):
        return None
    named = np.array(names or [f"column {axis}" for axis in range(dims)])
    return (
        f"{named[deviations.argmax()]} has over {SWAMPED} times the spread of "
        f"{listing(named[swamped].tolist())}"
    )


def are_embeddings(cloud: Cloud, points: Floats) -> bool:
    """Whether only the directions of the rows count. `points` are its sample. Collective."""
    if len(points) < FEWEST_POINTS or not may_be_embeddings(cloud, FEWEST_COLUMNS):
        return False
    short, long = np.quantile(np.linalg.norm(points, axis=1), [0.1, 0.9])
    likely = bool(cloud.dims >= EMBEDDING_COLUMNS or long < ONE_LENGTH * short)
    if long < ALIKE * short:
        return likely
    # Lengths that differ may blur the clusters, or be all that parts them.
    plain, turned = (
        Trial.of(points, PeakClimbing(metric=it)).clear_clusters for it in ("euclidean", "cosine")
    )
    return likely if turned == plain else turned > plain


def _are_round(points: Floats, trial: Trial, swamped: Bools) -> bool:
    """Whether the usual cluster is about as wide in the thin columns as in the others.

    Then the columns share a unit, and it is only the clusters that lie in a row.
    """
    if trial.count < 2:
        return False
    within = np.median([points[trial.labels == it].std(axis=0) for it in range(trial.count)], 0)
    wide, thin = within[~swamped].max(), np.median(within[swamped])
    return bool(max(wide, thin) < math.sqrt(SWAMPED) * min(wide, thin))


def _are_coordinates(names: Sequence[str]) -> bool:
    of_array = 0 < len(names) <= 3 and all(words_of(name) & POINT_ARRAYS for name in names)
    return of_array or bool(named_coordinates(dict.fromkeys(names, 1)))


def _are_components(points: Floats) -> bool:
    """Principal components are centred, and come in order of falling spread. They share a unit."""
    deviations, dims = points.std(axis=0), points.shape[1]
    error = ERRORS / np.sqrt(len(points))  # of a mean or deviation, as a share of the deviation
    centred = (np.abs(points.mean(axis=0)) <= error * deviations).all()
    falling = (np.diff(deviations) <= error * deviations[1:]).all()
    return bool(dims > 3 and centred and falling and deviations[0] > ALIKE * deviations[-1])
