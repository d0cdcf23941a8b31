"""Ranks that draw together: the same pixels as one process, and no rank left waiting."""

import numpy as np
import pytest

from mpi_cluster.reporting.canvas import Canvas, View
from mpi_cluster.reporting.projection import PlainView
from mpi_cluster.reporting.team import GaveUp, Team
from mpi_cluster.reporting.vote import PixelVote

VIEW = View(PlainView(["x", "y"], np.ones(2), [0, 1]), (0, 1), (0, 1, 0, 1))


def drawn(team, numbers, points, labels):
    canvas = Canvas(VIEW, 10, 10)
    if team.rank % 2:
        canvas.held = np.unique(canvas.locate(points[numbers])[1])
    canvas.add(points[numbers], labels[numbers])
    tally = PixelVote(team, canvas)
    tally.recount(numbers, points[numbers], labels[numbers])
    tally.settle()
    return canvas


@pytest.mark.parametrize("rows", [1, 1500, 6000])
def test_a_pixel_shows_its_majority_or_else_one_of_its_clusters_in_any_order(comm, rows):
    rng = np.random.default_rng(rows)
    points = rng.random((rows, 2)) * 1.01
    labels = rng.choice([-1, 0, 5, 2**39], rows, p=[0.3, 0.35, 0.2, 0.15])
    mine = np.array_split(rng.permutation(rows), comm.size)[comm.rank]
    canvas = drawn(Team(comm), mine, points, labels)
    alone = drawn(Team(), np.arange(rows), points, labels)
    assert canvas.outside == alone.outside == (points > 1).any(axis=1).sum()
    if comm.rank == 0:
        assert np.array_equal(canvas.dots(), alone.dots())
        places = canvas.locate(points)[1]
        for place, (label, _, count) in enumerate(canvas.pixels.tolist()):
            here = labels[places == place]
            here = here[here >= 0] if (here >= 0).any() else here
            names, votes = np.unique(here, return_counts=True)
            assert count == len(here)
            if count:
                assert label in (names[2 * votes > count] if 2 * votes.max() > count else names)


@pytest.mark.parametrize("step", range(3))
def test_when_one_rank_fails_all_give_up_and_can_go_on(comm, step):
    team = Team(comm)
    with pytest.raises(GaveUp, match="MemoryError: no room"), team.together():
        for done in range(3):
            if done:
                team.gather(np.arange(5))
            if (done, comm.rank) == (step, comm.size - 1):
                raise MemoryError("no room")
    assert comm.total(1) == comm.size
