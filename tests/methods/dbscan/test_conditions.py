"""Groups, time windows and several values of eps, against all pairs."""

from fractions import Fraction

import numpy as np
import pytest
from cases import random_case
from reference import brute_dbscan, in_reach, labels_of_graph
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import cosine_distances, haversine_distances
from support import fit, once

from mpi_cluster.base.parameters import build
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.base.cpu import instruction_sets
from mpi_cluster.methods.curd.method import Curd
from mpi_cluster.methods.dbscan.method import Dbscan
from mpi_cluster.methods.hdbscan.method import Hdbscan

WIDTHS = [1, 2, 2, 3, 3, 5, 14]


def random_times(rng, n):
    """Times, and a window that some pair is just in or just out of."""
    kind = rng.choice(["seconds", "floats", "years", "all of int64"])
    times = rng.integers(0, rng.choice([3, 40, 2000]), n)
    if kind == "floats":
        times = times * 0.1 + rng.choice([0, 1.7e9])
    elif kind == "years":  # so that float64 cannot tell the nanoseconds
        times = times * 2**50 + rng.integers(0, 3, n) + 1_700_000_000 * 10**9
    elif kind == "all of int64":
        times = (times % 7 - 3) * (2**63 // 3 - 9) + rng.integers(0, 4, n)
    exact = times if kind == "floats" else times.astype(object)
    gaps = abs(exact[:, None] - exact)
    window = np.sort(gaps[0])[int(rng.integers(n))] or 0.5
    return times, window, np.asarray(gaps <= window, bool)


def assert_is(found, expected, message=""):
    np.testing.assert_array_equal(found.labels, expected[0], message)
    np.testing.assert_array_equal(found.core, expected[1], message)


def conditioned_case(seed):
    """The points, keys and columns, and the labels and core flags for each eps."""
    points, keys, weights = random_case(seed, 700, WIDTHS)
    rng, n, k = np.random.default_rng(seed), len(points), keys["min_samples"]
    groups = times = None
    allowed = np.ones((n, n), bool)
    if seed % 3:
        times, keys["time_eps"], allowed = random_times(rng, n)
    if seed % 3 != 1:
        groups = rng.integers(0, rng.choice([2, 5, 200]), n) * (rng.random(n) < rng.random() + 0.1)
        allowed &= groups[:, None] == groups
    keys["eps"] = [keys["eps"], *(keys["eps"] * rng.uniform(0.3, 1, seed % 4))]
    expected = []
    for eps in keys["eps"]:
        near = in_reach(points, points, eps, keys["metric"], keys.get("periodic")) & allowed
        expected.append(labels_of_graph(near, k, weights))
    return points, keys, {"weights": weights, "groups": groups, "times": times}, expected


def test_groups_times_and_sweeps_equal_brute_force(comm, monkeypatch):
    isas = instruction_sets()
    for seed in range(100) if comm.size == 1 else range(100 * comm.size, 100 * comm.size + 36):
        monkeypatch.setenv("MPI_CLUSTER_ISA", isas[seed // 3 % len(isas)])
        points, keys, columns, expected = once(comm, conditioned_case, seed)
        found = fit(build(Dbscan, keys), points, comm, threads=1 + seed % 2, **columns)
        assert [each.chosen["eps"] for each in found.sweep] == keys["eps"]
        np.testing.assert_array_equal(found.labels, found.sweep[0].labels)
        for each, right in zip(found.sweep, expected, strict=True):
            assert_is(each, right, f"seed {seed}")


@pytest.mark.parametrize("metric", ["geographic", "cosine"])
def test_conditions_go_with_the_metrics_of_the_sphere(metric, comm):
    rng = np.random.default_rng(1)
    points = rng.normal([50, 179.99], 0.01, (900, 2))
    eps, distances = 400, haversine_distances(np.radians(points)) * 6_371_008.8
    if metric == "cosine":
        points = rng.normal(size=(900, 4))
        eps, distances = 0.1, cosine_distances(points)
    seconds, groups = rng.integers(0, 6000, 900), rng.integers(0, 2, 900)
    near = (distances <= eps) & (abs(seconds[:, None] - seconds) <= 1800)
    times = np.datetime64("2026-03-29", "ns") + seconds.astype("m8[s]")
    method = Dbscan(eps=eps, min_samples=9, metric=metric, time_eps="30 min")
    found = fit(method, points, comm, times=times, groups=groups)
    assert found.count > 2
    assert_is(found, labels_of_graph(near & (groups[:, None] == groups), 9))


@pytest.mark.parametrize(
    ("time_eps", "seconds"),
    [(0.1, "1/10"), ("0.1s", "1/10"), ("1.5 min", 90), ("2 h", 7200), ("400 d", 400 * 86_400)],
)
def test_a_window_on_dates_is_exact_to_the_nanosecond(time_eps, seconds, comm):
    window = int(Fraction(seconds) * 10**9)
    offsets = np.array([0, window, 2 * window + 1, -(10**18)], "m8[ns]")
    method = build(Dbscan, {"eps": 1, "min_samples": 2, "time_eps": time_eps})
    found = fit(method, np.zeros((4, 2)), comm, times=np.datetime64("2026-01-01", "ns") + offsets)
    assert found.labels.tolist() == [0, 0, -1, -1]


def test_one_place_visited_often_is_parted_by_the_pauses(comm):
    times = np.arange(200_000) + np.arange(200_000) // 1000 * 60
    method = Dbscan(eps=5, min_samples=10, time_eps=60)
    found = fit(method, np.ones((len(times), 2)), comm, times=times)
    np.testing.assert_array_equal(found.labels, np.arange(len(times)) // 1000)


def test_an_eps_past_all_distances_still_keeps_groups_apart(comm):
    points, groups = np.arange(12.0).reshape(6, 2), np.array([1, 0, 1, 2, 0, 1])
    found = fit(Dbscan(eps=1e200, min_samples=2), points, comm, groups=groups)
    assert found.labels.tolist() == [0, 1, 0, -1, 1, 0]


def test_small_clusters_are_dropped_from_every_row_of_a_sweep(comm):
    points = np.array([[0.0], [1], [5], [6], [7], [9]])
    found = fit(Dbscan(eps=[2, 1, 2], min_samples=1, min_cluster_size=3), points, comm)
    assert [each.labels.tolist() for each in found.sweep] == [
        [-1, -1, 0, 0, 0, 0],
        [-1, -1, 0, 0, 0, -1],
        [-1, -1, 0, 0, 0, 0],
    ]


def frames(count=12):
    """Three blobs in each frame, placed so that the frames together are one smear."""
    rng = np.random.default_rng(4)
    truth = rng.permutation(np.repeat(np.arange(3 * count), 120))
    centres = np.column_stack([truth % 3 * 14 + truth // 3 * 1.2, truth // 3 % 4 * 2])
    return centres + rng.normal(size=centres.shape), truth // 3, truth


@pytest.mark.parametrize("method", [Dbscan, Hdbscan])
def test_one_choice_serves_all_groups(method, comm):
    points, groups, truth = frames()
    found = fit(method(), points, comm, groups=groups)
    assert adjusted_rand_score(truth, found.labels) > 0.85
    again = fit(method(**found.chosen), points, comm, groups=groups)
    np.testing.assert_array_equal(again.labels, found.labels)


def test_eps_is_chosen_within_the_time_window(comm):
    points, groups, truth = frames()
    found = fit(Dbscan(time_eps=5), points, comm, times=groups * 100 + np.arange(len(truth)) % 3)
    assert adjusted_rand_score(truth, found.labels) > 0.85


def test_a_sweep_shares_one_chosen_min_samples(comm):
    points = frames(2)[0]
    found = fit(Dbscan(eps=[1, 0.5]), points, comm)
    assert_is(found.sweep[1], brute_dbscan(points, 0.5, found.chosen["min_samples"]))


@pytest.mark.parametrize(
    ("method", "columns", "message"),
    [
        (Curd(), {"groups": np.arange(4)}, "curd takes no groups"),
        (Hdbscan(), {"times": np.arange(4)}, "hdbscan takes no time"),
        (Dbscan(), {"times": np.arange(4)}, "time_eps is needed"),
        (Dbscan(time_eps=1), {}, "needs a time"),
        (Dbscan(time_eps="1 h"), {"times": np.arange(4)}, "plain numbers"),
        (Dbscan(time_eps=1), {"times": np.array([0, 1, "NaT", 3], "M8[ns]")}, "Row 2 .* a time"),
        (Dbscan(time_eps=1), {"times": np.array([0, 1, 2, np.inf])}, "Row 3 .* a time"),
    ],
)
def test_what_does_not_go_together_is_refused(method, columns, message, comm):
    with pytest.raises(UserError, match=message):
        fit(method, np.eye(4), comm, **columns)


@pytest.mark.parametrize("time_eps", [0, -1, "0 s", "30", "30 m", "min", True, float("nan")])
def test_a_window_must_be_a_positive_duration(time_eps):
    with pytest.raises(UserError, match="time_eps must be a positive number"):
        build(Dbscan, {"time_eps": time_eps})


def test_the_groups_themselves_are_no_structure(comm):
    rng, groups = np.random.default_rng(0), np.arange(3000) // 30
    pairs = rng.normal(size=(3000, 2)) + np.arange(3000)[:, None] % 2 * 12
    assert fit(Dbscan(), pairs, comm, groups=groups).count == 200
    even = fit(Dbscan(), rng.random((3000, 2)), comm, groups=groups % 10)
    assert even.facts["clarity"] < 0.5
