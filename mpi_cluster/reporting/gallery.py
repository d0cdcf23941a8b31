"""The points of some clusters of all sizes, gathered for a close-up of each."""

from collections.abc import Iterator

import numpy as np

from mpi_cluster.base.arrays import NOISE, Floats, Points
from mpi_cluster.reporting.canvas import CloseUp, frame_around
from mpi_cluster.reporting.projection import Map, Projection
from mpi_cluster.reporting.rows import PointBatch
from mpi_cluster.reporting.samples import Samples
from mpi_cluster.storage.contents import Result, Sliceable

MOST_CLOSE_UPS = 60
CANDIDATES = 1 << 20  # clusters whose sizes are read; of more, every n-th
CLOSE_UP_POINTS = 4_000  # about so many of a cluster fill its picture
CLOSE_UP_SIDE = 150  # CSS pixels
CLOSE_UP_MARGIN = 0.15  # of a side


class Gallery:
    def __init__(self, result: Result[Sliceable], projection: Projection, periods: Floats) -> None:
        stride = result.count // CANDIDATES + 1
        sizes = result.clusters.size[::stride]
        filled = max(int(np.count_nonzero(sizes)), 1)  # `predict` leaves some empty
        places = np.linspace(0, filled - 1, min(MOST_CLOSE_UPS, filled)).round().astype(int)
        shown = np.argsort(-sizes, kind="stable")[places]
        self.labels, self.sizes = shown * stride, sizes[shown]  # from the largest to the smallest
        self._centres = np.array([result.clusters.centroid[label] for label in self.labels])
        self._projection, self._periods = projection, periods
        self.samples = Samples(self.labels, self.sizes, CLOSE_UP_POINTS, len(projection.names))

    def add(self, piece: PointBatch) -> None:
        rows, owners = self.samples.pick(piece.numbers, piece.labels)
        centres = self._centres[owners]
        offsets = piece.points[rows] - centres
        for axis in np.flatnonzero(np.isfinite(self._periods)):  # a cluster is drawn whole
            offsets[:, axis] -= self._periods[axis] * np.round(
                offsets[:, axis] / self._periods[axis]
            )
        if isinstance(self._projection, Map):  # whose own seam could part it again
            members = self._projection(centres, owners) + offsets[:, ::-1]
        else:
            members = self._projection(centres + offsets, owners)
        self.samples.keep(owners, members, piece.labels[rows])

    def close_ups(self, others: Points) -> Iterator[CloseUp]:
        """Each cluster among `others`, which are projected and are drawn as noise."""
        stretch = self._projection.stretch
        for place in range(len(self.labels)):
            own, labels = self.samples.of(place)
            framed = own if len(own) else self._projection(self._centres[[place]], labels)
            lower, upper = framed.min(axis=0), framed.max(axis=0)
            reach = (0.5 + CLOSE_UP_MARGIN) * ((upper - lower) * stretch)[:2].max()
            middle = lower / 2 + upper / 2
            window = frame_around(
                middle, middle, np.maximum(reach / stretch, 0.51 * (upper - lower))
            )
            canvas = CloseUp(self._projection, window, CLOSE_UP_SIDE, CLOSE_UP_SIDE)
            canvas.add(others, np.full(len(others), NOISE))
            canvas.add(own, labels)
            yield canvas
