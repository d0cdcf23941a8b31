import re
from functools import cache

import numpy as np
import pytest
from mixtures import SMALL_OR_REPEATED, assert_finds_each, gaussians, shuffled
from scenes.shapes import SCENES
from support import assert_same, fit, spread
from variants import VARIANTS, ari, labelled

from mpi_cluster.base.parameters import build
from mpi_cluster.errors import UserError
from mpi_cluster.methods.grid_gradient import scale
from mpi_cluster.methods.grid_gradient.method import GradientGrid
from mpi_cluster.parallel.comm import Comm

SEED = 101
LEAST_ARI = {
    "cure_ds1": 0.99,
    "discs_separate": 0.99,
    "discs_touching": 0.95,
    "discs_nested": 0.90,
    "shapes": 0.98,
    "multi_density": 0.95,
    "multi_density_3d": 0.95,
}


@cache
def scene(name):
    return SCENES[name](SEED)


def blobs(count, dims, centres=((0, 0, 0), (15, 0, 4), (7, 14, 9))):
    truth = np.arange(count) % len(centres)
    spread = np.random.default_rng(count).normal(size=(count, dims))
    return np.array(centres)[truth, :dims] + spread, truth


def cluster(points, **values):
    return fit(build(GradientGrid, values), points, Comm())


