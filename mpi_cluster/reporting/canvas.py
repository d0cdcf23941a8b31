"""Views of the projected points, and the pixels that the points are counted into."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpi_cluster.base.arrays import Array, Floats, Ints, Points
from mpi_cluster.kernels.reporting.raster import PIXEL, pixels_of, plot, spread
from mpi_cluster.points.extent import extent_of_points
from mpi_cluster.reporting.projection import Projection
from mpi_cluster.reporting.style import OVERSAMPLING

FRAME_MARGIN = 0.03  # of a side
NEAR = 0.5  # outliers within this many sides are taken in
FLATTEST = 5  # views are stretched to be no longer than this many widths
LARGEST = 1e300  # matplotlib overflows not far beyond
COVER = 0.3  # the share of a picture that dots would cover, if none overlapped
LARGEST_DOT = 4.5 * OVERSAMPLING


def framing(sample: Points, bounds: tuple[Floats, Floats] | None) -> Floats:
    """(low, high) of each coordinate: all points, but for far outliers.

    `bounds` are those of all points, where they are known.
    """
    sample = np.clip(np.nan_to_num(sample.astype(np.float64)), -LARGEST, LARGEST)
    extent = extent_of_points(sample)
    reach = NEAR * (extent.upper - extent.lower)
    known = sample if bounds is None else np.vstack([sample, *bounds])
    near = (known >= extent.lower - reach) & (known <= extent.upper + reach)
    lower = known.min(axis=0, where=near, initial=np.inf)
    upper = known.max(axis=0, where=near, initial=-np.inf)
    sides = upper - lower
    margins = FRAME_MARGIN * np.where(sides > 0, sides, sides.max() or 1)
    if bounds is None:
        margins *= 3  # for the points that the sample missed
    return frame_around(lower, upper, margins)


def frame_around(lower: Floats, upper: Floats, margins: Floats) -> Floats:
    """(low, high) of each coordinate, always far enough apart for rounding to resolve."""
    margins = np.maximum(margins, np.maximum(1e-12 * np.abs(upper), 1 / LARGEST))
    return np.column_stack([lower - margins, upper + margins])


@dataclass(frozen=True)
class View:
    """Two of a projection's coordinates, across and up."""

    projection: Projection
    pair: tuple[int, int]
    frame: tuple[float, float, float, float]  # left, right, bottom, top

    @classmethod
    def of(cls, projection: Projection, pair: tuple[int, int], frame: Floats) -> "View":
        left, right, bottom, top = frame[list(pair)].ravel().tolist()
        return cls(projection, pair, (left, right, bottom, top))

    def size_within(self, width: float, height: float) -> tuple[int, int]:
        """The largest size at which equal distances look equal, short of a sliver."""
        left, right, bottom, top = self.frame
        across, up = self.projection.stretch[list(self.pair)].tolist()
        shape = (top - bottom) / (right - left) * (up / across)
        shape = 0.45 if math.isnan(shape) else min(max(shape, 1 / FLATTEST), FLATTEST / 2)
        width = min(width, height / shape)
        return round(width), round(width * shape)


class Canvas:
    """The pixels of a view that is `width` by `height` CSS pixels."""

    def __init__(self, view: View, width: int, height: int) -> None:
        self.view, self.width, self.height = view, width, height
        self.outside = 0  # points, which are drawn on the edge
        self.held: Array | None = None  # ascending: the only pixels that it has, if not all

    @cached_property
    def pixels(self) -> Array:
        """Row after row. Made at first use, so that a blank canvas is small to send."""
        return np.zeros(self.area if self.held is None else len(self.held), PIXEL)

    @property
    def area(self) -> int:
        return OVERSAMPLING**2 * self.height * self.width

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def add(self, projected: Points, labels: Array) -> None:
        rows, places, outside = self.locate(projected)
        self.outside += outside
        plot(self.pixels, places, np.ascontiguousarray(labels[rows], np.int64))

    def locate(self, projected: Points) -> tuple[Ints | slice, Array, int]:
        """The rows that are drawn, their places in `pixels`, and how many went on to the edge."""
        xs, ys = (projected[:, each] for each in self.view.pair)
        shape = OVERSAMPLING * self.height, OVERSAMPLING * self.width
        places, outside = pixels_of(xs, ys, self.view.frame, shape)
        if self.held is not None:
            places = self.held.searchsorted(places).astype(np.int32)
        return slice(None), places, outside

    def dots(self, cluster_radius: float | None = None) -> Array:
        """The pixels, with points grown into dots as large as there is room for."""
        filled = max(1, int(np.count_nonzero(self.pixels["count"])))
        radius = min(math.sqrt(COVER * self.pixels.size / (math.pi * filled)), LARGEST_DOT)
        if filled < self.pixels.size / 3:
            radius = max(radius, 1)
        image = self.pixels.reshape(OVERSAMPLING * self.height, -1)
        return spread(image, cluster_radius or radius, max(0.8 * radius, min(radius, 1)))


class CloseUp(Canvas):
    """A window on the first two coordinates that leaves out the points around it, or behind it."""

    def __init__(self, projection: Projection, window: Floats, width: int, height: int) -> None:
        super().__init__(View.of(projection, (0, 1), window), width, height)
        self._window = window

    def locate(self, projected: Points) -> tuple[Ints | slice, Array, int]:
        (low, high), *others = self._window
        rows = np.flatnonzero((projected[:, 0] >= low) & (projected[:, 0] <= high))
        for axis, (low, high) in enumerate(others, 1):
            values = projected[rows, axis]
            rows = rows[(values >= low) & (values <= high)]
        return rows, *super().locate(projected.take(rows, axis=0))[1:]
