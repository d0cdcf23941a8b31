"""Seeded property tests against the plain reference, and what the labels must not depend on."""

import numpy as np
import pytest
from cases import random_case
from numpy.random import default_rng
from peaks_reference import by_density, by_heights, in_order
from reference import reduced_distances
from scenes import families
from support import assert_same, fit, once, spread

from mpi_cluster.domain import queries
from mpi_cluster.errors import UserError
from mpi_cluster.methods.peaks import outputs
from mpi_cluster.methods.peaks.method import PeakClimbing
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.vectors import Vectors


def distances_and_keys(points, keys):
    method = PeakClimbing(**keys)
    embedded = method.embedded(Cloud.of(points))[0].points
    reduced = reduced_distances(points, points, method.metric, method.periodic)
    distances = np.sqrt(reduced) if method.metric == "euclidean" else reduced
    return distances, Vectors(embedded).keys(1) >> np.uint64(2)


def expected_by_density(points, keys, weights):
    method = PeakClimbing(**keys)
    terrain = method.tested_peaks(spread(points, Comm(), weights=weights)).terrain
    unit = terrain.unit * float(terrain.index.weight_of(np.ones(1))[0])
    weights = np.ones(len(points)) if weights is None else weights
    given = method.neighbours, method.prominence, unit, terrain.relief
    if weights.sum() < terrain.relief.weight:
        return np.full(len(points), -1)
    return by_density(*distances_and_keys(points, keys), weights, *given)


def case(seed, most_points):
    points, keys, weights = random_case(seed, most_points, (1, 2, 2, 2, 3, 3, 5))
    rng = default_rng([1, *seed])
    keys = {key: keys[key] for key in ("metric", "periodic") if key in keys}
    keys["neighbours"] = int(rng.choice([2, 3, 4, 6, 10]))
    weights = None if weights is None else rng.integers(1, 5, len(points)).astype(float)
    return np.ascontiguousarray(points), keys, weights, rng


def test_density_equals_the_definition(comm, monkeypatch):
    monkeypatch.setattr(queries, "ROUND_VALUES", 200)
    for seed in range(40 if comm.size == 1 else 6):
        points, keys, weights, rng = case([seed, comm.size], 150)
        keys["prominence"] = ["auto", "auto", 0.2, 1.1][rng.integers(4)]
        result = fit(PeakClimbing(**keys), points, comm, threads=1 + seed % 2, weights=weights)
        expected = once(comm, expected_by_density, points, keys, weights)
        np.testing.assert_array_equal(result.labels, expected, f"seed {seed}")
        assert result.count == expected.max() + 1 == len(result.found["peak_margin"])


@pytest.mark.parametrize("dims", [2, 14])
def test_a_background_and_many_columns_equal_the_definition(comm, dims):
    rng = default_rng(dims)
    blobs = rng.normal(size=(160, dims)) + 5 * rng.normal(size=(4, dims)).repeat(40, axis=0)
    points = np.r_[blobs, rng.uniform(-20, 20, (70, dims))] if dims == 2 else blobs.repeat(2, 0)
    points = points if dims == 2 else points + rng.normal(size=points.shape)
    keys = {"neighbours": 6, "prominence": "auto" if dims == 2 else 0.4}
    result = fit(PeakClimbing(**keys), points, comm)
    assert result.facts["background"] == (dims == 2) and result.count > 1
    np.testing.assert_array_equal(
        result.labels, once(comm, expected_by_density, points, keys, None)
    )


def test_heights_equal_the_definition(comm):
    for seed in range(24 if comm.size == 1 else 5):
        points, keys, _, rng = case([seed, comm.size, 1], 120)
        distances, ties = distances_and_keys(points, keys)
        distinct = np.flatnonzero(~np.tril(distances == 0, -1).any(axis=1))
        points, heights = points[distinct], rng.normal(size=len(distinct)).round(seed % 3)
        prominence = float(rng.choice([0.1, 1, 2]))
        result = fit(PeakClimbing(**keys, prominence=prominence), points, comm, heights=heights)
        given = ties[distinct], heights, keys["neighbours"], prominence
        expected = once(comm, by_heights, distances[np.ix_(distinct, distinct)], *given)
        np.testing.assert_array_equal(result.labels, expected, f"seed {seed}")


