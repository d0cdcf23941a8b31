"""The per-cluster table and min_cluster_size, against plain loops over the clusters."""

import math
from dataclasses import astuple

import numpy as np
import pytest
from support import my_rows, spread

from mpi_cluster.clusters.clustering import Clustering
from mpi_cluster.clusters.sums import ClusterSums
from mpi_cluster.clusters.table import cluster_table, drop_small
from mpi_cluster.kernels.base.labels import number_keys, relabel
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.space import Space

OPEN = Space()
EARTH = Space("geographic")


def table_of(points, labels, comm, space=OPEN, threads=1):
    """Size, centroid, lower and upper of all clusters."""
    labels = np.asarray(labels)
    count = int(labels.max(initial=-1)) + 1
    table = cluster_table(spread(points, comm, threads), my_rows(labels, comm), count, space)
    assert table.first == comm.starts(len(table.size))[comm.rank] == count * comm.rank // comm.size
    size, centroid, lower, upper = (comm.concatenate(column) for column in astuple(table)[1:])
    assert (lower <= centroid).all() and (centroid <= upper).all()
    return size, centroid, lower, upper


def random_labels(rng, rows, count):
    return rng.permutation(np.r_[np.arange(count), rng.integers(-1, count, rows - count)])


def assert_describes(table, points, labels, atol=0.0):
    for label, (size, centroid, lower, upper) in enumerate(zip(*table, strict=True)):
        members = points[labels == label].astype(float)
        assert size == len(members)
        assert np.abs([lower - members.min(axis=0), upper - members.max(axis=0)]).max() <= atol
        exact = np.array([math.fsum(column / size) for column in members.T])
        slack = 1e-14 * (upper / 2 - lower / 2) + 4 * np.abs(np.spacing(exact)) + atol
        assert (np.abs(centroid - exact) <= slack).all()


@pytest.mark.parametrize(
    ("rows", "count", "dims", "dtype"),
    [(1, 1, 1, "f8"), (300, 4, 2, "f4"), (300, 250, 3, "f8"), (200, 9, 11, "f4")],
)
def test_table_matches_a_loop(comm, rows, count, dims, dtype):
    rng = np.random.default_rng(rows + count)
    points, labels = rng.normal(size=(rows, dims)).astype(dtype), random_labels(rng, rows, count)
    table = table_of(points, labels, comm)
    assert_describes(table, points, labels)
    np.testing.assert_equal(table, table_of(points, labels, Comm()))


@pytest.mark.parametrize("rows", [0, 5])
@pytest.mark.parametrize("space", [OPEN, EARTH])
def test_no_clusters_give_an_empty_table(comm, rows, space):
    table = table_of(np.zeros((rows, 2)), np.full(rows, -1), comm, space)
    assert [column.shape for column in table] == [(0,), (0, 2), (0, 2), (0, 2)]


@pytest.mark.parametrize("count", [3, 20_000])
@pytest.mark.parametrize("space", [OPEN, Space(periods=(1.0, math.inf, 1.0))])
def test_threads_change_no_bit(count, space):
    rng = np.random.default_rng(count)
    points, labels = rng.random((100_000, 3)), random_labels(rng, 100_000, count)
    alone = table_of(points, labels, Comm(), space)
    np.testing.assert_equal(table_of(points, labels, Comm(), space, threads=3), alone)
    np.testing.assert_array_equal(alone[0], np.bincount(labels + 1)[1:])
    np.testing.assert_allclose(alone[1][:, 1], np.bincount(labels + 1, points[:, 1])[1:] / alone[0])


def test_offsets_and_outliers_cost_no_precision(comm):
    rng = np.random.default_rng(0)
    labels = random_labels(rng, 600, 5)
    offsets = np.array([0, 1.7e9, 9.97e36, 0, 0, -1e300])[labels, None]
    widths = np.array([1e-9, 1, 0, 1.7e308, 1e-200, 1])[labels, None]
    points = offsets + widths * rng.uniform(-1, 1, (600, 2))
    assert_describes(table_of(points, labels, comm), points, labels)


