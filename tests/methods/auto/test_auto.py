"""What the default method chooses, and what it says of its answer."""

import pickle
from dataclasses import replace

import h5py
import laspy
import numpy as np
import pandas as pd
import pytest
from jobs import job
from mixtures import gaussians
from numpy.random import default_rng
from scenes import embeddings, families
from score_automatic import public, wide
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from support import once, spread

from mpi_cluster import SNN, AutoCluster, pipeline, read_result
from mpi_cluster.command.config import load_config
from mpi_cluster.errors import ClusteringWarning
from mpi_cluster.methods.auto.method import Auto
from mpi_cluster.parallel.comm import Comm


def answer(points, comm, names=(), keys=None, **columns):
    """With all rows' labels; and what was said as facts, as are the scale and the warnings."""
    cloud, method = replace(spread(points, comm, **columns), names=names), Auto(**keys or {})
    scale = pipeline.scale_factors(cloud, method, None)
    found = pipeline.cluster(cloud, method, scale)
    told = {"said": " ".join(cloud.log.notes + cloud.log.warnings), "scaled": scale is not None}
    facts = found.facts | told | {"warnings": cloud.log.warnings}
    return replace(found, labels=comm.concatenate(found.labels), facts=facts)


def in_noise(rng):
    truth = np.r_[np.arange(1000) % 5, np.full(9000, -1)]
    centres = np.array([[10, 10], [4, 4], [16, 4], [4, 16], [16, 16]])[truth[:1000]]
    return np.r_[rng.normal(centres, 0.1), rng.uniform(0, 20, (9000, 2))], truth


def penguins(rng):
    truth = np.arange(450) % 3
    means = np.array([[38, 18, 3700], [48, 18, 3730], [47, 14, 5080]])[truth]
    points = rng.normal(means, [1.5, 0.6, 300])
    return np.c_[points[:, :2].round(1), (points[:, 2] / 50).round() * 50], truth


def sentences(rng, lengths=0.0, dims=128):
    truth = np.arange(480) % 12
    points = rng.normal(size=(12, dims))[truth] + rng.normal(0, 0.7, (480, dims))
    return points * rng.lognormal(0, lengths, (480, 1)), truth