def scene(name):
    """Points, and their other columns."""
    rng = default_rng(3)
    points = families.touching(rng)[0]
    if name == "background":
        return families.shapes_in_noise(rng, 6000, 0.3)[0], {}
    if name == "rounded":
        return (4 * points).round(), {}
    if name == "weights":
        return points, {
            "weights": rng.lognormal(size=len(points)) * (rng.random(len(points)) > 0.1)
        }
    if name == "groups":
        points = np.r_[points, families.noisy_blobs(rng)[0]]
        return points, {"groups": np.minimum(np.arange(len(points)) // 1500, 2)}
    if name == "heights":
        return points.round(1), {"heights": np.sin(points).sum(axis=1).round(1)}
    return np.c_[points[:1200], rng.normal(0, 0.4, (1200, 30))], {}


@pytest.mark.parametrize("name", ["background", "rounded", "weights", "groups", "heights", "wide"])
def test_ranks_threads_and_row_order_change_nothing(comm, name):
    points, columns = scene(name)
    alone = once(comm, fit, PeakClimbing(), points, Comm(), **columns)
    result = fit(PeakClimbing(), points, comm, threads=2, **columns)
    assert_same(result, alone)
    assert result.facts == alone.facts and result.count > 2
    strengths = comm.concatenate(result.by_row["probabilities"])
    np.testing.assert_array_equal(strengths, alone.by_row["probabilities"])
    np.testing.assert_array_equal(strengths > 0, alone.labels >= 0)
    assert strengths.max() == 1

    order = default_rng(0).permutation(len(points))
    columns = {key: column[order] for key, column in columns.items()}
    shuffled = fit(PeakClimbing(**alone.chosen), points[order], comm, **columns)
    np.testing.assert_array_equal(shuffled.labels, in_order(alone.labels[order]))


def test_a_weight_is_so_many_copies(comm):
    points = families.touching(default_rng(1))[0][:2000]
    copies = default_rng(2).integers(1, 4, len(points))
    weighted = fit(PeakClimbing(), points, comm, weights=copies)
    repeated = fit(PeakClimbing(), points.repeat(copies, axis=0), comm)
    np.testing.assert_array_equal(repeated.labels, weighted.labels.repeat(copies))
    shares = fit(PeakClimbing(), points, comm, weights=np.full(len(points), 1 / len(points)))
    np.testing.assert_array_equal(shares.labels, fit(PeakClimbing(), points, comm).labels)


def test_each_level_is_the_run_with_its_prominence(comm):
    points, values = families.touching(default_rng(0))[0], [1.5, 0.3, 50.0]
    result = fit(PeakClimbing(neighbours=12, prominence=values), points, comm)
    for value, level in zip(values, result.sweep, strict=True):
        single = fit(PeakClimbing(neighbours=12, prominence=value), points, comm)
        np.testing.assert_array_equal(level.labels, single.labels)
        assert (
            level.count == result.facts["parts"] + (result.found["all_prominences"] >= value).sum()
        )


def test_small_clusters_leave_the_table_too(comm):
    points = families.ellipses(default_rng(0))[0]
    every, large = (fit(PeakClimbing(min_cluster_size=it), points, comm) for it in (1, 300))
    kept = np.bincount(every.labels + 1)[1:] >= 300
    assert 0 < large.count == kept.sum() < every.count
    np.testing.assert_array_equal(large.found["peak_margin"], every.found["peak_margin"][kept])


@pytest.mark.parametrize("rows", [1, 2, 7])
def test_a_few_points(comm, rows):
    points = default_rng(0).random((rows, 2))
    assert fit(PeakClimbing(), points, comm).count <= 1
    assert fit(PeakClimbing(neighbours=8), points, comm).labels.tolist() == [-1] * rows
    assert fit(PeakClimbing(), points, comm, heights=points[:, 0]).labels.tolist() == [0] * rows


def test_piles(comm):
    points = np.repeat([[1.0, 1], [2, 2]], 300, axis=0)
    assert fit(PeakClimbing(), points, comm).labels.tolist() == [0] * 300 + [1] * 300
    assert fit(PeakClimbing(), points[:300], comm).count <= 1


@pytest.mark.parametrize(
    ("keys", "columns", "message"),
    [
        ({}, {"weights": [1, 1, -1, 1]}, "Row 2 .* negative weight"),
        ({}, {"heights": np.array([0, np.nan, 0, 0])}, "Row 1 .* height"),
        ({}, {"heights": np.array([1e308, -1e308, 0, 0])}, "fill values"),
        ({"neighbours": 5000}, {"heights": np.zeros(4)}, "at most 1,024"),
    ],
)
def test_refusals(comm, keys, columns, message):
    with pytest.raises(UserError, match=message):
        fit(PeakClimbing(**keys), np.eye(4), comm, **columns)


def test_a_spectrum_that_is_cut_short_keeps_the_greatest(comm, monkeypatch):
    points, method = default_rng(0).random((1500, 2)), PeakClimbing(neighbours=4)
    every = once(comm, fit, method, points, Comm()).found[outputs.SPECTRUM]
    cut = 41 + int(np.argmax(every[40:-1] == every[41:]))  # among equal ones
    monkeypatch.setattr(outputs, "MOST_IN_SPECTRUM", cut)
    np.testing.assert_array_equal(fit(method, points, comm).found[outputs.SPECTRUM], every[:cut])
