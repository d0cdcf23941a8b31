import numpy as np
import pytest
from support import spread

from mpi_cluster.points.extent import extent_of, extent_of_points


def blob(count, seed=0):
    return np.random.default_rng(seed).random((count, 2)) * [30, 10]


def assert_bounds(extent, points):
    np.testing.assert_array_equal(extent.lower, points.min(axis=0))
    np.testing.assert_array_equal(extent.upper, points.max(axis=0))


@pytest.mark.parametrize("count", [1, 2, 3, 7, 20, 50, 1000, 50_000])
def test_clean_data_keeps_its_bounding_box(count):
    assert_bounds(extent_of_points(blob(count)), blob(count))


@pytest.mark.parametrize("count", [50, 1000, 50_000])
@pytest.mark.parametrize("fill", [[-9999, -9999], [-9999, 5], [5, 1e308]])
@pytest.mark.parametrize("share", [0, 0.02])
def test_fill_values_are_left_out(comm, count, fill, share):
    points = np.vstack([blob(count), np.tile(fill, (1 + int(share * count), 1))])
    extent = extent_of(spread(points, comm))
    inside = np.where(np.abs(points) < 9999, points, 5)
    assert_bounds(extent, inside)


def test_scattered_outliers_are_left_out():
    strays = np.random.default_rng(1).uniform(-1e4, 1e4, (400, 2))
    assert (extent_of_points(np.vstack([blob(20_000), strays])).lengths < [60, 20]).all()


@pytest.mark.parametrize("count", [100, 1000, 20_000])
@pytest.mark.parametrize("distance", [200, 1e7])
def test_a_distant_cluster_is_kept_and_the_gap_is_not_counted(count, distance):
    points = np.vstack([blob(20_000), blob(count, 1) / 5 + distance])
    extent = extent_of_points(points)
    assert_bounds(extent, points)
    assert (extent.lengths < [90, 30]).all()


def test_piles_and_constant_columns():
    piles = np.repeat([[1.0, 7], [2, 7]], 3000, axis=0)
    assert_bounds(extent_of_points(piles), piles)
    assert_bounds(extent_of_points(np.vstack([piles, [[-9999, -9999]]])), piles)
