"""Adds up the ranks' pixels, with an outcome that depends on no order of the points.

Boyer and Moore's vote names the one cluster that can have over half of a pixel's points. Where its
lead does not prove that it has, the points are counted again. Failing a majority, a hash of their
rows picks one of them. Pixels are dealt among the ranks, and only those that hold points travel.
"""

import numpy as np

from mpi_cluster.base.arrays import NOISE, Array, Ints, Points
from mpi_cluster.kernels.points.hashing import splitmix64
from mpi_cluster.kernels.reporting.raster import PIXEL, merge
from mpi_cluster.parallel.route import Route
from mpi_cluster.reporting.canvas import Canvas
from mpi_cluster.reporting.team import Team

LABEL_BITS = 40  # a draw has the label in its low bits, and a hash of the row above them


class PixelVote:
    """Of a canvas on which each rank has drawn. Only `recount` is not collective."""

    def __init__(self, team: Team, canvas: Canvas) -> None:
        self._team, self._canvas = team, canvas
        self._dealt = pixels = canvas.pixels
        if team.size > 1:
            self._dealt = np.zeros(-(-canvas.area // team.size), PIXEL)
            filled = np.flatnonzero(pixels["count"]).astype(np.int32)
            route, places, votes = self._deal(filled, _as_numbers(pixels[filled]))
            merge(self._dealt, places, _as_pixels(votes))
        dealt = self._dealt
        self._doubts = (2 * dealt["lead"] <= dealt["count"]) & (dealt["count"] > 0)
        if team.size > 1:
            answers = np.where(self._doubts[places], dealt["label"][places], NOISE)
            with team.talking() as comm:
                leaders, canvas.outside = route.back(answers), comm.total(canvas.outside)
            self._asked, leaders = filled[leaders != NOISE], leaders[leaders != NOISE]
        else:
            self._asked = np.flatnonzero(self._doubts).astype(np.int32)
            leaders = dealt["label"][self._asked]
        self._slots = np.zeros(len(pixels), np.int32)  # 0 for a pixel that is not asked about
        self._slots[self._asked] = np.arange(1, len(leaders) + 1)
        self._leaders = np.append(NOISE, leaders)
        self._support, self._draws = np.zeros((2, len(self._leaders)), np.int64)

    @property
    def in_doubt(self) -> bool:
        """Whether this rank's points need a recount."""
        return len(self._asked) > 0

    def recount(self, numbers: Ints, projected: Points, labels: Array) -> None:
        rows, places, _ = self._canvas.locate(projected)
        slots, numbers, labels = self._slots.take(places), numbers[rows], labels[rows]
        voting = np.flatnonzero((slots > 0) & (labels != NOISE))
        slots, labels = slots.take(voting), labels.take(voting)
        np.add.at(self._support, slots[labels == self._leaders.take(slots)], 1)
        chances = (splitmix64(numbers.take(voting)) >> (LABEL_BITS + 1)).view(np.int64)
        np.maximum.at(self._draws, slots, chances << LABEL_BITS | labels)

    def settle(self) -> None:
        """Leave the whole picture on rank 0's canvas."""
        team, dealt = self._team, self._dealt
        _, places, found = self._deal(
            self._asked, np.column_stack([self._support, self._draws])[1:]
        )
        support, draws = np.zeros((2, len(dealt)), np.int64)
        np.add.at(support, places, found[:, 0])
        np.maximum.at(draws, places, found[:, 1])
        split = np.flatnonzero(self._doubts)
        split = split[2 * support[split] <= dealt["count"][split]]
        dealt["label"][split] = draws[split] % (1 << LABEL_BITS)
        if team.size > 1:
            filled = np.flatnonzero(dealt["count"])
            places, votes = team.gather(filled * team.size + team.rank, _as_numbers(dealt[filled]))
            self._canvas.pixels[places] = _as_pixels(votes)

    def _deal(self, pixels: Array, values: Ints) -> tuple[Route, Array, Ints]:
        """Send values for some pixels to their ranks. Also gives the places that they arrive at."""
        held = self._canvas.held
        places, ranks = np.divmod(pixels if held is None else held[pixels], self._team.size)
        with self._team.talking() as comm:
            route = Route(comm, ranks)
            return route, route.forward(places), route.forward(values)


def _as_numbers(pixels: Array) -> Ints:
    return pixels.view(np.int64).reshape(-1, PIXEL.itemsize // 8)


def _as_pixels(numbers: Ints) -> Array:
    return numbers.reshape(-1).view(PIXEL)
