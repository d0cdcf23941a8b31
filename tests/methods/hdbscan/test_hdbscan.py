"""Seeded property tests against the brute-force reference, and inputs that break others."""

import numpy as np
import pytest
from cases import random_case
from reference import brute_hdbscan, reduced_distances
from scenes.workloads import WORKLOADS
from support import fit, once

from mpi_cluster.domain import queries
from mpi_cluster.errors import UserError
from mpi_cluster.kernels.base.cpu import instruction_sets
from mpi_cluster.methods.hdbscan.method import Hdbscan
from mpi_cluster.parallel.comm import Comm


def assert_exact(comm, points, keys, weights=None, **options):
    result = fit(Hdbscan(**keys), points, comm, weights=weights, **options)
    keys = dict(keys)
    distances = distances_by(keys, points)
    assert_gives(comm, result, *once(comm, brute_hdbscan, distances, **keys, weights=weights))


def distances_by(keys, points):
    """Takes the metric and the box out of the keys."""
    metric = keys.pop("metric", "euclidean")
    reduced = reduced_distances(points, points, metric, keys.pop("periodic", None))
    return np.sqrt(reduced) if metric == "euclidean" else reduced


def assert_gives(comm, result, labels, strengths, outliers):
    np.testing.assert_array_equal(result.labels, labels)
    assert result.count == labels.max() + 1
    np.testing.assert_array_equal(comm.concatenate(result.by_row["probabilities"]), strengths)
    np.testing.assert_array_equal(comm.concatenate(result.by_row["outlier_scores"]), outliers)


def hdbscan_case(seed, most_points):
    points, keys, weights = random_case(seed, most_points, (1, 2, 2, 3, 3, 4, 7, 20))
    rng, eps = np.random.default_rng([1, *seed]), keys.pop("eps")
    keys["min_samples"] = int(rng.choice([1, 2, 3, 5, 10, 60]))
    keys["min_cluster_size"] = int(rng.choice([2, 3, 5, 20]))
    keys["cluster_selection_method"] = str(rng.choice(["eom", "eom", "leaf"]))
    keys["cluster_selection_epsilon"] = eps * (rng.random() < 0.25)
    keys["max_cluster_size"] = 40 if rng.random() < 0.2 else None
    keys["allow_single_cluster"] = bool(rng.random() < 0.25)
    return points, keys, None if weights is None else np.abs(weights)


@pytest.mark.parametrize("isa", instruction_sets())
def test_equals_the_definition(comm, isa, monkeypatch):
    monkeypatch.setenv("MPI_CLUSTER_ISA", isa)
    monkeypatch.setattr(queries, "ROUND_VALUES", 2000)
    cases, most_points = (70, 260) if comm.size == 1 else (14, 160)
    for seed in range(cases):
        case = hdbscan_case([seed, len(isa), comm.size], most_points)
        assert_exact(comm, *case, threads=1 + seed % 2)


@pytest.mark.parametrize(
    ("name", "k", "least", "rounded"),
    [
        ("blobs2", 10, 50, False),
        ("uniform3", 2, 3, False),
        ("walks5", 60, 10, False),
        ("uniform2", 5, 5, True),
    ],
)
def test_deep_trees_ignore_ranks_threads_and_row_order(comm, name, k, least, rounded):
    points = WORKLOADS[name](40_000, 1)[0]
    points = points.round() if rounded else points
    method = Hdbscan(min_samples=k, min_cluster_size=least)
    alone = once(comm, fit, method, points, Comm())
    result = fit(method, points, comm, threads=2)
    np.testing.assert_array_equal(result.labels, alone.labels)
    for name, column in alone.by_row.items():
        np.testing.assert_array_equal(comm.concatenate(result.by_row[name]), column)
    for name, column in alone.tables["condensed_tree"].items():
        np.testing.assert_array_equal(
            comm.concatenate(result.tables["condensed_tree"][name]), column
        )
    backwards = fit(method, points[::-1], comm).labels[::-1]
    pairs = np.unique(np.column_stack([alone.labels, backwards]), axis=0)
    assert len(pairs) == len(np.unique(backwards)) == len(np.unique(alone.labels))


def test_given_breakpoints_leave_ranks_empty_or_with_several_blocks(comm):
    points = np.random.default_rng(0).integers(14, size=(150, 2)).astype(float)
    for cuts in ({0: [3.0, 4.0, 9.5], 1: [2.0, 7.0, 7.1]}, {1: [99.0]}):
        assert_exact(comm, points, {"min_samples": 3, "min_cluster_size": 4}, breakpoints=cuts)


def on_line(*values):
    return np.array(values, float)[:, None]