@pytest.mark.parametrize("start", [0, -5, 103])
def test_periodic_clusters_are_whole_at_any_length(comm, start):
    rng = np.random.default_rng(1)
    labels = np.arange(4000) % 20
    lengths = np.linspace(0.1, 9.5, 20)[labels, None]
    along = lengths * (np.arange(4000)[:, None] / 4000 - 0.5)
    whole = rng.uniform(0, 10, (20, 3))[labels] + along
    for label in range(20):
        members = np.ix_(labels == label, [0, 2])
        whole[members] += start - whole[members].mean(axis=0) // 10 * 10
    points = whole.copy()
    points[:, ::2] = (whole[:, ::2] - start) % 10 + start
    space = Space(periods=(10.0, math.inf, 10.0))
    table = table_of(points, labels, comm, space)
    np.testing.assert_equal(table, table_of(points, labels, Comm(), space))
    shifts = np.array([table[1][label] - whole[labels == label].mean(0) for label in range(20)])
    assert_describes(table, whole + 10 * np.round(shifts / 10)[labels], labels, atol=1e-12)
    assert (np.abs(table[1][:, ::2] - start - 5) <= 5.01).all()


def test_points_outside_the_periodic_box_count_at_their_image(comm):
    points = np.array([[-0.1, 0.1, 9.8, 10, 5, 35.2, -14.9]]).T
    _, *rest = table_of(points, [0, 0, 0, 0, 1, 1, 1], comm, Space(periods=(10.0,)))
    np.testing.assert_allclose(np.hstack(rest), [[9.95, 9.8, 10.1], [5.1, 5, 5.2]])


def test_a_cluster_all_round_the_box_keeps_the_box(comm):
    points = np.linspace(0, 10, 1000, endpoint=False)[:, None]
    labels = np.zeros(1000, int)
    assert_describes(table_of(points, labels, comm, Space(periods=(10.0,))), points, labels)


@pytest.mark.parametrize(("metric", "unit"), [("geographic", 1), ("haversine", math.pi / 180)])
def test_the_date_line_and_the_poles(comm, metric, unit):
    across = [(0, 179.999), (0, -179.997), (50, 10), (50, 10.001)]
    around = [(89, longitude) for longitude in range(-180, 180, 30)]
    points, labels = np.array(across + around) * unit, [0, 0, 1, 1] + [2] * 12
    _, centroid, lower, upper = (c / unit for c in table_of(points, labels, comm, Space(metric)))
    np.testing.assert_allclose(centroid[:2], [(0, -179.999), (50, 10.0005)], atol=1e-9)
    np.testing.assert_allclose(lower[:2], [(0, -180.001), (50, 10)], atol=1e-9)
    np.testing.assert_allclose(upper[:2], [(0, -179.997), (50, 10.001)], atol=1e-9)
    np.testing.assert_allclose([centroid[2, 0], lower[2, 0], upper[2, 0]], [90, 89, 90])


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(("count", "least"), [(10, 1), (10, 36), (200, 3), (10, 1000)])
def test_small_clusters_become_noise(comm, count, least, dtype):
    rng = np.random.default_rng(count)
    labels, core = random_labels(rng, 400, count).astype(dtype), rng.random(400) < 0.5
    core &= labels >= 0
    marks = np.arange(-1, count, dtype=dtype)
    before = Clustering(my_rows(labels, comm), count, my_rows(core, comm))
    before.found, before.labelled = {"marks": marks, "other": marks}, ("marks",)
    after = drop_small(spread(np.zeros((400, 1)), comm), before, least)
    kept = [label for label in range(count) if (labels == label).sum() >= least]
    expected = np.array([kept.index(label) if label in kept else -1 for label in marks])
    assert after.count == len(kept)
    np.testing.assert_array_equal(comm.concatenate(after.labels), expected[labels + 1])
    np.testing.assert_array_equal(comm.concatenate(after.core), core & np.isin(labels, kept))
    np.testing.assert_equal(after.found, {"marks": expected, "other": np.arange(-1, count)})


def test_no_rank_holds_more_clusters_than_points(comm):
    cloud = spread(np.zeros((800, 1)), comm)
    sums = ClusterSums(cloud, my_rows(np.arange(800), comm), 800)
    assert sums.slot_count == len(cloud.points) == len(sums.sizes())


def test_keys_are_numbered_as_first_met():
    keys = np.random.default_rng(0).integers(-50, 3000, 20_000) << 40
    distinct, numbers = number_keys(keys)
    assert distinct.tolist() == list(dict.fromkeys(keys[keys >= 0].tolist()))
    np.testing.assert_array_equal(relabel(numbers, distinct, 2), np.maximum(keys, -1))
