"""The points of some groups, gathered for a picture of each."""

from collections.abc import Iterator

import numpy as np

from mpi_cluster.base.arrays import Points
from mpi_cluster.reporting.canvas import Canvas, View, framing
from mpi_cluster.reporting.rows import PointBatch, values_at
from mpi_cluster.reporting.samples import Samples
from mpi_cluster.reporting.size_summary import SizeSummary
from mpi_cluster.reporting.style import LEFT, RIGHT, THIRD
from mpi_cluster.storage.contents import Groups, Sliceable

MOST_PANELS = 12
PANEL_POINTS = 25_000  # about so many of a group fill its picture
PANEL_SIDE = THIRD - LEFT - RIGHT


class Panels:
    """Groups that are spread evenly by name. The largest stands in for the nearest of them."""

    def __init__(self, groups: Groups[Sliceable], main: View) -> None:
        count, largest = len(groups.size), SizeSummary.of(groups.size).largest[0]
        self.numbers = np.linspace(0, count - 1, min(MOST_PANELS, count)).round().astype(np.int64)
        self.numbers[np.abs(self.numbers - largest).argmin()] = largest
        self.sizes = values_at(groups.size, self.numbers)
        self.samples = Samples(self.numbers, self.sizes, PANEL_POINTS, len(main.projection.names))
        self._main = main

    def add(self, piece: PointBatch, projected: Points) -> None:
        assert piece.groups is not None
        rows, owners = self.samples.pick(piece.numbers, piece.groups)
        self.samples.keep(owners, projected.take(rows, axis=0), piece.labels[rows])

    def canvases(self) -> Iterator[Canvas]:
        """In the main view's frame, so that they can be compared, unless a group is lost in it."""
        sides = np.diff(np.reshape(self._main.frame, (2, 2)))
        for place in range(len(self.numbers)):
            (points, labels), view = self.samples.of(place), self._main
            if len(points) > 1:
                frame = framing(points[:, :2], None)
                if (np.diff(frame) < sides / 2).all():
                    view = View.of(view.projection, (0, 1), frame)
            canvas = Canvas(view, *view.size_within(PANEL_SIDE, PANEL_SIDE))
            canvas.add(points, labels)
            yield canvas
