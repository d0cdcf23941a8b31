"""From rows of the input to the two or three coordinates that are drawn."""

import math
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Points
from mpi_cluster.kernels.points.embedding import unit_rows
from mpi_cluster.points.principal_axes import centred_bulk, principal_axes
from mpi_cluster.points.space import SPHERES, Space
from mpi_cluster.reporting.markup import short_name


class Projection(Protocol):
    names: list[str]  # of the drawn coordinates
    stretch: Floats  # the length of one unit of each, as the method measured it; NaN for none
    columns: list[int]  # the input column that each one is; empty where they are mixtures
    remark: str

    def __call__(self, points: Points, rows: Array) -> Points: ...


def choose_projection(sample: Points, names: list[str], space: Space, scale: Floats) -> Projection:
    names = list(map(short_name, names))
    if space.metric in SPHERES:
        return Map(sample, names, SPHERES[space.metric][0])
    if len(names) > 3:
        return PrincipalView(sample, scale, space.metric == "cosine")
    if len(names) == 1:
        return Strip([*names, "row"])
    return PlainView(names, scale, list(range(len(names))))


@dataclass
class PlainView:
    names: list[str]
    stretch: Floats
    columns: list[int]
    remark: str = ""

    def __call__(self, points: Points, rows: Array) -> Points:
        return points


@dataclass
class Strip:
    """One column, against the row number so that the points do not hide each other."""

    names: list[str]
    stretch: Floats = field(default_factory=lambda: np.array([1, np.nan]))
    columns: list[int] = field(default_factory=lambda: [0])
    remark: str = "The one column is drawn against the row number."

    def __call__(self, points: Points, rows: Array) -> Points:
        return np.column_stack([points[:, 0], rows]).astype(np.float64, copy=False)


class Map:
    """Longitude across and latitude up, true to shape at the middle latitude."""

    def __init__(self, sample: Points, names: list[str], half_turn: float) -> None:
        unit = "degrees" if half_turn == 180 else "radians"
        self.names = [
            f"{angle}, {unit}" + f" ({name})" * (name.lower() != angle)
            for angle, name in [("longitude", names[1]), ("latitude", names[0])]
        ]
        self.columns, self.remark = [1, 0], ""
        self.turn = 2 * half_turn
        self._seam = self._seam_for(sample[:, 1].astype(np.float64))
        south, north = np.quantile(sample[:, 0], [0.01, 0.99]) * math.pi / half_turn
        self.stretch = np.array([max(math.cos((south + north) / 2), 0.1), 1])

    def __call__(self, points: Points, rows: Array) -> Points:
        return np.column_stack([self._east_of(self._seam, points[:, 1]), points[:, 0]])

    def _seam_for(self, longitudes: Floats) -> float:
        """The date line, unless the points lie much closer together across it."""
        date_line = -self.turn / 2
        ordered = np.sort(self._east_of(date_line, longitudes))
        gaps = np.diff(ordered, append=ordered[0] + self.turn)
        widest = gaps.argmax()
        if gaps[widest] < gaps[-1] + self.turn / 4:
            return date_line
        return float(ordered[widest] + gaps[widest] / 2)

    def _east_of(self, seam: float, longitudes: Array) -> Floats:
        wide = longitudes.astype(np.float64)
        return np.asarray(wide - self.turn * np.floor((wide - seam) / self.turn))


class PrincipalView:
    """The first three principal components of a sample, less its far outliers."""

    def __init__(self, sample: Points, scale: Floats, directions: bool) -> None:
        self._scale, self._directions = scale, directions
        centred, self._centre = centred_bulk(self._measured(sample))
        self._axes, shares = principal_axes(centred, 3)
        self.names = [f"component {k} ({share:.0%})" for k, share in enumerate(shares, 1)]
        self.stretch, self.columns = np.ones(3), list[int]()
        self.remark = (
            f"The axes are the principal components of the {len(scale):,} columns"
            f"{', as directions' if directions else ''}, with their shares of the variance. "
            "Clusters that overlap here may lie apart in the others."
        )

    def __call__(self, points: Points, rows: Array) -> Points:
        measured = self._measured(points)
        measured -= self._centre
        # Not BLAS, whose last bit for one row depends on the rows that come with it.
        return np.asarray(np.einsum("ij,kj->ik", measured, np.ascontiguousarray(self._axes.T)))

    def _measured(self, points: Points) -> Points:
        scaled = points * self._scale
        return unit_rows(scaled, 1)[0] if self._directions else scaled
