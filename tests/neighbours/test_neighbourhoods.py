import numpy as np
import pytest
from mixtures import SPACING, gaussians, shuffled
from scipy.spatial import KDTree
from support import spread

from mpi_cluster.domain.blocks import Domain
from mpi_cluster.kernels.points.hashing import first_equal, point_keys
from mpi_cluster.neighbours.neighbourhoods import Neighbourhoods
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.space import EUCLIDEAN


def around(points, comm=None):
    return Neighbourhoods.of(Domain(spread(points, comm or Comm()), EUCLIDEAN))


def test_equal_points_share_a_key():
    points = np.array([[1, 2], [2, 1], [0.0, 5], [1, 2], [-0.0, 5]])
    keys = point_keys(points, 2)
    assert first_equal(points, keys).tolist() == [0, 1, 2, 0, 2]
    np.testing.assert_array_equal(point_keys(points.astype(np.float32), 1), keys)


def test_points_that_only_share_a_key_stay_distinct():
    xs = np.arange(1000.0)[:, None]
    firsts = point_keys(xs, 1)  # which the next column's bits are mixed into
    ys = (firsts ^ firsts[0] ^ np.float64(1).view(np.uint64)).view(np.float64)
    points = np.column_stack([xs, ys])[np.abs(ys) < 1e100][[0, 1, 2, 1]]
    assert len(set(point_keys(points, 1))) == 1
    assert Domain(spread(points, Comm()), EUCLIDEAN).distinct().copies.tolist() == [1, 2, 1]


@pytest.mark.parametrize(("size", "tolerance"), [(2, 0.06), (18, 0.03), (1000, 0.06)])
def test_typical_radii_are_near_the_exact_ones(size, tolerance):
    points = np.random.default_rng(0).random((30_000, 2))
    exact = np.median(KDTree(points).query(points[:1000], [size])[0])
    assert around(points.repeat(3, axis=0)).typical_radius(size) == pytest.approx(exact, tolerance)


@pytest.mark.parametrize("dims", [2, 3, 10])
def test_clumps_have_the_clusters_size_and_spacing(dims):
    clumps = around(gaussians(100, 200, dims, copies=2)[0]).clumps
    assert clumps.size == 128
    assert 0.7 * SPACING < clumps.spacing < SPACING


@pytest.mark.parametrize("dims", [1, 2, 3, 20])
def test_one_cluster_has_no_clumps(dims):
    rng = np.random.default_rng(dims)
    assert around(rng.random((10_000, dims))).clumps is None
    assert around(rng.normal(size=(10_000, dims))).clumps is None


def test_only_repeated_rows_are_copies():
    points = gaussians(4, 5000, 2)[0]
    assert around(points.repeat(7, axis=0)).copies == 7
    assert around(np.vstack([points, np.zeros((30_000, 2))])).copies == 1
    assert around(points.round()).copies == 1
    assert around(points.round().repeat(7, axis=0)).copies == 7


@pytest.mark.parametrize(("size", "copies"), [(1, 1), (100, 1), (100, 5)])
def test_ranks_and_the_order_of_rows_change_nothing(comm, size, copies):
    points = gaussians(30, size, 2, copies=copies)[0]
    alone, shared = around(points), around(shuffled(points), comm)
    assert (shared.distinct, shared.copies, shared.clumps) == (30 * size, copies, alone.clumps)
    np.testing.assert_array_equal(shared.typical, alone.typical)
