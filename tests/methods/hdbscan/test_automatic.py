"""What dbscan and hdbscan find when they choose their own parameters, and what they say of it."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
from numpy.random import default_rng
from reference import brute_dbscan
from scenes import families, shapes
from score_automatic import all_found, embeddings, public
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score, pairwise_distances
from support import fit, once, spread

from mpi_cluster import pipeline
from mpi_cluster.base.parameters import build
from mpi_cluster.errors import UserError
from mpi_cluster.methods.dbscan.method import Dbscan
from mpi_cluster.methods.hdbscan.method import Hdbscan
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.cloud import Cloud

both = pytest.mark.parametrize("method", [Dbscan, Hdbscan])


def score(points, truth, weights=None, method=Dbscan, **keys):
    return adjusted_rand_score(truth, fit(method(**keys), points, Comm(), weights=weights).labels)


def blobs(count=5, size=200, noise=0.0):
    return families.many_blobs(default_rng(0), count, size, noise)


def gaussians(sizes, apart):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    centres = apart * np.column_stack(np.divmod(truth, 2))
    return default_rng(len(truth)).normal(centres), truth


def told(method, points):
    cloud = Cloud.of(points)
    return pipeline.cluster(cloud, method), cloud.log.warnings


@pytest.mark.parametrize(("method", "least"), [(Dbscan, 0.82), (Hdbscan, 0.8)])
@pytest.mark.slow
def test_public_sets(datasets, method, least):
    assert np.mean([score(*each, method=method) for _, each in public(datasets)]) >= least


def test_a_umap_of_sentences(datasets):
    for _, (points, truth) in embeddings(datasets):
        assert adjusted_mutual_info_score(truth, fit(Hdbscan(), points, Comm()).labels) >= 0.74


@both
@pytest.mark.parametrize("kinds", [families.TUNED, families.HELD_BACK])
@pytest.mark.slow
def test_families(method, kinds):
    assert np.mean([score(*family(default_rng(7)), method=method) for family in kinds]) >= 0.9


@both
@pytest.mark.parametrize("sizes", [[50_000, 50_000, 50_000, 300], [500_000, 30]])
def test_a_small_cluster_counts_beside_large_ones(method, sizes):
    result, warnings = told(method(), gaussians(sizes, 20)[0])
    assert np.bincount(result.labels + 1).tolist() == [0, *sizes]
    assert ["One cluster has all but" in it for it in warnings] == [True] * (len(sizes) == 2)
    assert (result.facts["clarity"] > 0.9) == (not warnings)


@both
@pytest.mark.parametrize("seed", range(5))
def test_unequal_mixtures(method, seed):
    points, truth = families.unequal(default_rng(seed))
    assert all_found(truth, fit(method(), points, Comm()).labels)


@both
@pytest.mark.parametrize("size", [500, 20_000])
def test_rounding_and_piles_make_no_false_clusters(method, size):
    points, truth = gaussians([size] * 4, 12)
    assert score(np.c_[points[:, 0].round(), points[:, 1]], truth, method=method) > 0.999
    assert score(points.round(1), truth, method=method) > 0.999
    piled = np.r_[points + 50, np.zeros((3000, 2))]
    assert score(piled, np.r_[truth, [4] * 3000], method=method) > 0.999


@both
@pytest.mark.parametrize(("every", "copies"), [(200, 60), (20, 10), (3, 4), (2000, 3000)])
def test_piles_inside_clusters_do_not_split_them(method, every, copies):
    points, truth = gaussians([2000] * 4, 12)
    rows = np.r_[: len(points), np.repeat(np.arange(0, len(points), every), copies)]
    # A pile that outweighs its whole cluster may be a peak of its own.
    assert score(points[rows], truth[rows], method=method) > (0.99 if copies < 2000 else 0.9)


def test_rounded_clusters_of_unlike_density_stay_apart():
    points, truth = gaussians([2000] * 4, 12)
    points, truth = np.r_[points, points / 200 - 30].round(3), np.r_[truth, truth + 4]
    assert all_found(truth, fit(Hdbscan(), points, Comm()).labels)


@both
def test_the_order_of_real_rows_does_not_matter(datasets, method):
    with h5py.File(datasets / "real/geonames.h5") as file:
        points = file["points"][:]
    order = default_rng(0).permutation(len(points))
    first, second = (fit(method(metric="geographic"), it, Comm()) for it in (points, points[order]))
    assert (first.chosen, first.count) == (second.chosen, second.count)
    assert np.array_equal(first.labels[order] < 0, second.labels < 0)


@pytest.mark.parametrize(
    ("method", "given", "kind"),
    [
        (Dbscan, {}, "noisy"),
        (Dbscan, {}, "repeated"),
        (Dbscan, {"eps": 1.5}, "weighted"),
        (Dbscan, {"min_samples": 9}, "plain"),
        (Hdbscan, {}, "weighted"),
        (Hdbscan, {}, "piled"),
        (Hdbscan, {"min_samples": 9}, "noisy"),
        (Hdbscan, {"min_cluster_size": 9}, "plain"),
    ],
)
def test_choice_ignores_ranks_threads_and_order(comm, method, given, kind):
    points = blobs(60, 30, 0.1 * (kind == "noisy"))[0]
    points = np.tile(points, (3, 1)) if kind == "repeated" else points
    points = np.r_[points, np.tile(points[::50], (9, 1))] if kind == "piled" else points
    weights = default_rng(0).uniform(0, 3, len(points)) if kind == "weighted" else None
    alone = once(comm, fit, method(**given), points, Comm(), weights=weights)
    result = fit(method(**given), points, comm, threads=2, weights=weights)
    assert (result.chosen, result.facts) == (alone.chosen, alone.facts)
    assert np.array_equal(result.labels, alone.labels)
    assert given.items() <= result.chosen.items()
    assert abs(result.count - 60) <= 6
    backwards = None if weights is None else weights[::-1]
    turned = once(comm, fit, method(**given), points[::-1], Comm(), weights=backwards)
    assert turned.chosen == alone.chosen


@pytest.mark.parametrize("count", [1, 2, 3, 5, 9])
def test_tiny_inputs_get_parameters_that_repeat(comm, count):
    points = default_rng(count).random((count, 2))
    result = fit(Dbscan(), points, comm)
    assert 0 < result.chosen["eps"] < 2
    assert np.array_equal(result.labels, brute_dbscan(points, **result.chosen)[0])
    result = fit(Hdbscan(), points, comm)
    assert np.array_equal(result.labels, fit(Hdbscan(**result.chosen), points, comm).labels)


@pytest.mark.parametrize("metric", ["cosine", "haversine", "geographic"])
def test_curve_is_in_the_unit_of_eps(metric):
    angles = default_rng(0).uniform(0.1, 1, (200, 2))
    expected = pairwise_distances(angles, metric="cosine" if metric == "cosine" else "haversine")
    points, unit = (np.degrees(angles), 6_371_008.8) if metric == "geographic" else (angles, 1)
    curve = fit(Dbscan(min_samples=6, metric=metric), points, Comm()).found["k_distances"]
    assert curve == pytest.approx(unit * np.sort(np.sort(expected)[:, 5]), rel=1e-5)


@pytest.mark.parametrize("pile", [0, 5, 3000])
def test_names_hdbscan_where_no_eps_holds_the_clusters(comm, pile):
    points, truth = gaussians([500] * 4, 12)
    points, truth = np.r_[points, points / 200 - 30], np.r_[truth, truth + 4]
    points, truth = np.r_[points, np.full((pile, 2), 99)], np.r_[truth, np.full(pile, -1)]
    cloud = spread(points, comm)
    assert pipeline.cluster(cloud, Dbscan()).facts["clarity"] < 0.8
    said = cloud.log.notes + cloud.log.warnings
    assert ["No single eps" in it and "hdbscan" in it for it in said] == [True]
    result, warnings = once(comm, told, Hdbscan(), points)
    assert all_found(truth, result.labels)
    assert not warnings


@pytest.mark.parametrize(("size", "width"), [(300, 5), (3000, 10)])
def test_warns_of_a_sparse_blob_that_is_lost_or_shattered(comm, size, width):
    points = np.r_[gaussians([3000] * 2, 6)[0], default_rng(0).normal(200, width, (size, 2))]
    cloud = spread(points, comm)
    assert pipeline.cluster(cloud, Dbscan()).facts["clarity"] < 0.5
    assert ["No single eps" in it for it in cloud.log.warnings] == [True]


@pytest.mark.parametrize("count", [10_000, 300_000])
@pytest.mark.parametrize("given", [{}, {"min_samples": 20}, {"eps": 1.0}])
def test_shapes_in_noise(count, given):
    assert score(*families.shapes_in_noise(default_rng(0), count, 0.05), **given) >= 0.95


def test_a_chain_does_not_join_clusters():
    assert score(*shapes.cure_ds1(0)) >= 0.95


def test_a_narrow_gap_is_kept():
    assert score(*families.ellipses(default_rng(200))) >= 0.98


@both
@pytest.mark.parametrize("size", [20, 200])
def test_a_thousand_blobs(method, size):
    assert score(*blobs(1000, size), method=method) >= 0.95


@both
@pytest.mark.parametrize("size", [3, 5, 10, 25])
def test_two_small_groups(method, size):
    truth = np.repeat([0, 1], size)
    assert (
        score(default_rng(0).random((2 * size, 2)) + 10 * truth[:, None], truth, method=method) == 1
    )


@both
@pytest.mark.parametrize("places", [1, 2, 7, 40])
def test_piles_are_clusters(method, places):
    truth = np.repeat(np.arange(places), 500)
    assert score(default_rng(0).random((places, 2))[truth], truth, method=method) == 1


@both
@pytest.mark.parametrize("copies", [3, 300])
def test_repeated_rows_change_nothing(method, copies):
    points, truth = blobs()
    assert score(np.tile(points, (copies, 1)), np.tile(truth, copies), method=method) >= 0.98


@both
@pytest.mark.parametrize("size", [400, 100_000])
def test_rounded_coordinates(method, size):
    points, truth = blobs(3, size)
    assert score(np.round(points), truth, method=method) >= 0.95


def test_a_lattice_has_no_false_background():
    assert score(*families.rounded(default_rng(300))) >= 0.95


@both
@pytest.mark.parametrize("fill", [1, 1000])
def test_fill_values(method, fill):
    points, truth = blobs()
    assert (
        score(np.r_[points, np.full((fill, 2), -9999)], np.r_[truth, [-1] * fill], method=method)
        >= 0.98
    )


@both
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_any_unit(method, unit):
    points, truth = blobs()
    assert score(points * unit, truth, method=method) >= 0.98


@both
@pytest.mark.parametrize("factor", [0.1, 1, 1e6])
def test_weights_of_any_size(method, factor):
    points, truth = blobs()
    assert (
        score(points, truth, factor * default_rng(0).uniform(0.5, 2, len(points)), method=method)
        >= 0.98
    )


@both
@pytest.mark.parametrize("weight", [1e-3, 1e-200])
def test_light_weights_get_fractions_that_repeat(comm, method, weight):
    points, truth = blobs()
    weights = np.full(len(points), weight)
    result = fit(method(), points, comm, weights=weights)
    assert adjusted_rand_score(truth, result.labels) >= 0.98
    assert 2 * weight < result.chosen["min_samples"] < 64 * weight
    again = build(method, result.chosen)
    assert np.array_equal(fit(again, points, comm, weights=weights).labels, result.labels)
    with pytest.raises(UserError, match=r"Without weights, min_\w+ must be whole"):
        fit(again, points, comm)


@pytest.mark.parametrize(
    ("method", "keys"), [(Dbscan, {"eps": 0.5}), (Hdbscan, {"min_cluster_size": 9 / 1024})]
)
def test_a_fraction_counts_as_its_points(method, keys):
    points, counts = blobs()[0], {"min_cluster_size": 9} if method is Hdbscan else keys
    light = fit(method(min_samples=7 / 1024, **keys), points, Comm(), weights=np.full(1000, 2**-10))
    assert np.array_equal(light.labels, fit(method(min_samples=7, **counts), points, Comm()).labels)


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


@both
@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine", "haversine", "geographic"])
def test_every_metric(method, metric):
    truth = np.repeat([0, 1, 2], 200)
    points = np.array([[1, 0], [0, 1], [-1, -1]])[truth] + default_rng(0).normal(0, 0.03, (600, 2))
    assert score(points, truth, metric=metric, method=method) >= 0.98


@both
def test_many_columns(method):
    rng, truth = default_rng(0), np.arange(3000) % 6
    assert (
        score(rng.normal(size=(6, 300))[truth] + rng.normal(size=(3000, 300)), truth, method=method)
        >= 0.98
    )


@both
@pytest.mark.parametrize("count", [300, 5000, 50_000])
@pytest.mark.parametrize("draw", ["uniform", "normal"])
def test_says_when_there_is_no_structure(method, count, draw):
    result, (warning,) = told(method(), getattr(default_rng(0), draw)(size=(count, 2)))
    assert "no clear structure" in warning
    assert result.facts["clarity"] < 0.3
    if method is Dbscan:
        assert np.bincount(result.labels + 1).max() >= 0.85 * count


def test_without_weight_everything_is_noise():
    cloud = replace(Cloud.of(blobs()[0]), weights=np.zeros(1000))
    assert pipeline.cluster(cloud, Dbscan()).count == 0


@pytest.mark.parametrize("by", ["groups", "times"])
def test_groups_of_one_blob_each_draw_no_warning(comm, by):
    points, truth = gaussians([500] * 6, 0)
    cloud = spread(points, comm, **{by: 100 * truth if by == "times" else truth})
    assert pipeline.cluster(cloud, Dbscan(time_eps=5 if by == "times" else None)).count == 6
    assert not cloud.log.warnings
