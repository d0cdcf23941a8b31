"""`noise: assign` against brute force."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from cases import random_case
from commands import blobs
from jobs import job, on_rank_0
from reference import reduced_distances
from support import fit, my_rows

from mpi_cluster import DBSCAN, HDBSCAN, read_result
from mpi_cluster.methods import METHODS, method_class
from mpi_cluster.methods.dbscan.method import Dbscan


def assigned(labels, reduced):
    """`labels` of the columns of `reduced`: the nearest member's, for each of its rows."""
    reduced = np.where(labels >= 0, reduced, np.inf)
    return np.where(reduced.min(axis=1) < np.inf, labels[reduced.argmin(axis=1)], -1)


@pytest.mark.parametrize("seed", range(12))
def test_each_level_equals_brute_force_within_groups_and_times(comm, seed):
    points, keys, weights = random_case([seed, comm.size], 600, (1, 2, 3, 6, 14))
    rng, n = np.random.default_rng(seed), len(points)
    reduced = reduced_distances(points, points, keys["metric"], keys.get("periodic"))
    columns = {"weights": weights}
    if seed % 2:
        columns["groups"] = groups = rng.geometric(0.4, n) - 1
        reduced[groups[:, None] != groups] = np.inf
    if seed % 3 == 0:
        columns["times"], keys["time_eps"] = rng.geometric(0.1, n), 4
        reduced[abs(columns["times"][:, None] - columns["times"]) > 4] = np.inf
    method = Dbscan(**keys | {"eps": [keys["eps"], keys["eps"] / 2], "min_cluster_size": 3})
    kept = fit(method, points, comm, **columns)
    found = fit(replace(method, noise="assign"), points, comm, threads=1 + seed % 2, **columns)
    for before, after in zip([kept, *kept.sweep], [found, *found.sweep], strict=True):
        expected = np.where(before.labels >= 0, before.labels, assigned(before.labels, reduced))
        np.testing.assert_array_equal(after.labels, expected)
        np.testing.assert_array_equal(after.core, before.core)
    moved = comm.concatenate(found.by_row["assigned"])
    np.testing.assert_array_equal(moved, found.labels != kept.labels)


def test_of_equally_near_points_the_lowest_row_wins(comm):
    points = np.array([[10.0], [11], [5.5], [1], [0]])
    method = Dbscan(eps=1, min_samples=2, noise="assign")
    assert fit(method, points, comm).labels.tolist() == [0, 0, 0, 1, 1]
    assert fit(method, points[::-1], comm).labels.tolist() == [0, 0, 0, 1, 1]


def test_without_clusters_all_stays_noise(comm):
    found = fit(Dbscan(eps=1e-9, min_samples=2, noise="assign"), blobs(50), comm)
    assert (found.labels == -1).all() and not found.by_row["assigned"].any()


@pytest.mark.parametrize("name", METHODS)
def test_every_method_assigns_in_the_command(comm, shared_folder, name):
    points = np.r_[blobs(600), np.random.default_rng(0).uniform(0, 30, (30, 2))] % 30
    on_rank_0(comm, np.save, "in.npy", points)
    line = f"in.npy --method {name} input.scale=[1,2]" + " method.periodic=30" * (name == "fof")
    job(f"{line} -o kept.h5", comm)
    summary = job(f"{line} -o assigned.h5 method.noise=assign", comm)
    kept, found = read_result("kept.h5"), read_result("assigned.h5")
    scaled, box = points * [1, 2], [30, 60] if name == "fof" else None
    nearest = assigned(kept.labels, reduced_distances(scaled, scaled, "euclidean", box))
    np.testing.assert_array_equal(found.labels, nearest)
    np.testing.assert_array_equal(found.assigned, kept.labels < 0)
    np.testing.assert_array_equal(found.clusters.size, np.bincount(found.labels))
    assert found.noise == 0 and kept.assigned is None
    assert not kept.noise or f"{kept.noise} noise point" in summary.partition("note")[2]
    if "probability" in method_class(name).gives:
        np.testing.assert_array_equal(found.probabilities, kept.probabilities)


@pytest.mark.parametrize("dims", [2, 16])
@pytest.mark.parametrize("model", [DBSCAN(0.004, metric="cosine"), HDBSCAN(15)], ids=str)
def test_predict_assigns_what_the_rule_leaves(comm, model, dims):
    rng = np.random.default_rng(dims)
    points = rng.normal(size=(4, dims))[np.arange(700) % 4] * 5
    points += rng.normal(size=points.shape) * rng.choice([0.2, 9], (700, 1), p=[0.8, 0.2])
    fitted, new = points[:500], points[500:]
    kept = type(model)(**model.get_params()).fit(fitted)
    model = type(model)(**model.get_params() | {"noise": "assign", "comm": comm._mpi})
    model.fit(my_rows(fitted, comm))
    if model.metric == "cosine":
        points = points / np.linalg.norm(points, axis=1, keepdims=True)
    nearest = assigned(kept.labels_, reduced_distances(points[500:], points[:500]))
    plain = kept.predict(new)
    assert (plain < 0).any() and model.labels_.min() >= 0
    np.testing.assert_array_equal(model.predict(my_rows(fitted, comm)), model.labels_)
    if comm.size == 1:
        model = pickle.loads(pickle.dumps(model))
    expected = my_rows(np.where(plain < 0, nearest, plain), comm)
    np.testing.assert_array_equal(model.predict(my_rows(new, comm)), expected)
