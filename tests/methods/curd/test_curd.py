import re
from functools import cache

import numpy as np
import pytest
from mixtures import SMALL_OR_REPEATED, assert_finds_each, gaussians, shuffled
from scenes.shapes import SCENES
from support import assert_same, fit
from variants import VARIANTS, ari, labelled

from mpi_cluster.base.parameters import build
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.points.hashing import point_keys
from mpi_cluster.methods.curd import method as curd
from mpi_cluster.methods.curd import scan
from mpi_cluster.methods.curd.method import Curd
from mpi_cluster.parallel.comm import Comm

SEED = 101


@cache
def scene(name, scale=1.0):
    return SCENES[name](SEED, scale)


def blobs(count, dims, seed=0):
    rng = np.random.default_rng(seed)
    truth = np.arange(count) % 3
    centres = 20 * (np.arange(3)[:, None] + np.arange(dims)) % 60
    return rng.normal(size=(count, dims)) + centres[truth], truth


def within(points, centres, radius):
    return ((points[:, None] - centres[None]) ** 2).sum(axis=2) <= radius * radius


def plain_candidates(points, radius, iterations):
    """The paper's scans, one point at a time, in the order that `scan` documents."""
    order = np.argsort(point_keys(points, 1))
    points, means = points.astype(float), np.empty((0, points.shape[1]))
    for _ in range(iterations):
        places = means
        for point in points[order]:
            if not within(point[None], places, radius).any():
                places = np.vstack([places, point])
        members = within(points, places, radius)
        counts = members.sum(axis=0)
        means = members.T @ points / counts[:, None]
    return places, counts


