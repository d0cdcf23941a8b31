import numpy as np
import pytest
from scenes.fractals import d2_20k
from support import fit

from mpi_cluster.errors import UserError
from mpi_cluster.methods.grid_density.method import DensityGrid
from mpi_cluster.parallel.comm import Comm


def blobs(seed, rows, dims, count=3, width=0.03):
    rng = np.random.default_rng(seed)
    truth = np.arange(rows) % count
    centres = rng.permuted(np.tile(np.linspace(0, 1, count), (dims, 1)), axis=1).T
    return centres[truth] + width * rng.normal(size=(rows, dims)), truth


def flood_fill(points, cells, threshold):
    """The definition, with clusters numbered by their first cell in Z-order."""
    dims = points.shape[1]
    shares = (points - points.min(axis=0)) / np.ptp(points, axis=0)
    homes = np.minimum((shares * cells).astype(int), cells - 1)
    occupied, counts = np.unique(homes, axis=0, return_counts=True)
    labels = dict.fromkeys(map(tuple, occupied[counts >= threshold].tolist()), -1)
    steps, count = np.r_[np.eye(dims, dtype=int), -np.eye(dims, dtype=int)], 0
    for seed in sorted(labels, key=lambda c: [x >> b & 1 for b in range(30) for x in c][::-1]):
        fresh, front = labels[seed] < 0, [seed]
        while front:
            if labels.get(cell := front.pop()) == -1:
                labels[cell] = count
                front += map(tuple, (cell + steps).tolist())
        count += fresh
    return [labels.get(tuple(home), -1) for home in homes.tolist()]


def assert_finds(labels, truth, share):
    """Each true cluster is one found cluster, which holds at least `share` of it."""
    found = labels >= 0
    assert len(set(zip(labels[found], truth[found], strict=True))) == truth.max() + 1
    assert labels.max() == truth.max()
    assert (np.bincount(truth, found) / np.bincount(truth)).min() >= share


@pytest.mark.parametrize(
    ("dims", "cells", "threshold"), [(1, 1500, 1), (2, 17, 3), (3, 9, 2), (14, 2, 1)]
)
def test_clusters_are_dense_cells_that_share_faces(comm, dims, cells, threshold):
    points = np.random.default_rng(dims).random((800, dims))
    result = fit(DensityGrid(cells=cells, threshold=threshold), points, comm, threads=2)
    assert result.labels.tolist() == flood_fill(points, cells, threshold)
    assert result.count == result.labels.max() + 1 > 1


def test_the_choice_is_the_same_on_any_ranks_and_repeats_the_labels(comm):
    points = d2_20k(0)[0].astype(np.float32)
    result, alone = fit(DensityGrid(), points, comm), fit(DensityGrid(), points, Comm())
    assert result.chosen == alone.chosen
    np.testing.assert_array_equal(result.labels, alone.labels)
    np.testing.assert_array_equal(
        fit(DensityGrid(**alone.chosen), points, Comm()).labels, alone.labels
    )


@pytest.mark.parametrize("rows", [1, 40])
def test_coinciding_points_are_one_cluster(comm, rows):
    assert fit(DensityGrid(), np.ones((rows, 3)), comm).labels.tolist() == [0] * rows


def test_no_dense_cell_leaves_only_noise(comm):
    result = fit(DensityGrid(threshold=50), blobs(0, 30, 2)[0], comm)
    assert (result.count, set(result.labels)) == (0, {-1})


@pytest.mark.parametrize(("rows", "dims"), [(50, 2), (3000, 1), (3000, 3), (30_000, 5), (5000, 20)])
def test_defaults_find_blobs(rows, dims):
    points, truth = blobs(1, rows, dims)
    assert_finds(fit(DensityGrid(), points, Comm()).labels, truth, 0.5)


@pytest.mark.parametrize("outlier", [-9999, 1e300])
def test_an_outlier_does_not_stretch_the_grid(outlier):
    points, truth, _ = d2_20k(1)
    labels = fit(DensityGrid(), np.r_[points, [[outlier, 0.5]]], Comm()).labels
    assert labels[-1] == -1
    assert_finds(labels[:-1], truth, 0.8)


def test_a_distant_cluster_is_found_with_the_rest():
    points, truth = blobs(2, 6000, 2)
    points[truth == 2] += 1e9
    assert_finds(fit(DensityGrid(), points, Comm()).labels, truth, 0.8)


def test_whole_numbers_do_not_break_into_stripes():
    points, truth = blobs(3, 100_000, 2)
    assert_finds(fit(DensityGrid(), np.round(40 * points), Comm()).labels, truth, 0.9)


@pytest.mark.parametrize(
    ("dims", "cells", "cause"), [(21, "auto", "at most 20 columns"), (9, 129, "at most 128")]
)
def test_a_grid_too_large_to_code_is_refused(dims, cells, cause):
    with pytest.raises(UserError, match=cause):
        fit(DensityGrid(cells=cells), np.zeros((5, dims)), Comm())


def test_a_small_island_is_no_fragment(comm):
    rng = np.random.default_rng(0)
    squares, island = rng.random((90_000, 2)), rng.normal((1.2, 0.5), 0.002, (60, 2))
    squares[::3] = squares[::3] / 2 + (1.01, 0.9)
    points = np.r_[squares, island]
    found = fit(DensityGrid(), points, comm)
    assert np.count_nonzero(found.labels[-60:] >= 0) > 50
    assert set(found.labels[:-60]) & set(found.labels[-60:]) <= {-1}
    np.testing.assert_array_equal(
        fit(DensityGrid(**found.chosen), points, comm).labels, found.labels
    )
