"""How many trees the choice of neighbours builds, and that it misses nothing for that."""

import numpy as np
import pytest
from mixtures import gaussians
from numpy.random import default_rng
from support import once, spread

from mpi_cluster.methods.peaks.survey import Survey
from mpi_cluster.methods.peaks.tuning import FEW, MANY, USUAL, best_summits
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.space import EUCLIDEAN


class CountingSurvey(Survey):
    def __init__(self, cloud, space):
        super().__init__(cloud, space)
        self.rows, self.tried = cloud.total, []

    def summits(self, k):
        if self.cloud.total == self.rows:  # and not of the windows
            self.tried.append(k)
        return super().summits(k)


def specks(rng):
    """Of 10 points, in 16 patches that alone show with more neighbours."""
    centres = np.indices((4, 4, 15, 15)).reshape(2, 2, -1)
    return rng.normal((400 * centres[0] + 12 * centres[1]).T.repeat(10, axis=0))


SCENES = {
    "small": lambda _: gaussians(3, 300, 2)[0],
    "blobs": lambda _: gaussians(4, 9000, 2)[0],
    "even": lambda rng: rng.random((30_000, 3)),
    "specks": specks,
    "touching": lambda rng: rng.normal(np.arange(36_000)[:, None] % 2 * [3.3, 0]),
    "faint": lambda rng: np.r_[rng.random((36_000, 2)), 0.3 + 0.1 * rng.random((450, 2))],
}


@pytest.mark.parametrize(
    ("scene", "tried", "count"),
    [
        ("small", [USUAL, USUAL // 2], 3),
        ("blobs", [USUAL], 4),
        ("even", [USUAL], 1),
        ("specks", [FEW], 3600),
        ("touching", [USUAL, MANY], 2),
        ("faint", [USUAL, FEW, MANY], 1),
    ],
)
def test_another_tree_needs_a_reason(comm, scene, tried, count):
    survey = CountingSurvey(spread(SCENES[scene](default_rng(0)), comm), EUCLIDEAN)
    assert best_summits(survey).count == pytest.approx(count, rel=0.01)
    assert survey.tried == tried


def test_windows_are_the_same_for_any_ranks_and_order(comm):
    def windows(points, weights, comm):
        survey = Survey(spread(points, comm, weights=weights), EUCLIDEAN)
        part, in_middle = survey.windows(3, 40, 10)
        cloud, in_middle = part.cloud, part.index.local.by_row(in_middle)
        return sorted(np.c_[cloud.points, cloud.weights, in_middle].tolist()), survey.census.points

    points = np.indices((30, 30)).reshape(2, -1).T.astype(float)  # many distances tie
    weights = default_rng(0).uniform(1, 2, len(points))
    found, probes = windows(points, weights, comm)
    assert found == once(comm, windows, points[::-1].copy(), weights[::-1].copy(), Comm())[0]
    squares = np.square(points - probes[:3, None]).sum(axis=2)
    taken, inner = ((squares < np.sort(squares)[:, [k - 1]]).any(axis=0) for k in (40, 10))
    np.testing.assert_array_equal(np.array(found)[:, [0, 1, 3]], np.c_[points, inner][taken])


@pytest.mark.parametrize("dims", [2, 30])
def test_windows_of_nothing_but_duplicates_are_empty(comm, dims):
    points = default_rng(0).random((20, dims)).repeat(300, axis=0)
    assert not len(Survey(spread(points, comm), EUCLIDEAN).windows(3, 1, 1)[1])
