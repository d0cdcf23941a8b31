"""What dbscan finds when it chooses its own parameters."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.random import default_rng
from scenes import families, shapes
from score_automatic import public
from sklearn.metrics import adjusted_rand_score
from support import fit

from mpi_cluster import pipeline
from mpi_cluster.methods.dbscan.method import Dbscan
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.cloud import Cloud


def score(points, truth, weights=None, **keys):
    return adjusted_rand_score(truth, fit(Dbscan(**keys), points, Comm(), weights=weights).labels)


def blobs(count=5, size=200, noise=0.0):
    return families.many_blobs(default_rng(0), count, size, noise)


def test_public_sets(datasets):
    assert np.mean([score(*each) for _, each in public(datasets)]) >= 0.86


@pytest.mark.parametrize("kinds", [families.TUNED, families.HELD_BACK])
def test_families(kinds):
    assert np.mean([score(*family(default_rng(7))) for family in kinds]) >= 0.9


@pytest.mark.parametrize("count", [10_000, 300_000])
@pytest.mark.parametrize("given", [{}, {"min_samples": 20}, {"eps": 1.0}])
def test_shapes_in_noise(count, given):
    assert score(*families.shapes_in_noise(default_rng(0), count, 0.05), **given) >= 0.95


def test_a_chain_that_thinning_breaks_does_not_join_clusters():
    assert score(*shapes.cure_ds1(0)) >= 0.95


def test_a_gap_that_looks_wider_between_thinned_points_is_kept():
    assert score(*families.ellipses(default_rng(200))) >= 0.98


@pytest.mark.parametrize("size", [20, 200])
def test_a_thousand_blobs(size):
    assert score(*blobs(1000, size)) >= 0.95


@pytest.mark.parametrize("size", [3, 5, 10, 25])
def test_two_small_groups(size):
    truth = np.repeat([0, 1], size)
    assert score(default_rng(0).random((2 * size, 2)) + 10 * truth[:, None], truth) == 1


@pytest.mark.parametrize("places", [1, 2, 7, 40])
def test_piles_are_clusters(places):
    truth = np.repeat(np.arange(places), 500)
    assert score(default_rng(0).random((places, 2))[truth], truth) == 1


@pytest.mark.parametrize("copies", [3, 300])
def test_repeated_rows_change_nothing(copies):
    points, truth = blobs()
    assert score(np.tile(points, (copies, 1)), np.tile(truth, copies)) >= 0.98


@pytest.mark.parametrize("size", [400, 100_000])
def test_rounded_coordinates(size):
    points, truth = blobs(3, size)
    assert score(np.round(points), truth) >= 0.95


def test_a_lattice_has_no_false_background():
    assert score(*families.rounded(default_rng(300))) >= 0.95


@pytest.mark.parametrize("fill", [1, 1000])
def test_fill_values(fill):
    points, truth = blobs()
    assert score(np.r_[points, np.full((fill, 2), -9999)], np.r_[truth, [-1] * fill]) >= 0.98


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_any_unit(unit):
    points, truth = blobs()
    assert score(points * unit, truth) >= 0.98


@pytest.mark.parametrize("factor", [0.1, 1, 1e6])
def test_weights_of_any_size(factor):
    points, truth = blobs()
    assert score(points, truth, factor * default_rng(0).uniform(0.5, 2, len(points))) >= 0.98


def test_clusters_that_are_only_in_the_weights():
    points = default_rng(0).random((3000, 2))
    truth = np.full(len(points), -1)
    for label, centre in enumerate([0.25, 0.75]):
        truth[np.linalg.norm(points - centre, axis=1) < 0.2] = label
    labels = fit(Dbscan(), points, Comm(), weights=np.where(truth < 0, 1, 30)).labels
    assert adjusted_rand_score(truth[truth >= 0], labels[truth >= 0]) >= 0.95


def test_a_cluster_across_a_periodic_edge():
    truth = np.repeat([0, 1], 300)
    points = (default_rng(0).normal(size=(600, 2)) + 10 * truth[:, None]) % 20
    assert score(points, truth, periodic=20) >= 0.98
    assert fit(Dbscan(periodic=1), points[:3] / 20, Comm()).chosen["eps"] <= 0.5


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine", "haversine", "geographic"])
def test_every_metric(metric):
    truth = np.repeat([0, 1, 2], 200)
    points = np.array([[1, 0], [0, 1], [-1, -1]])[truth] + default_rng(0).normal(0, 0.03, (600, 2))
    assert score(points, truth, metric=metric) >= 0.98


def test_many_columns():
    rng, truth = default_rng(0), np.arange(3000) % 6
    assert score(rng.normal(size=(6, 300))[truth] + rng.normal(size=(3000, 300)), truth) >= 0.98


@pytest.mark.parametrize("count", [300, 5000, 50_000])
@pytest.mark.parametrize("draw", ["uniform", "normal"])
def test_says_when_there_is_no_structure(count, draw):
    cloud = Cloud.of(getattr(default_rng(0), draw)(size=(count, 2)))
    labels = pipeline.cluster(cloud, Dbscan()).labels
    assert "no clear structure" in cloud.log.notes[0]
    assert np.bincount(labels[labels >= 0]).max() >= 0.85 * count


def test_without_weight_everything_is_noise():
    cloud = replace(Cloud.of(blobs()[0]), weights=np.zeros(1000))
    assert pipeline.cluster(cloud, Dbscan()).count == 0