def nested(rng, apart, width):
    """Three groups of four clusters, which are 10 apart."""
    truth = np.arange(1800) % 12
    centres = apart * np.array([[0, 0], [1, 0], [0.5, 0.9]])[truth // 4]
    return rng.normal(centres + 10 * np.c_[truth % 2, truth // 2 % 2], width), truth


def test_clusters_in_heavy_noise_are_clear(comm):
    points, truth = in_noise(default_rng(0))
    found = answer(points, comm)
    assert found.count == 5 and adjusted_rand_score(truth, found.labels) > 0.9
    assert found.facts["clarity"] > 0.8 and not found.facts["warnings"]


@pytest.mark.parametrize("kind", ["diagonal", "skewed", "even"])
def test_one_blob_is_not_cut(comm, kind):
    rng = default_rng(0)
    points = {
        "diagonal": rng.normal(size=(2000, 1)) + rng.normal(0, 0.05, (2000, 20)),
        "skewed": rng.lognormal(size=(1000, 20)),
        "even": rng.random((2000, 2)),
    }[kind]
    found = answer(points, comm)
    assert found.count <= 1 and found.facts["clarity"] <= 0.5
    assert len(found.facts["warnings"]) <= 1 and "in doubt" in found.facts["said"]


def test_near_copies_are_no_clusters(comm):
    points, truth = gaussians(4, 300, 2)
    points = default_rng(0).normal(points.repeat(5, axis=0), 0.001)
    found = answer(points, comm)
    assert found.count == 4 and adjusted_rand_score(truth.repeat(5), found.labels) > 0.98


@pytest.mark.parametrize("weight", [1e-3, 1e-200, 1e200])
def test_the_scale_of_the_weights_does_not_matter(comm, weight):
    points, _ = gaussians(5, 200, 2)
    found = answer(points, comm, weights=np.full(1000, weight))
    assert found.count == 5 and found.facts["clarity"] > 0.9


@pytest.mark.parametrize("names", [(), ("bill_mm", "depth_mm", "mass_g")])
def test_unlike_units_are_standardised(comm, names):
    points, truth = penguins(default_rng(0))
    found = answer(points, comm, names)
    assert found.count == 3 and adjusted_rand_score(truth, found.labels) > 0.95
    assert "standardised" in found.facts["said"] and not found.facts["warnings"]


def test_coordinates_are_never_standardised():
    points, _ = penguins(default_rng(0))
    for names in (("x", "y", "z"), ("pos[0]", "pos[1]", "pos[2]")):
        assert not answer(points, Comm(), names).facts["scaled"]
    assert not answer(points, Comm(), keys={"periodic": 1e4}).facts["scaled"]
    assert not answer(default_rng(0).random((500, 3)) * [900, 700, 9], Comm()).facts["scaled"]
    row = default_rng(0).normal(np.c_[np.arange(2400) % 40 * 15, np.zeros(2400)])
    found = answer(row, Comm())
    assert found.count == 40 and not found.facts["scaled"]


def test_a_column_of_counts_that_makes_the_clusters_is_named(comm):
    rng = default_rng(0)
    points = np.c_[rng.normal(0, 0.4, (3000, 2)), rng.integers(1, 6, 3000)]
    found = answer(points, comm, ("fare", "tip", "passengers"))
    (warning,) = found.facts["warnings"]
    assert "one value of passengers" in warning and found.facts["clarity"] < 0.2
    points, truth = gaussians(3, 200, 2)
    assert answer(np.c_[points, truth], comm).facts["clarity"] > 0.9  # it only agrees with them


def test_a_speck_beside_one_blob_is_not_clear(comm):
    found = answer(gaussians(2, [6000, 20], 2)[0], comm)
    assert found.count == 2 and found.facts["clarity"] < 0.2
    assert "One cluster has all but 0.3" in found.facts["warnings"][0]


def test_touching_clusters_are_less_clear():
    rng, truth = default_rng(0), np.arange(4000) % 2
    found = [answer(rng.normal(np.c_[apart * truth, 0 * truth]), Comm()) for apart in (3.2, 9)]
    assert [each.count for each in found] == [2, 2]
    assert found[0].facts["clarity"] < 0.8 < 0.95 < found[1].facts["clarity"]
    assert "touch" in found[0].facts["said"]


def test_a_number_of_neighbours_that_shows_as_much_is_named(comm):
    found = answer(families.smile(default_rng(105))[0], comm)
    assert found.facts["clarity"] < 0.8  # the mouth is very near the face
    assert "clusters show about as well" in found.facts["said"]


@pytest.mark.parametrize(
    ("apart", "width", "count", "other"), [(1e5, 1, 3, 12), (150, 0.02, 12, 3)]
)
def test_the_most_persistent_scale_is_taken_and_the_other_named(comm, apart, width, count, other):
    found = answer(nested(default_rng(0), apart, width)[0], comm)
    assert found.count == count and f"finds {other} with prominence" in found.facts["said"]
    assert found.facts["clarity"] < 0.8


def test_one_far_cluster_is_no_scale():
    points, truth = gaussians(6, 200, 2)
    points[truth == 0] += 1e7
    found = answer(points, Comm())
    assert found.count == 6 and found.facts["clarity"] > 0.9


@pytest.mark.parametrize(("lengths", "dims"), [(0, 128), (1, 64)])
def test_embeddings_get_cosine_and_shared_neighbours(comm, lengths, dims):
    points, truth = sentences(default_rng(0), lengths, dims)
    found = answer(points, comm)
    assert (found.chosen["name"], found.chosen["metric"]) == ("snn", "cosine")
    assert adjusted_rand_score(truth, found.labels) > 0.99


def test_many_columns_that_are_no_embeddings():
    rng, truth = default_rng(0), np.arange(300) % 3
    along_a_ray = rng.normal(size=(300, 128)) + 2 * truth[:, None]
    with_zeros = np.r_[sentences(rng)[0], np.zeros((1, 128))]
    for points, count in ((along_a_ray, 3), (with_zeros, 12)):
        found = answer(points, Comm())
        assert (found.chosen["metric"], found.count) == ("euclidean", count)


def test_classes_that_touch_where_they_are_densest_are_kept(comm):
    points, truth = embeddings.topics(1500, 32, 5, seed=1)
    found = answer(points, comm)
    assert found.facts["valley_depth"] < 0 and adjusted_rand_score(truth, found.labels) > 0.95
    assert found.facts["clarity"] < 0.8 and "No clear structure" not in found.facts["said"]


@pytest.mark.parametrize("length", [5, 8, 30])
def test_a_long_box_in_many_columns_is_not_cut(length):
    points = default_rng(0).random((1500, 14)) * np.r_[length, np.ones(13)]
    assert answer(points, Comm(), keys={"periodic": 1e3}).count <= 1


def test_thin_shapes_in_many_columns_are_not_cut():
    points, truth = families.moons(default_rng(1))
    found = answer(points @ default_rng(0).normal(size=(2, 20)), Comm())
    assert found.chosen["name"] == "peaks" and adjusted_rand_score(truth, found.labels) > 0.95


@pytest.mark.parametrize("make", [penguins, sentences, families.noisy_blobs, families.rounded])
def test_nothing_depends_on_ranks_threads_or_order(comm, make):
    points, _ = make(default_rng(3))
    alone, found = once(comm, answer, points, Comm()), answer(points, comm, threads=2)
    assert (found.chosen, found.facts) == (alone.chosen, alone.facts)
    np.testing.assert_array_equal(found.labels, alone.labels)
    turned = once(comm, answer, points[::-1], Comm())
    assert (turned.chosen, turned.facts) == (alone.chosen, alone.facts)
    assert adjusted_rand_score(turned.labels[::-1], alone.labels) == 1


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (5, 3), (40, 1), (3, 40), (20, 100)])
def test_tiny_and_constant_inputs(comm, shape):
    for points in (default_rng(0).normal(size=shape), np.ones(shape)):
        assert 0 <= answer(points, comm).facts["clarity"] <= 1


def test_groups_of_one_blob_each_draw_no_warning(comm):
    found = answer(default_rng(0).normal(size=(1800, 2)), comm, groups=np.arange(1800) % 6)
    assert found.count == 6 and not found.facts["warnings"]


def test_public_sets_with_answers(datasets, comm):
    a2 = answer(dict(public(datasets, kind="touching"))["a2"][0], comm)
    assert a2.count == 35 and not a2.facts["warnings"]
    faint = answer(dict(public(datasets, kind="background"))["microscopy5"][0], comm)
    assert faint.count > 50 and faint.facts["clarity"] < 0.8
    with h5py.File(datasets / "embeddings/banking77.h5") as file:
        found = answer(file["points"][:], comm)
        assert adjusted_mutual_info_score(file["truth"][:], found.labels) >= 0.75


def test_single_cells(datasets):
    points, truth = next(each for name, each in wide(datasets) if name == "PBMC")
    assert adjusted_mutual_info_score(truth, AutoCluster().fit_predict(points)) >= 0.61


def test_a_scan_is_objects_or_unclear(datasets):
    scan = laspy.read(datasets / "native/autzen_trim.laz")
    found = answer(scan.xyz[scan.classification != 2], Comm(), ("x", "y", "z"))
    largest = np.bincount(found.labels + 1).max() / len(found.labels)
    assert not found.facts["scaled"] and (largest < 0.5 or found.facts["clarity"] < 0.8)


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ([], "auto"),
        (["method={metric: cosine, min_cluster_size: 3, noise: assign}"], "auto"),
        (["method.periodic=9", "input.height=z", "output.columns=[probability]"], "auto"),
        (["method.eps=auto"], "dbscan"),
        (["method.min_samples=4"], "dbscan"),
        (["input.time=t"], "dbscan"),
        (["output.columns=[core]"], "dbscan"),
        (["output.tracks=true"], "dbscan"),
    ],
)
def test_the_default_method(overrides, name):
    files = ["input.path=a.csv", "output.path=b.h5", "output.labelled=c.csv"]
    assert load_config(None, files + overrides).method.name == name


