import numpy as np
import pytest
from cases import random_case
from reference import reduced_distances
from support import space_of

from mpi_cluster.methods.dbscan.prediction import BorderRule
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index


@pytest.mark.parametrize("seed", range(40))
def test_queries_equal_brute_force(seed):
    points, keys, _ = random_case(seed, 1200, (1, 2, 3, 6, 20))
    periodic = keys.get("periodic")
    space = space_of(keys)
    limit, k = space.reduced(keys["eps"]), keys["min_samples"]
    labels = np.random.default_rng(seed).integers(-1, 9, len(points), np.int32)
    index, rule = Index(points, space, 2), BorderRule(Cloud.of(points), labels, space, limit)
    for queries in (points, (points[::3] + points[::-3].astype(float)) / 2):
        reduced = reduced_distances(queries, points, keys["metric"], periodic)
        near = reduced <= limit
        np.testing.assert_array_equal(index.count_within(queries, limit), near.sum(axis=1))

        lowest = np.where(near & (labels >= 0), labels, 99).min(axis=1)
        found = rule.labels_of(Cloud.of(queries))
        np.testing.assert_array_equal(found, np.where(lowest == 99, -1, lowest))

        distances, rows = index.nearest(queries, k)
        order = np.argsort(reduced, axis=1, kind="stable")[:, :k]
        np.testing.assert_array_equal(rows[:, : len(points)], order)
        np.testing.assert_array_equal(distances[:, : len(points)], np.sort(reduced)[:, :k])
        assert (rows[:, len(points) :] == -1).all()


@pytest.mark.parametrize("draw", ["lognormal", "standard_cauchy"])
def test_heavy_tails_leave_the_trees_order_as_local_as_light_ones(draw):
    def stride(points):
        """From a point to the next in the tree, in distances to its nearest."""
        index = Index(points)
        steps = np.square(np.diff(index.by_position(points), axis=0)).sum(axis=1)
        return np.median(steps / index.own_kth(2)[1:]) ** 0.5

    rng = np.random.default_rng(0)
    heavy = getattr(rng, draw)(size=(30_000, 6)) ** (3 if draw == "lognormal" else 1)
    assert stride(heavy) < 1.2 * stride(rng.normal(size=heavy.shape))
