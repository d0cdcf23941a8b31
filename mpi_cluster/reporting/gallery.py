"""The points of some clusters of all sizes, gathered for a close-up of each."""

from collections.abc import Iterator

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Floats, Ints, Points
from mpi_cluster.points.sampling import splitmix64
from mpi_cluster.reporting.canvas import CloseUp, widened
from mpi_cluster.reporting.projection import Map, Projection
from mpi_cluster.reporting.team import Team
from mpi_cluster.storage.result import Result, Sliceable

SHOWN = 60
CANDIDATES = 1 << 20  # clusters; of more, an even choice
MEMBERS = 4_000  # drawn of one cluster, about
SIDE = 150  # CSS pixels
MARGIN = 0.15  # of a side


class Gallery:
    def __init__(self, result: Result[Sliceable], projection: Projection, periods: Floats) -> None:
        stride = result.count // CANDIDATES + 1
        sizes = result.clusters.size[::stride]
        places = np.linspace(0, len(sizes) - 1, min(SHOWN, len(sizes))).round().astype(int)
        shown = np.argsort(-sizes, kind="stable")[places]
        self.labels, self.sizes = shown * stride, sizes[shown]  # from the largest to the smallest
        self._centres = np.array([result.clusters.centroid[label] for label in self.labels])
        self._projection, self._periods = projection, periods
        self._room = 2 * MEMBERS * len(shown)
        self._members: list[Points] = [np.empty((0, len(projection.names)))]
        self._owners: list[Ints] = [np.empty(0, np.int64)]

    def add(self, numbers: Ints, points: Points, labels: Array) -> None:
        rows = np.flatnonzero(np.isin(labels, self.labels))
        order = np.argsort(self.labels)
        owners = order[np.searchsorted(self.labels, labels[rows], sorter=order)]
        lots = splitmix64(numbers[rows]) / 2.0**64
        drawn = np.flatnonzero(lots < MEMBERS / self.sizes[owners])[: self._room]
        owners, self._room = owners[drawn], self._room - len(drawn)
        centres = self._centres[owners]
        offsets = points[rows[drawn]] - centres
        for axis in np.flatnonzero(np.isfinite(self._periods)):  # a cluster is drawn whole
            offsets[:, axis] -= self._periods[axis] * np.round(
                offsets[:, axis] / self._periods[axis]
            )
        if isinstance(self._projection, Map):  # whose own seam could part it again
            self._members.append(self._projection(centres, owners) + offsets[:, ::-1])
        else:
            self._members.append(self._projection(centres + offsets, owners))
        self._owners.append(owners)

    def gather(self, team: Team) -> None:
        """Bring every rank's members to rank 0."""
        members, owners = team.gather(np.concatenate(self._members), np.concatenate(self._owners))
        self._members, self._owners = [members], [owners]

    def close_ups(self, others: Points) -> Iterator[CloseUp]:
        """Each cluster among `others`, which are projected and are drawn as noise."""
        members, owners = np.concatenate(self._members), np.concatenate(self._owners)
        stretch = self._projection.stretch
        for place, label in enumerate(self.labels):
            own = members[owners == place]
            framed = own if len(own) else self._projection(self._centres[[place]], owners[:1])
            lower, upper = framed.min(axis=0), framed.max(axis=0)
            reach = (0.5 + MARGIN) * ((upper - lower) * stretch)[:2].max()
            middle = lower / 2 + upper / 2
            window = widened(middle, middle, np.maximum(reach / stretch, 0.51 * (upper - lower)))
            canvas = CloseUp(self._projection, window, SIDE, SIDE)
            canvas.add(others, np.full(len(others), NOISE))
            canvas.add(own, np.full(len(own), label))
            yield canvas
