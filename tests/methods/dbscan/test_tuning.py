"""The searches and sweeps under the automatic rule, and its independence of ranks."""

import numpy as np
import pytest
from reference import brute_dbscan, reduced_distances
from scenes.families import many_blobs
from support import fit, spread

from mpi_cluster import pipeline
from mpi_cluster.domain.neighbours import Neighbours
from mpi_cluster.kernels.dbscan.sweep import Judge
from mpi_cluster.methods.dbscan.automatic import sample as views
from mpi_cluster.methods.dbscan.method import Dbscan
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import Space


def blobs(count=3, size=100):
    return many_blobs(np.random.default_rng(0), count, size)[0]


@pytest.mark.parametrize(
    ("metric", "period"), [("euclidean", None), ("manhattan", 9.0), ("chebyshev", None)]
)
def test_kth_neighbour_is_exact(comm, metric, period):
    rng = np.random.default_rng(1)
    points, weights = rng.integers(9, size=(200, 3)).astype(float), rng.integers(4, size=200) / 2
    space = Space(metric, period and (period,) * 3)
    distances = reduced_distances(points[:37], points, metric, period)
    order = distances.argsort(kind="stable")
    ascending = np.take_along_axis(distances, order, axis=1)
    plain, weighted = (Neighbours(spread(points, comm, weights=w), space) for w in (None, weights))
    for k in (1, 7, 120):
        assert np.array_equal(plain.kth(points[:37], k), ascending[:, k - 1])
        columns = (weights[order].cumsum(axis=1) >= k).argmax(axis=1)
        assert np.array_equal(weighted.kth(points[:37], k), ascending[np.arange(37), columns])
    assert np.array_equal(plain.kth(points[:37], 10**9), ascending[:, -1])


@pytest.mark.parametrize("metric", ["cosine", "haversine", "geographic"])
def test_curve_is_in_the_unit_of_eps(metric):
    from sklearn.metrics import pairwise_distances

    angles = np.random.default_rng(0).uniform(0.1, 1, (200, 2))
    expected = pairwise_distances(angles, metric="cosine" if metric == "cosine" else "haversine")
    points, unit = (np.degrees(angles), 6_371_008.8) if metric == "geographic" else (angles, 1)
    curve = fit(Dbscan(min_samples=6, metric=metric), points, Comm()).found["k_distances"]
    assert curve == pytest.approx(unit * np.sort(np.sort(expected)[:, 5]), rel=1e-5)


def test_a_very_large_k_is_estimated():
    points = np.random.default_rng(0).random((20_000, 2))
    found = Neighbours(Cloud.of(points), Space("chebyshev")).kth(np.array([[0.5, 0.5]]), 5000)
    assert found == pytest.approx(0.25, rel=0.1)


@pytest.mark.parametrize("k", [2, 5, 20])
def test_sweep_scores_dbscan_as_scikit_learn_does(k):
    from sklearn.metrics.cluster import pair_confusion_matrix

    points, truth = many_blobs(np.random.default_rng(k), 3, 18, noise=0.1)
    view = views.Sample(Cloud.of(points), Space())
    sweep = view.swept(k)
    levels = np.unique(sweep.tree[:, 2])
    judge = Judge(view.graph, np.arange(len(points)), view.weights, truth[None] + np.int64(1), 1)
    for level, score in zip(levels, judge.scores(sweep.tree, sweep.cores, levels)[0], strict=True):
        labels = brute_dbscan(points, np.sqrt(view.ladder[level]), k)[0]
        (apart, merged), (split, together) = pair_confusion_matrix(truth, labels)
        together += len(points)  # the judge pairs each point with itself too
        expected = 2 * (together * apart - split * merged)
        expected /= (together + split) * (split + apart) + (together + merged) * (merged + apart)
        assert score == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("given", [{}, {"eps": 1.5}, {"min_samples": 9}])
@pytest.mark.parametrize("weighted", [False, True])
def test_choice_ignores_ranks_and_threads(comm, monkeypatch, given, weighted):
    monkeypatch.setattr(views, "VIEW_POINTS", (300, 300))  # so that patches are taken
    points = blobs(60, 30)
    weights = np.random.default_rng(0).uniform(0, 3, len(points)) if weighted else None
    alone = fit(Dbscan(**given), points, Comm(), weights=weights)
    result = fit(Dbscan(**given), points, comm, threads=2, weights=weights)
    assert (result.chosen, result.facts) == (alone.chosen, alone.facts)
    assert np.array_equal(result.found["k_distances"], alone.found["k_distances"])
    assert given.items() <= result.chosen.items()
    assert abs(result.count - 60) <= 6


@pytest.mark.parametrize("count", [1, 2, 3, 5, 9])
def test_tiny_inputs_get_parameters_that_repeat(comm, count):
    points = np.random.default_rng(count).random((count, 2))
    result = fit(Dbscan(), points, comm)
    assert 0 < result.chosen["eps"] < 2
    assert np.array_equal(result.labels, brute_dbscan(points, **result.chosen)[0])


@pytest.mark.parametrize(("eps", "state"), [(0.01, "are noise"), (500, "are in one cluster")])
def test_degenerate_result_suggests_an_eps_that_works(comm, eps, state):
    cloud = spread(blobs(), comm)
    pipeline.cluster(cloud, Dbscan(eps=eps, min_samples=5))
    (warning,) = cloud.log.warnings
    assert f"100.0% of the points {state}" in warning
    suggested = float(warning.split("Try eps ")[1].split(",")[0])
    cloud = spread(blobs(), comm)
    assert pipeline.cluster(cloud, Dbscan(eps=suggested, min_samples=5)).count == 3
    assert not cloud.log.warnings
