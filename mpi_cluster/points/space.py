"""Metrics. Each becomes one of three norms, on coordinates that may be embedded or periodic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points
from mpi_cluster.errors import RowError, UserError
from mpi_cluster.kernels.points.embedding import on_sphere, row_lengths, unit_rows
from mpi_cluster.points.cloud import Cloud

Length = TypeVar("Length", float, Floats)

EARTH_RADIUS = 6_371_008.8  # metres
NORMS = ("euclidean", "manhattan", "chebyshev")
METRICS = (*NORMS, "cosine", "haversine", "geographic")
# For latitude and longitude: a half turn in the columns' unit, and the radius in eps's unit.
SPHERES = {"haversine": (math.pi, 1.0), "geographic": (180.0, EARTH_RADIUS)}
# Kernels find the nearest image of points up to this many periodic boxes apart.
MOST_SPAN = 1.5
MANY_COLUMNS = 12  # from here up, cells part points sooner than a tree of boxes
PLANAR = (2, 3)  # the numbers of columns of which the first two are taken for a map
PAST_ANY_CHORD = 5.0  # squared, between unit vectors
# float32 rounds a right angle in radians upwards.
ANGLE_SLACK = 1 + 1e-6

BOX_ROUNDING = 1e-4  # a side as people type it
BOX_OVERHANG = 1.1  # particles may lie a little outside their box


@dataclass(frozen=True)
class Space:
    """Kernels work with *reduced* distances between embedded points: for Euclidean, squared."""

    metric: str = "euclidean"
    periods: tuple[float, ...] | None = None  # box length per column; infinite for an open axis
    # From `extra_axes`:
    extra: int = 0  # how many of the last axes stand for groups and time
    apart: float = math.inf  # from this reduced distance up, points are in different groups
    window: tuple[float, ...] = ()  # along the last axis, or the sum of two: the time's
    grain: float = 0  # the length of the second of two

    def measured(self, dims: int) -> int:
        """How many of the embedded axes are the metric's."""
        return dims - self.extra

    @property
    def norm(self) -> int:
        """The kernels' number for the norm."""
        return NORMS.index(self.metric) if self.metric in NORMS else 0

    def scaled(self, scale: Floats | None) -> "Space":
        """The space of points whose columns were multiplied by `scale`."""
        if scale is not None and self.metric in SPHERES:
            raise UserError(f"metric {self.metric} needs true angles. Remove the scale.")
        if scale is None or self.periods is None:
            return self
        return Space(self.metric, tuple((np.array(self.periods) * scale).tolist()))

    def check_box(self, box: Sequence[float], cloud: Cloud) -> None:
        """Refuse periods that the file's own box and the points both contradict. Collective.

        The box alone proves nothing, since it may be in another unit than the points.
        """
        if self.periods is None or not box or not cloud.total:
            return
        lower, upper = cloud.bounds
        for period, side, span in zip(self.periods, box, (upper - lower).tolist(), strict=True):
            if math.isinf(period) or math.isclose(period, side, rel_tol=BOX_ROUNDING):
                continue
            nearer_the_box = abs(span - side) < abs(span - period)
            if (nearer_the_box or span > BOX_OVERHANG * period) and span <= BOX_OVERHANG * side:
                raise UserError(
                    f"method.periodic is {period:g}, but the file's BoxSize is {side:.10g} and the "
                    f"points span {span:g}. Set method.periodic to {side:.10g}."
                )

    def check_eps(self, eps: float) -> None:
        if self.periods is not None and eps > min(self.periods) / 2:
            raise UserError(
                f"eps {eps:g} is more than half the periodic box ({min(self.periods):g}), so a "
                "point would meet two images of another. Lower eps, or check its units."
            )

    def reduced(self, eps: float) -> float:
        """The greatest reduced distance between neighbours."""
        if self.metric in SPHERES:
            angle = eps / SPHERES[self.metric][1]
            return (2 * math.sin(angle / 2)) ** 2 if angle < math.pi else PAST_ANY_CHORD
        if self.metric == "cosine":
            return 2 * eps if eps < 2 else PAST_ANY_CHORD
        return eps * eps if self.metric == "euclidean" else eps

    def within_group(self, reduced: float) -> float:
        """A limit that takes in the same points of a group, and none of any other."""
        return min(reduced, 0.75 * self.apart)

    def distance(self, reduced: Array) -> Floats:
        """Reduced distances in the unit of eps. Between groups, they are infinite."""
        if self.apart < math.inf:
            within = Space(self.metric).distance(reduced)
            return np.where(reduced < self.apart, within, math.inf)
        if self.metric in SPHERES:
            half_chord = np.minimum(np.sqrt(reduced) / 2, 1)
            return np.asarray(2 * SPHERES[self.metric][1] * np.arcsin(half_chord))
        if self.metric == "euclidean":
            return np.asarray(np.sqrt(reduced))
        return reduced / 2 if self.metric == "cosine" else reduced

    def reach(self, reduced: Length) -> Length:
        """How far apart two neighbours can be along one embedded axis, rounded well up."""
        # Squares of less than 1e-160 vanish, which makes such points neighbours.
        return (reduced**0.5 + 1e-160 if self.norm == 0 else reduced) * (1 + 1e-12)

    def halo_reach(self, reduced: float) -> float:
        """`reach`, along a time's axes too."""
        return max(self.reach(reduced), sum(self.window) + self.grain)

    def least_reduced(self, gaps: Floats) -> Floats:
        """In place: the least reduced distance of points so far apart along one embedded axis."""
        with np.errstate(over="ignore"):
            return np.multiply(gaps, gaps, out=gaps) if self.norm == 0 else gaps

    def axis_periods(self, dims: int) -> Floats:
        """Of the embedded axes; infinite where they are open."""
        return np.array(self.periods or [math.inf] * dims)

    def circles(self, dims: int) -> Floats:
        """The length after which each input column wraps round; infinite where it does not."""
        if self.metric in SPHERES:
            return np.array([math.inf, 2 * SPHERES[self.metric][0]])
        return self.axis_periods(dims)

    def embed(self, cloud: Cloud, lazily: bool = False) -> Cloud:
        """The cloud in the coordinates that the kernels measure. Collective.

        If `lazily`, long directions are left undivided, and only its `vectors` are right.
        """
        if self.metric in SPHERES:
            self._check_angles(cloud)
            radians = math.pi / SPHERES[self.metric][0]
            return cloud.with_points(on_sphere(cloud.points, radians, cloud.threads))
        if self.metric == "cosine":
            return _directions(cloud, lazily and cloud.dims >= MANY_COLUMNS)
        if self.periods is not None:
            return cloud.with_points(_wrapped(cloud, np.array(self.periods)))
        return cloud

    def embed_beside(self, cloud: Cloud, bounds: tuple[Floats, Floats]) -> Cloud:
        """`embed` lazily, and move by whole boxes to be in range of others' `bounds`."""
        cloud = self.embed(cloud, lazily=True)
        if self.periods is None:
            return cloud
        queries, (lower, upper), periods = cloud.points, bounds, np.array(self.periods)
        rows, axes = np.nonzero(np.maximum(queries - lower, upper - queries) > MOST_SPAN * periods)
        moved = queries.astype(np.float64) if len(rows) else queries
        if len(rows):
            offsets = moved[rows, axes] - (lower[axes] + upper[axes]) / 2
            moved[rows, axes] -= np.round(offsets / periods[axes]) * periods[axes]
        return cloud.with_points(moved)

    def _check_angles(self, cloud: Cloud) -> None:
        half_turn = SPHERES[self.metric][0]
        most = np.array([half_turn / 2, 2 * half_turn]) * ANGLE_SLACK
        lower, upper = cloud.bounds
        if (lower >= -most).all() and (upper <= most).all():
            return
        with cloud.comm.agreeing():
            for row in np.flatnonzero((np.abs(cloud.points) > most).any(axis=1))[:1]:
                latitude, longitude = cloud.points[row]
                name = cloud.names[0].removeprefix("column ") if cloud.names else "0"
                cure = (
                    "For degrees, with eps in metres, use metric geographic."
                    if self.metric == "haversine"
                    else "The columns must be latitude, then longitude, in degrees; input.scale "
                    "converts another unit. If such values mark an unknown place, leave their "
                    f"rows out, as with --where '{name} <= 90'."
                )
                raise RowError(
                    cloud.first_row + row,
                    f"has latitude {latitude:g} and longitude "
                    f"{longitude:g}, out of range for metric {self.metric}. {cure}",
                )


EUCLIDEAN = Space()


def _directions(cloud: Cloud, lazily: bool) -> Cloud:
    if lazily:
        lengths = row_lengths(cloud.points, cloud.threads)
        if not cloud.comm.total(not np.all(lengths > 0)):
            return replace(cloud, divisors=lengths, divided=cloud.dims)
    directions, zero_row = unit_rows(cloud.points, cloud.threads)
    with cloud.comm.agreeing():
        if zero_row >= 0:
            raise RowError(
                cloud.first_row + zero_row,
                "is all zeros, so it has no cosine distance. Remove such rows, or use another "
                "metric.",
            )
    return cloud.with_points(directions)


def _wrapped(cloud: Cloud, periods: Floats) -> Points:
    lower, upper = cloud.bounds
    strays = np.flatnonzero(upper - lower > MOST_SPAN * periods)
    if not len(strays):
        return cloud.points
    points = cloud.points.astype(np.float64)
    points[:, strays] %= periods[strays]
    return points