@pytest.mark.parametrize("name", LEAST_ARI)
def test_scenes(name):
    points, truth = scene(name)
    result = cluster(points)
    assert result.count == truth.max() + 1
    assert ari(truth, result.labels) >= LEAST_ARI[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cure_ds1", "multi_density_3d"])
def test_ten_times_the_points(name):
    """A chain of noise, and half-filled border cells, become significant but are no clusters."""
    points, truth = SCENES[name](SEED, 10)
    result = cluster(points)
    assert result.count == truth.max() + 1
    assert ari(truth[:300_000], result.labels) >= LEAST_ARI[name]


@pytest.mark.parametrize("name", ["t4-8k", "t7-10k", "t8-8k"])
def test_cluto(datasets, name):
    points, truth = labelled(datasets, f"cluto-{name}")
    assert ari(truth, cluster(points).labels) >= 0.90


@pytest.mark.parametrize("variant", [*VARIANTS, "mixed units"])
def test_quality_survives(variant):
    change = VARIANTS.get(variant, lambda points, truth: (points * [1e4, 1], truth))
    points, truth = change(*scene("multi_density"))
    result = cluster(points)
    assert result.count == 8
    assert ari(truth, result.labels) >= 0.94  # rounding moves points across the borders


def test_distant_groups_are_each_resolved():
    points, truth = scene("shapes")
    result = cluster(np.vstack([points, points + np.array([1e7, 0])]))
    assert result.count == 12
    assert ari(np.r_[truth, np.where(truth < 0, -1, truth + 6)], result.labels) >= 0.98
    ((axis, start, stop),) = result.found["grid_gaps"]
    assert axis == 0
    assert 100 < start < stop < 1e7


def test_a_long_strip_is_resolved():
    assert cluster(blobs(60_000, 2, [(12 * i, 0) for i in range(60)])[0]).count == 60


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("count", [15, 50, 1000, 100_000])
def test_gaussian_blobs_are_whole(count, dims):
    points, truth = blobs(count, dims)
    result = cluster(points)
    assert result.count == 3
    assert ari(truth, result.labels) >= 0.8


@pytest.mark.parametrize("name", SMALL_OR_REPEATED)
def test_small_clusters_and_repeated_rows(name):
    points, truth = gaussians(*SMALL_OR_REPEATED[name])
    result = cluster(points)
    assert_finds_each(truth, result.labels, 0.97)


def test_small_clusters_in_mixed_units():
    assert cluster(gaussians(900, 50, 2)[0] * [1000, 1]).count == 900


@pytest.mark.parametrize("copies", [1, 10])
def test_an_adaptive_result_repeats_on_any_ranks_and_order(comm, copies):
    points = gaussians(400, 30, 2, copies=copies)[0]
    first = cluster(points)
    assert first.chosen["adaptive"] is True
    for method in (GradientGrid(), build(GradientGrid, first.chosen)):
        again = fit(method, shuffled(points), comm)
        assert again.chosen == first.chosen
        np.testing.assert_array_equal(again.labels, shuffled(first.labels))


def test_a_given_coef_m_does_not_adapt():
    points = gaussians(4, 200, 2, copies=100)[0]
    assert cluster(points, coef_m=4).chosen["adaptive"] is False
    assert cluster(points, adaptive=False).count > 4


def test_gaps_too_fine_for_any_grid_draw_a_warning(monkeypatch):
    monkeypatch.setattr(scale, "MAX_CELLS", 5000)
    cloud = spread(gaussians(900, 50, 2)[0], Comm())
    GradientGrid(adaptive=True).cluster(cloud)
    assert "too fine for the grid" in cloud.log.warnings[0]


def test_blobs_on_a_line():
    points, truth = blobs(3000, 2, [(0, 0), (15, 0)])
    assert ari(truth, cluster(points * [1, 0]).labels) >= 0.8


@pytest.mark.parametrize("count", [1, 2, 5000])
def test_even_data_is_one_cluster(count):
    assert cluster(np.random.default_rng(0).random((count, 2))).labels.tolist() == [0] * count


def test_coinciding_points():
    assert cluster(np.ones((100, 3))).labels.tolist() == [0] * 100
    piles = np.repeat([[1.0, 1], [2, 2]], 3000, axis=0)
    assert cluster(piles).labels.tolist() == [0] * 3000 + [1] * 3000


@pytest.mark.parametrize(("count", "dims"), [(1, 2), (5, 3), (30_000, 2), (5000, 3)])
def test_ranks_and_threads_change_nothing(comm, count, dims):
    points = np.vstack([blobs(count, dims)[0], np.full((count // 1000, dims), -9999)])
    points = points[np.argsort(points[:, 0])]
    alone = cluster(points)
    shared = fit(GradientGrid(), points, comm, threads=2 if comm.size == 1 else 1)
    assert_same(shared, alone)


@pytest.mark.parametrize("name", ["discs_nested", "multi_density_3d"])
def test_chosen_values_repeat_the_result(name):
    first = cluster(scene(name)[0])
    again = cluster(scene(name)[0], **first.chosen)
    np.testing.assert_array_equal(again.labels, first.labels)
    np.testing.assert_array_equal(again.found["edges"], first.found["edges"])


@pytest.mark.parametrize("dims", [2, 3])
def test_the_density_is_numpys_histogram_in_input_units(dims):
    points = blobs(20_000, dims)[0]
    result = fit(GradientGrid(coef_m=4), points, Comm(), scale=np.array([2, 0.5, 8][:dims]))
    density, box = result.found["density"], (result.found["grid_lower"], result.found["grid_upper"])
    np.testing.assert_allclose(box, [points.min(axis=0), points.max(axis=0)])
    np.testing.assert_array_equal(density, np.histogramdd(points, density.shape)[0])
    assert 4 <= len(points) / density.size < 4.5


def test_the_papers_quantiles_find_the_discs_rim():
    points, truth = scene("discs_touching")
    result = cluster(points, thresholds=[0.45, 0.9])
    assert ari(truth, result.labels) >= 0.95
    edges, lower, upper = (result.found[name] for name in ("edges", "grid_lower", "grid_upper"))
    angles = np.linspace(0.3, 1.2, 20)
    rim = np.array([58, 50]) + 40 * np.c_[np.cos(angles), np.sin(angles)]
    for row, column in ((rim - lower) / (upper - lower) * edges.shape).astype(int):
        assert edges[row - 1 : row + 2, column - 1 : column + 2].any()
    assert edges.mean() < 0.15


@pytest.mark.parametrize("dims", [1, 4])
def test_other_numbers_of_columns_are_refused(comm, dims):
    with pytest.raises(UserError, match=f"needs 2 or 3 columns, and the points have {dims}"):
        fit(GradientGrid(), np.zeros((10, dims)), comm)


def test_too_many_cells_are_refused_with_a_value_that_works():
    with pytest.raises(UserError, match="the limit is 16,000,000") as refusal:
        GradientGrid(coef_m=1).check_shape(123_456_789, 2)
    advised = float(re.search(r"Use coef_m (\S+)", str(refusal.value))[1])
    assert 15_500_000 < 123_456_789 / advised <= 16_000_000


@pytest.mark.parametrize(
    "values",
    [{"coef_m": 0}, {"sigma": 0}, {"thresholds": [0.7, 0.35]}, {"thresholds": [0.5]}],
)
def test_bad_values_are_refused(values):
    with pytest.raises(UserError, match=f"{next(iter(values))} must be"):
        build(GradientGrid, values)


@pytest.mark.parametrize("seed", range(40))
def test_any_settings_give_well_formed_labels(seed):
    rng = np.random.default_rng(seed)
    points = rng.standard_cauchy((rng.integers(1, 400), 2 + seed % 2)).round(seed % 4)
    result = cluster(
        points,
        coef_m=10 ** rng.uniform(-2, 3),
        sigma=10 ** rng.uniform(-1, 1.3),
        thresholds=np.sort(rng.integers(3, size=2) / 2),
    )
    assert set(result.labels) - {-1} == set(range(result.count))


def test_a_sparse_island_coarsens_the_grid(comm):
    points = np.random.default_rng(1).normal(size=(500_100, 2))
    points[-100:, 0] += 60
    found = fit(GradientGrid(), points, comm)
    assert found.count == 2 and np.count_nonzero(found.labels[-100:] == 1) > 60
    assert not (found.labels[:-100] == 1).any()
    repeated = fit(GradientGrid(**found.chosen), points, comm)
    np.testing.assert_array_equal(repeated.labels, found.labels)