NESTED = (0, 1, 2, 5, 6, 7, 100, 101, 102, 105, 106, 107)
PITFALLS = {
    "ties": (on_line(0, 1, 2, 6, 10, 11, 12), {}, [0, 0, 0, -1, 1, 1, 1]),
    "ties reversed": (on_line(12, 11, 10, 6, 2, 1, 0), {}, [0, 0, 0, -1, 1, 1, 1]),
    "off by one": (on_line(0, 1, 2, 10, 11, 12), {"min_samples": 3}, [0, 0, 0, 1, 1, 1]),
    "duplicates": (on_line(*[0] * 5, 1, *[10] * 5, 11), {}, [0] * 6 + [1] * 6),
    "epsilon": (on_line(*NESTED), {"cluster_selection_epsilon": 4}, [0] * 6 + [1] * 6),
    "epsilon above the root": (
        on_line(*NESTED, 300),
        {"cluster_selection_epsilon": 1000, "allow_single_cluster": True},
        [0] * 13,
    ),
    "one point": (on_line(4), {"allow_single_cluster": True}, [-1]),
    "too few": (on_line(0, 1, 2, 9, 10, 11), {"min_samples": 7}, [-1] * 6),
    "no points": (on_line(), {}, []),
    "too far for float64": (
        on_line(0, 1, 2, 1e308, 9, 10, 11, -1e308),
        {},
        [0, 0, 0, -1, 1, 1, 1, -1],
    ),
    "the date line": (
        np.array([[0, 179.9], [0, -179.9], [0.1, 180], [0, 0], [0, 0.1], [0.1, 0]]),
        {"metric": "geographic"},
        [0, 0, 0, 1, 1, 1],
    ),
    "vector length": (
        np.array([[1, 0], [100, 1], [0.01, 0], [0, 1], [0.1, 50], [0, 7]]),
        {"metric": "cosine"},
        [0, 0, 0, 1, 1, 1],
    ),
}


@pytest.mark.parametrize("name", PITFALLS)
def test_pitfall(comm, name):
    points, keys, labels = PITFALLS[name]
    result = fit(Hdbscan(**{"min_cluster_size": 3, "min_samples": 2} | keys), points, comm)
    assert result.labels.tolist() == labels
    assert all(((scores >= 0) & (scores <= 1)).all() for scores in result.by_row.values())


def test_an_outlier_score_looks_at_all_descendants():
    points = on_line(-4, 0, 0.1, 0.2, 2.2, 2.3, 2.4, 100, 101, 102)
    result = fit(Hdbscan(min_cluster_size=3, min_samples=2), points, Comm())
    assert result.by_row["outlier_scores"][0] == pytest.approx(0.975)


def test_a_weight_is_so_many_copies(comm):
    rng = np.random.default_rng(0)
    points, weights = rng.random((400, 2)), rng.integers(1, 5, 400)
    method = Hdbscan(min_samples=8, min_cluster_size=12)
    copied = fit(method, points.repeat(weights, axis=0), comm).labels
    assert np.array_equal(fit(method, points, comm, weights=weights).labels.repeat(weights), copied)


def test_refusals_reach_every_rank(comm):
    with pytest.raises(UserError, match=r"Row 2 .* negative weight"):
        fit(Hdbscan(), on_line(0, 1, 2), comm, weights=[1, 1, -1])
    with pytest.raises(UserError, match="max_cluster_size 4 is under min_cluster_size 9"):
        fit(Hdbscan(min_cluster_size=9, max_cluster_size=4), on_line(0, 1, 2), comm)


def test_each_group_is_clustered_as_if_alone(comm):
    for seed in range(60 if comm.size == 1 else 12):
        points, keys, weights = hdbscan_case([seed, 77, comm.size], 260)
        rng, n = np.random.default_rng(seed), len(points)
        groups = rng.integers(rng.choice([2, 4, 30]), size=n) * (rng.random(n) < rng.random() + 0.2)
        keys["allow_single_cluster"] = seed % 2 == 0
        result = fit(Hdbscan(**keys), points, comm, weights=weights, groups=groups)
        distances = distances_by(keys, points)
        labels, *scores = np.full(n, -1), np.zeros(n), np.zeros(n)
        for rows in (np.flatnonzero(groups == group) for group in np.unique(groups)):
            own = None if weights is None else weights[rows]
            alone = once(comm, brute_hdbscan, distances[np.ix_(rows, rows)], **keys, weights=own)
            first_rows = rows[(alone[0] == alone[0][:, None]).argmax(axis=1)]
            labels[rows] = np.where(alone[0] < 0, -1, first_rows)
            scores[0][rows], scores[1][rows] = alone[1:]
        labels[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)[1]
        assert_gives(comm, result, labels, *scores)