@pytest.mark.parametrize(
    ("make", "name"),
    [(penguins, "peaks"), (sentences, "snn"), (lambda rng: nested(rng, 1e5, 1), "peaks")],
)
def test_the_stored_config_repeats_the_labels(folder, make, name):
    points, _ = make(default_rng(0))
    np.save("points.npy", points)
    job("points.npy -o first.h5 method.noise=assign method.min_cluster_size=3")
    first = read_result("first.h5")
    assert first.method["name"] == first.config["method"]["name"] == name
    assert any(f"auto chose method {name}" in note for note in first.run.notes)
    with h5py.File("first.h5") as file:
        (folder / "again.yaml").write_text(file.attrs["config"])
    job("again.yaml -o again.h5")
    np.testing.assert_array_equal(read_result("again.h5").labels, first.labels)
    model = AutoCluster(noise="assign", min_cluster_size=3).fit(points)
    np.testing.assert_array_equal(model.labels_, first.labels)
    assert (model.method_, model.clarity_) == (name, first.method["clarity"])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(points), model.labels_)


def test_the_estimator_has_the_attributes_of_the_method_that_ran():
    points, _ = sentences(default_rng(0))
    model = AutoCluster().fit(points)
    assert model.cohesion_ == SNN(metric="cosine").fit(points).cohesion_
    with pytest.warns(ClusteringWarning, match="no clear structure"):
        model.fit(default_rng(0).normal(size=(500, 2)))
    assert (model.method_, model.metric_, model.clarity_) == ("peaks", "euclidean", 0)
    assert not hasattr(model, "cohesion_") and model.predict([[0, 0]]).tolist() == [0]


def test_the_estimator_measures_degrees_on_the_globe():
    points, truth = gaussians(2, 200, 2)
    frame = pd.DataFrame({"lon": (points[:, 0] + 360) % 360 - 180, "lat": points[:, 1]})
    model = AutoCluster().fit(frame)
    assert model.metric_ == "geographic" and adjusted_rand_score(truth, model.labels_) > 0.97
    np.testing.assert_array_equal(model.predict(frame), model.labels_)
