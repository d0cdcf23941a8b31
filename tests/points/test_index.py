import numpy as np
import pytest
from cases import random_case
from reference import reduced_distances
from support import space_of

from mpi_cluster.clusters.prediction import Fit
from mpi_cluster.methods.dbscan.prediction import BorderRule
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.space import Space


@pytest.mark.parametrize("seed", range(40))
def test_queries_equal_brute_force(seed):
    points, keys, _ = random_case(seed, 1200, (1, 2, 3, 6, 20))
    periodic = keys.get("periodic")
    space = space_of(keys)
    limit, k = space.reduced(keys["eps"]), keys["min_samples"]
    labels = np.random.default_rng(seed).integers(-1, 9, len(points), np.int32)
    labels[0], index = 0, Index(points, space, 2)
    rule = BorderRule(Fit(Cloud.of(points), space, labels, {}), labels >= 0, keys["eps"])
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


@pytest.mark.parametrize(
    ("draw", "power", "slack"),
    [("lognormal", 3, 1.2), ("standard_cauchy", 1, 1.2), ("lognormal", 30, 3)],
)
def test_heavy_tails_leave_the_trees_order_as_local_as_light_ones(draw, power, slack):
    def stride(points):
        """From a point to the next in the tree, in distances to its nearest."""
        index = Index(points)
        steps = np.square(np.diff(index.by_position(points), axis=0)).sum(axis=1)
        return np.median(steps / index.own_kth(2)[1:]) ** 0.5

    rng = np.random.default_rng(0)
    heavy = getattr(rng, draw)(size=(30_000, 6)) ** power
    assert stride(heavy) < slack * stride(rng.normal(size=heavy.shape))


@pytest.mark.parametrize("dims", [1, 3, 200])
@pytest.mark.parametrize(
    ("dtype", "least", "most"), [("f8", -1074, 1023), ("f8", -1074, -1070), ("f4", -149, 127)]
)
def test_points_of_every_magnitude_are_indexed(dims, dtype, least, most):
    rng = np.random.default_rng(dims)
    signs = rng.choice([-1.0, 0.0, 1.0], (400, dims))
    points = np.ldexp(signs, rng.integers(least, most + 1, signs.shape)).astype(dtype)
    with np.errstate(over="ignore"):
        gaps = reduced_distances(points, points, "chebyshev", None)
    found = Index(points, Space("chebyshev")).nearest(points, 3)[0]
    np.testing.assert_array_equal(found, np.sort(gaps)[:, :3])


@pytest.mark.parametrize(("step", "period"), [(1e-9, None), (1, None), (4, 12.0)])
def test_queries_that_walk_together_find_the_nearest_and_the_sole_label(step, period):
    """On a lattice there are ties, and on the coarse one over a hundred copies of each point."""
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 12, (1500, 2)) // step * step
    queries, labels = rng.uniform(-2, 14, (400, 2)) * 2 // 1 / 2, (points[:, 0] // 5).astype("i4")
    gaps = np.abs(queries[:, None] - points)
    gaps = (np.minimum(gaps, np.abs(period - gaps)) if period else gaps) ** 2 @ np.ones(2)
    index = Index(points, Space(periods=period and (period, period)))
    for limit in (0.0, 1.0, 4.0, np.inf):
        rows = np.where(gaps.min(axis=1) <= limit, gaps.argmin(axis=1), -1)
        assert index.nearest(queries, 1, limit)[1][:, 0].tolist() == rows.tolist()
        met = [np.unique(labels[each <= limit]).tolist() or [-1] for each in gaps]
        sole = [each[0] if len(each) == 1 else -2 for each in met]
        assert index.sole_labels(queries, limit, index.by_position(labels)).tolist() == sole