@pytest.mark.parametrize("dims", [1, 2, 3, 7])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scans_equal_a_plain_loop(dims, dtype, monkeypatch):
    monkeypatch.setattr(scan, "LEADING_ROWS", 300)
    monkeypatch.setattr(scan, "FIRST_BATCH", 16)
    points, radius = blobs(1500, dims, dims)[0].astype(dtype), 0.3 * dims
    found = fit(Curd(radius=radius, iterations=3), points, Comm(), threads=2).found
    places, counts = plain_candidates(points, radius, 3)
    np.testing.assert_array_equal(found["candidate_counts"], counts)
    np.testing.assert_allclose(found["candidates"], places, rtol=0, atol=radius * 1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_the_result_meets_the_papers_definitions(seed):
    from scipy.sparse.csgraph import connected_components

    rng = np.random.default_rng(seed)
    dims, count = [1, 2, 2, 3, 5, 40][seed % 6], rng.integers(1, 1500)
    points = blobs(count, dims, seed)[0].round(seed % 3)  # ties, and points exactly a radius apart
    result = fit(Curd(radius=1.0 * dims**0.5, threshold="paper"), points, Comm())
    found, radius = result.found, result.chosen["radius"]
    members = within(points, found["candidates"], radius)
    assert members.any(axis=1).all()
    np.testing.assert_array_equal(members.sum(axis=0), found["candidate_counts"])

    dense = found["candidate_counts"] >= count / len(found["candidates"])
    references = found["references"]
    np.testing.assert_array_equal(references, found["candidates"][dense])
    clusters = connected_components(within(references, references, 2 * radius * (1 + 5e-10)))[1]
    np.testing.assert_array_equal(found["reference_labels"], clusters)
    np.testing.assert_array_equal(result.labels, np.where(members[:, dense], clusters, -1).max(1))
    assert result.count == clusters.max() + 1


@pytest.mark.parametrize(("count", "dims"), [(1, 2), (5, 3), (4000, 2), (2000, 6)])
def test_ranks_and_threads_change_nothing(comm, count, dims, monkeypatch):
    monkeypatch.setattr(scan, "LEADING_ROWS", 500)
    monkeypatch.setattr(scan, "FIRST_BATCH", 64)
    points = blobs(count, dims)[0]
    points = points[np.argsort(points[:, 0])]
    alone = fit(Curd(), points, Comm())
    shared = fit(Curd(), points, comm, threads=3 if comm.size == 1 else 1)
    assert_same(shared, alone)


def test_chosen_values_repeat_the_labels():
    points, _ = scene("shapes")
    first = fit(Curd(), points, Comm())
    again = fit(build(Curd, first.chosen), points, Comm())
    np.testing.assert_array_equal(again.labels, first.labels)


@pytest.mark.parametrize(
    ("name", "scale", "least"), [("cure_ds1", 1, 0.99), ("cure_ds1", 10, 0.99), ("shapes", 1, 0.95)]
)
def test_scenes(name, scale, least):
    points, truth = scene(name, scale)
    assert ari(truth, fit(Curd(), points, Comm()).labels) >= least


@pytest.mark.parametrize(("name", "least"), [("t4-8k", 0.88), ("t5-8k", 0.88), ("t7-10k", 0.83)])
def test_cluto(datasets, name, least):
    points, truth = labelled(datasets, f"cluto-{name}")
    assert ari(truth, fit(Curd(), points, Comm()).labels) >= least


@pytest.mark.parametrize("variant", VARIANTS)
def test_quality_survives(variant):
    points, truth = VARIANTS[variant](*scene("shapes"))
    assert ari(truth, fit(Curd(), points, Comm()).labels) >= 0.98


@pytest.mark.parametrize("count", [12, 30, 50, 3000])
def test_three_blobs_keep_their_fringes(count):
    points, truth = blobs(count, 2)
    assert ari(truth, fit(Curd(), points, Comm()).labels) >= 0.75


@pytest.mark.parametrize("name", SMALL_OR_REPEATED)
def test_small_clusters_and_repeated_rows(name):
    points, truth = gaussians(*SMALL_OR_REPEATED[name])
    result = fit(Curd(), points, Comm())
    assert_finds_each(truth, result.labels, 0.8)


@pytest.mark.parametrize("copies", [1, 5])
def test_the_order_of_the_rows_changes_nothing(comm, copies):
    points = gaussians(400, 30, 2, copies=copies)[0]
    first, again = fit(Curd(), points, Comm()), fit(Curd(), shuffled(points), comm)
    assert again.chosen == first.chosen
    np.testing.assert_array_equal(again.labels, shuffled(first.labels))


@pytest.mark.parametrize("dims", [10, 50])
@pytest.mark.parametrize("size", [500, 5000])
def test_candidates_stay_few_in_many_columns(dims, size):
    rng, truth = np.random.default_rng(0), np.arange(6).repeat(size)
    points = 8 * rng.normal(size=(6, dims))[truth] + rng.normal(size=(len(truth), dims))
    result = fit(Curd(), points, Comm())
    assert ari(truth, result.labels) > 0.99
    assert len(result.found["candidates"]) < 100


def test_coinciding_points():
    assert fit(Curd(), np.ones((100, 3)), Comm()).labels.tolist() == [0] * 100
    piles = np.repeat([[1.0, 1], [2, 2]], 3000, axis=0)
    assert ari(piles[:, 0].astype(int), fit(Curd(), piles, Comm()).labels) == 1


def test_a_distant_cluster_moves_to_its_mean():
    points = np.array([[0.0], [1e9 - 0.25], [1e9], [1e9 + 0.5]])
    found = fit(Curd(radius=1.0, threshold=2), points, Comm()).found
    np.testing.assert_allclose(found["references"], [[1e9 + 0.25 / 3]], rtol=0, atol=1e-5)


def test_references_are_in_input_units():
    points, scale = blobs(500, 2)[0], np.array([4.0, 0.5])
    scaled = fit(Curd(), points, Comm(), scale=scale).found["references"]
    np.testing.assert_array_equal(
        scaled * scale, fit(Curd(), points * scale, Comm()).found["references"]
    )


def test_no_reference_means_all_noise():
    result = fit(Curd(threshold=1e6), blobs(300, 2)[0], Comm())
    assert result.count == 0
    assert (result.labels == -1).all()


@pytest.mark.parametrize("radius", [1e-100, 0.085])  # refused by the estimate, and by the count
def test_too_many_candidates_are_refused_with_a_radius_that_works(comm, radius, monkeypatch):
    monkeypatch.setattr(curd, "MAX_CANDIDATES", 1500)
    points = blobs(4000, 2)[0]
    with pytest.raises(UserError, match="more than 1,500 candidates") as refusal:
        fit(Curd(radius=radius), points, comm)
    advised = float(re.search(r"Use radius (\S+)", str(refusal.value))[1])
    assert len(fit(Curd(radius=advised), points, comm).found["candidates"]) <= 1500


def test_the_automatic_radius_keeps_within_the_limit(monkeypatch):
    monkeypatch.setattr(curd, "MAX_CANDIDATES", 200)
    assert len(fit(Curd(), blobs(4000, 2)[0], Comm()).found["candidates"]) <= 200


@pytest.mark.parametrize(
    "values", [{"radius": 0}, {"radius": 1e200}, {"threshold": "papers"}, {"iterations": 2.5}]
)
def test_bad_values_are_refused(values):
    with pytest.raises(UserError, match=f"{next(iter(values))} must be"):
        build(Curd, values)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_distances_that_cannot_be_squared_are_refused(unit):
    with pytest.raises(UserError, match="Change their unit"):
        fit(Curd(), blobs(100, 2)[0] * unit, Comm())


@pytest.mark.parametrize("dims", [2, 3])
def test_a_sparse_island_widens_the_radius(comm, dims):
    points = np.random.default_rng(1).normal(size=(50_100, dims))
    points[-100:, 0] += 60
    found = fit(Curd(), points, comm)
    assert found.count == 2 and not set(found.labels[-100:]) & set(found.labels[:-100]) - {-1}
    assert np.count_nonzero(found.labels[-100:] >= 0) > 90
    np.testing.assert_array_equal(fit(Curd(**found.chosen), points, comm).labels, found.labels)
