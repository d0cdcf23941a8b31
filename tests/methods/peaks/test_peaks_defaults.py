"""What the method finds with nothing given, through the estimator and the command."""

import pickle

import numpy as np
import pytest
from commands import succeed, write_job
from jobs import job
from mixtures import gaussians
from numpy.random import default_rng
from scenes import families
from score_automatic import all_found, forest, public
from sklearn.metrics import adjusted_rand_score

from mpi_cluster import Peaks, read_result
from mpi_cluster.errors import ClusteringWarning, UserError


def score(points, truth, **columns):
    return adjusted_rand_score(truth, Peaks().fit_predict(points, **columns))


def hills(noise):
    """25 of them, on unit squares."""
    rng = default_rng(0)
    places = rng.uniform(0, 5, (6000, 2))
    heights = np.abs(np.sin(np.pi * places)).prod(axis=1) + rng.normal(0, noise, len(places))
    return places, heights, places.astype(int) @ [5, 1]


@pytest.mark.filterwarnings("ignore:Distances are nearly all")
@pytest.mark.parametrize(
    ("kind", "least"), [("labelled", 0.83), ("touching", 0.75), ("background", 0.65)]
)
def test_public_sets(datasets, kind, least):
    assert np.mean([score(*each) for _, each in public(datasets, kind=kind)]) >= least


def test_the_crowns_of_a_forest(datasets):
    places, heights, trees = forest(datasets)
    assert score(places, trees, heights=heights) >= 0.68


@pytest.mark.parametrize(
    ("kinds", "least"),
    [(families.HELD_BACK, 0.95), (families.TOUCHING, 0.8), (families.SMALL_SCALE, 0.98)],
)
def test_families(kinds, least):
    assert np.mean([score(*family(default_rng(7))) for family in kinds]) >= least


@pytest.mark.parametrize("dims", [2, 5])
def test_a_small_cluster_counts_beside_large_ones(dims):
    points, truth = gaussians(3, [30_000, 10_000, 60], dims)
    model = Peaks().fit(points)
    assert all_found(truth, model.labels_) and model.n_clusters_ == 3
    assert not model.background_ and np.mean(model.labels_ < 0) < 0.015


@pytest.mark.parametrize("count", [1, 5])
def test_a_heavy_background_is_noise(count):
    rng = default_rng(count)
    centres = np.array([[10, 10], [4, 4], [16, 4], [4, 16], [16, 16]])[:count]
    points = np.r_[rng.normal(centres.repeat(200, axis=0), 0.1), rng.uniform(0, 20, (9000, 2))]
    model = Peaks().fit(np.r_[points, [[-9999, -9999]]])
    assert model.background_ and model.n_clusters_ == count
    assert (
        np.mean(model.labels_[: 200 * count] >= 0)
        > 0.95
        > 0.01
        > np.mean(model.labels_[1000:] >= 0)
    )


def test_each_group_has_its_own_background():
    rng, (blobs, _) = default_rng(0), gaussians(4, 300, 2)
    points = np.r_[blobs, blobs, rng.uniform(-15, 35, (3000, 2)), rng.uniform(0, 9, (2000, 2))]
    labels = Peaks().fit_predict(points, groups=np.repeat([0, 1, 2], [1200, 4200, 2000]))
    assert labels.max() == 7 and np.mean(labels[:1200] < 0) < 0.02
    assert np.mean(labels[2400:5400] < 0) > 0.95 and (labels[5400:] < 0).all()


def test_even_points_are_noise_and_one_blob_is_one_cluster():
    rng = default_rng(0)
    with pytest.warns(ClusteringWarning, match="even background"):
        assert Peaks().fit(rng.random((5000, 2))).n_clusters_ == 0
    blobs = [rng.normal(size=shape) for shape in ((30, 2), (5000, 1), (5000, 2), (2000, 6))]
    rounded = rng.normal(0, 3, (9000, 2))
    for points in (
        *blobs,
        rng.lognormal(size=(1000, 20)),
        rounded.round(),
        rounded - rounded % [1, 1e-9],
    ):
        model = Peaks().fit(points)
        assert model.n_clusters_ == 1 and np.mean(model.labels_ < 0) < 0.03


def test_rounding_makes_no_background():
    points, truth = families.touching(default_rng(1))
    assert score((2 * points).round(), truth) > 0.95


@pytest.mark.parametrize("noise", [0, 0.1])
def test_rough_heights_make_no_false_peaks(noise):
    places, heights, truth = hills(noise)
    model = Peaks().fit(places, heights=heights)
    assert model.n_clusters_ == 25 and adjusted_rand_score(truth, model.labels_) > 0.8
    assert (
        model.probabilities_[heights.argmax()] == 1 > 0.3 > model.probabilities_[heights.argmin()]
    )


def test_a_cluster_crosses_a_periodic_edge_and_the_date_line():
    points, truth = gaussians(2, 300, 2)
    assert adjusted_rand_score(truth, Peaks(periodic=40).fit_predict(points % 40)) > 0.97
    degrees = (points + np.array([180, 360])) % 360 - 180
    assert adjusted_rand_score(truth, Peaks(metric="geographic").fit_predict(degrees)) > 0.97


def test_predict_repeats_the_fit_and_leaves_far_points_as_noise():
    points, _ = families.noisy_blobs(default_rng(0))
    places, heights, _ = hills(0.1)
    weights = default_rng(1).lognormal(size=len(points))
    for rows, columns in (
        (points, {}),
        (points, {"sample_weight": weights}),
        (places, {"heights": heights}),
    ):
        model = pickle.loads(pickle.dumps(Peaks().fit(rows, **columns)))
        np.testing.assert_array_equal(model.predict(rows), model.labels_)
        assert np.mean(model.predict(rows + 1e-4) == model.labels_) > 0.99
        assert model.predict([[1e3, 1e3]]).tolist() == [-1]


def test_heights_of_the_wrong_length():
    with pytest.raises(UserError, match="heights has shape"):
        Peaks().fit(np.eye(3), heights=[1, 2])


def test_the_command_climbs_a_column(folder):
    places, heights, _ = hills(0.02)
    np.savetxt("hills.csv", np.c_[places, heights], delimiter=",", header="x,y,z", comments="")
    job("hills.csv -o result.h5 --method peaks --height z method.prominence=[0.3,5]")
    result, model = read_result("result.h5"), Peaks(prominence=0.3).fit(places, heights=heights)
    np.testing.assert_array_equal(result.labels, model.labels_)
    np.testing.assert_array_equal(result.probabilities, model.probabilities_)
    np.testing.assert_array_equal(result.found["peak_prominence"], model.peak_prominence_)
    assert result.sweep.clusters[:].tolist() == [25, 1]


def test_the_report_shows_the_peaks(folder):
    write_job(folder, gaussians(4, 200, 2)[0], name="peaks")
    succeed(folder, "output.report=report.html")
    page = (folder / "report.html").read_text()
    assert "4 clusters beyond chance" in page and "No even background" in page
