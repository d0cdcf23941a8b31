"""Plain inputs that curd and the grid methods get right with no parameters."""

import numpy as np
import pytest
from mixtures import gaussians
from numpy.random import default_rng
from score_automatic import all_found
from support import assert_same, fit
from variants import ari

from mpi_cluster.methods.curd.method import Curd
from mpi_cluster.methods.grid_density.method import DensityGrid
from mpi_cluster.methods.grid_gradient.method import GradientGrid
from mpi_cluster.parallel.comm import Comm

each_method = pytest.mark.parametrize("method", [Curd, GradientGrid, DensityGrid])


def assert_right(method, points, truth):
    result = fit(method(), points, Comm())
    assert result.count == truth.max() + 1
    assert all_found(truth, result.labels)
    return result


@each_method
def test_a_small_cluster_counts_beside_large_ones(comm, method):
    points, truth = gaussians(4, [50_000, 50_000, 50_000, 300], 2)
    assert_same(fit(method(), points, comm), assert_right(method, points, truth))


@each_method
def test_a_small_cluster_far_away_is_no_outlier(comm, method):
    points, truth = gaussians(2, [60_000, 300], 2)
    points[truth == 1] += 1e6
    assert_same(fit(method(), points, comm), assert_right(method, points, truth))


@each_method
@pytest.mark.parametrize("decimals", [(0, 9), (1, 1)])
def test_rounding_makes_no_false_clusters(method, decimals):
    points, truth = gaussians(4, 2000, 2)
    points = np.column_stack([*map(np.round, points.T, decimals)])
    assert ari(truth, assert_right(method, points, truth).labels) > 0.95


@each_method
def test_clusters_may_fill_the_box_to_its_border(method):
    truth = np.repeat([0, 1], 15_000)
    points = default_rng(0).random((len(truth), 2)) + np.outer(truth, [1.2, 0])
    assert ari(truth, assert_right(method, points, truth).labels) > 0.99


@each_method
@pytest.mark.parametrize("share", [0.05, 0.2, 0.5])
def test_patches_of_noise_are_no_clusters(method, share):
    points, truth = gaussians(4, 10_000, 2)
    noise = default_rng(1).uniform(-10, 30, (int(len(points) * share), 2))
    assert_right(method, np.r_[points, noise], np.r_[truth, np.full(len(noise), -1)])


@pytest.mark.parametrize("keys", [(2500, 200, 2), (4, 200, 2, "grid", 100)])
def test_grid_density_follows_small_clusters_and_repeated_rows(keys):
    assert_right(DensityGrid, *gaussians(*keys))


def test_the_fringe_of_a_gaussian_is_no_plateau():
    for seed in range(20):
        assert_right(
            GradientGrid, *gaussians(5, [50_000, 40_000, 9000, 3000, 600], 2, "random", 1, seed)
        )
