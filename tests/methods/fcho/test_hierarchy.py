"""Box counting against NumPy and known sets, and the tree's outcomes on any ranks."""

import math
from dataclasses import astuple

import numpy as np
import pytest
from scenes.fractals import KNOWN, d2_20k
from support import my_rows, spread

from mpi_cluster.kernels.fcho.unions import union_dimensions
from mpi_cluster.methods.fcho import dimensions, leaves
from mpi_cluster.methods.fcho.hierarchy import build_hierarchy
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.space import Space

ALONE, OPEN = Comm(), Space()


def grow(points, labels, comm=ALONE, space=OPEN, threads=1):
    """The tree, checked to be a full one, and what the log says of it."""
    cloud = spread(points, comm, threads)
    tree = build_hierarchy(cloud, my_rows(labels, comm), int(labels.max(initial=-1)) + 1, space)
    count, sizes = len(tree.leaves), [1] * len(tree.leaves)
    assert tree.linkage.shape == (max(count - 1, 0), 4)
    assert tree.dimensions.shape == (count, 21) and np.isfinite(tree.dimensions).all()
    assert sorted(tree.linkage[:, :2].flat) == list(range(2 * count - 2))
    assert (np.diff(tree.linkage[:, 2], prepend=0) > 0).all()
    for a, b, _, size in tree.linkage.astype(int):
        sizes.append(sizes[a] + sizes[b])
        assert size == sizes[-1]
    return tree, " ".join(cloud.log.notes + cloud.log.warnings)


def rings_and_discs(seed, count, size, dims=2):
    """Shuffled points, their clusters, and which clusters are hollow."""
    rng = np.random.default_rng(seed)
    labels, hollow = rng.permutation(count * size) % count, rng.permutation(count) % 2 == 0
    points = rng.normal(size=(len(labels), dims))
    radii = np.where(hollow[labels], 1, rng.random(len(labels)) ** (1 / dims))
    points *= (radii / np.linalg.norm(points, axis=1))[:, None]
    points[:, :2] += 3 * np.column_stack(np.divmod(labels, math.isqrt(count)))
    return points, labels, hollow


def cell_shares(points, level):
    places = (points - points.min(axis=0)) / np.ptp(points, axis=0) * 2**level
    cells = np.minimum(places.astype(int), 2**level - 1)
    cells, counts = np.unique(cells, axis=0, return_counts=True)
    return cells, counts / len(points)


def plain_dimensions(points, orders, points_per_cell, smoothed):
    grids = [cell_shares(points, level) for level in range(11 if smoothed else 9)]
    last = max(1, sum(len(p) * points_per_cell <= len(points) for _, p in grids) - 1)
    first = np.clip(last - 2, 0, 2) if smoothed else 0
    levels, heights = range(first, last + 1), []
    for cells, p in (grids[level] for level in levels):
        steps = np.abs(cells[:, None] - cells)
        low = (p * ((steps.max(axis=2) <= 1) & (steps.sum(axis=2) <= 2))).max(1) if smoothed else p
        heights.append(
            [
                -p @ np.log2(p) if q == 1 else np.log2(((low if q < 0 else p) ** q).sum()) / (1 - q)
                for q in orders
            ]
        )
    return np.polyfit(levels, heights, 1)[0]


@pytest.mark.parametrize(("dims", "rows"), [(1, 3000), (2, 100), (2, 4000), (3, 4000), (6, 1000)])
def test_dimensions_match_plain_box_counting(dims, rows):
    rng = np.random.default_rng(dims)
    walks = [rng.normal(size=(rows, dims)).cumsum(axis=0) for _ in range(2)]
    cloud, labels = spread(np.concatenate(walks), ALONE), np.repeat([0, 1], rows).astype(np.int32)
    spectra, shapes = dimensions.measure(cloud, labels, 2, np.full(dims, np.inf))
    for walk, spectrum, three in zip(walks, spectra, shapes.dimensions, strict=True):
        np.testing.assert_allclose(spectrum, plain_dimensions(walk, range(-10, 11), 9, True))
        np.testing.assert_allclose(three, plain_dimensions(walk, (-10, 2, 10), 3, False))


def test_a_union_is_measured_from_sketches_as_from_points():
    points, labels, _ = d2_20k(0)
    _, shapes = dimensions.measure(spread(points, ALONE), labels, 9, np.full(2, np.inf))
    pairs = np.column_stack(np.triu_indices(9, 1))
    lower, upper = shapes.lower[pairs], shapes.upper[pairs]
    low = lower.min(axis=1, keepdims=True)
    whole = upper.max(axis=1, keepdims=True) - low
    ours = union_dimensions(
        shapes.sketches, pairs, (lower - low) / whole, (upper - lower) / whole, 2
    )
    plain = [plain_dimensions(points[np.isin(labels, pair)], [2], 3, False) for pair in pairs[::4]]
    assert np.abs(ours[::4, 1:2] - plain).mean() < 0.01


# With seed 5, Cantor dust has just under 10 points a cell at the level that its D_2 needs.
@pytest.mark.parametrize(("name", "seed"), [*((name, 1) for name in KNOWN), ("cantor_dust", 5)])
def test_known_sets_have_their_dimensions(name, seed):
    tree, _ = grow(KNOWN[name].sample(seed, 100_000), np.zeros(100_000, int))
    errors = np.abs(tree.dimensions[0] - [KNOWN[name].dimension(q) for q in tree.q])
    assert tree.q.tolist() == list(range(-10, 11))
    assert errors[tree.q == 2] <= 0.06
    assert errors[tree.q >= 0].max() <= 0.15 and errors.max() <= 0.4


@pytest.mark.parametrize(("count", "size", "dims"), [(2, 9000, 3), (30, 400, 2)])
def test_the_tree_is_the_same_on_any_ranks_and_threads(comm, count, size, dims, monkeypatch):
    monkeypatch.setattr(dimensions, "SKETCH_BUDGET", 1000)  # so that ranks differ on the depth
    points, labels, _ = rings_and_discs(count, count, size, dims)
    order = np.argsort(points[:, 1])
    tree, _ = grow(points[order], labels[order], comm, threads=2)
    np.testing.assert_equal(astuple(tree), astuple(grow(points, labels)[0]))


@pytest.mark.parametrize(("count", "dims"), [(3, 2), (4, 2), (12, 3), (500, 2)])
def test_the_last_merge_joins_the_two_kinds(count, dims):
    from scipy.cluster.hierarchy import dendrogram, fcluster

    points, labels, hollow = rings_and_discs(count, count, 600 * 5 ** (dims - 2), dims)
    tree, _ = grow(points, labels)
    halves = fcluster(tree.linkage, 2, "maxclust")
    np.testing.assert_array_equal(halves == halves[0], hollow == hollow[0])
    assert sorted(dendrogram(tree.linkage, no_plot=True)["leaves"]) == list(range(count))


@pytest.mark.parametrize(
    ("sizes", "expected", "words"),
    [
        ([], [], "found 0 among 0"),
        ([99, 5], [], "found 0 among 2"),
        ([3, 100], [1], "found 1 among 2"),
        ([150, 99, 100], [0, 2], "leaves out 1 of the 3"),
        ([120, 200, 120, 120, 5, 120], [0, 1, 2], "only the 3 largest"),
    ],
)
def test_clusters_that_are_no_leaves_are_told_of(comm, sizes, expected, words, monkeypatch):
    monkeypatch.setattr(leaves, "MAX_LEAVES", 3)
    labels = np.repeat(np.arange(-1, len(sizes)), [4, *sizes])
    tree, said = grow(np.random.default_rng(0).random((len(labels), 2)), labels, comm)
    assert tree.leaves.tolist() == expected
    assert words in said


def test_coinciding_clusters_of_coinciding_points_merge_in_few_passes():
    tree, _ = grow(np.ones((50_000, 2)), np.arange(50_000) % 500)
    np.testing.assert_allclose(tree.dimensions, 0, atol=1e-12)
    assert tree.linkage[-1, 2] < 50


@pytest.mark.parametrize("factor", [2.0**-900, 2.0**1020])
def test_the_unit_does_not_matter(factor):
    points, labels, _ = rings_and_discs(0, 16, 300)
    points -= 4.5
    np.testing.assert_equal(
        astuple(grow(points * factor, labels)[0]), astuple(grow(points, labels)[0])
    )


@pytest.mark.parametrize("space", [Space(periods=(math.inf, 360.0)), Space("geographic")])
def test_clusters_across_an_edge_are_measured_whole(comm, space):
    points, labels, _ = rings_and_discs(1, 12, 300)
    wrapped = points.copy()
    wrapped[:, 1] = (points[:, 1] - 3) % 360 - 180
    tree, whole = grow(wrapped, labels, comm, space)[0], grow(points, labels)[0]
    np.testing.assert_allclose(tree.dimensions, whole.dimensions)
    np.testing.assert_array_equal(tree.linkage, whole.linkage)


def test_of_many_columns_the_widest_are_measured():
    points, labels, _ = rings_and_discs(2, 4, 2000)
    wide = np.ones((len(points), 300))
    wide[:, [7, 250]] = points
    tree, said = grow(wide, labels)
    assert "6 of 300 columns" in said and "7, 250" in said
    np.testing.assert_allclose(tree.dimensions, grow(points, labels)[0].dimensions)


def test_too_few_points_for_the_columns_are_warned_of():
    points = np.random.default_rng(0).random((300, 40))
    assert "3 of 3 clusters have too few points" in grow(points, np.arange(300) % 3)[1]


def test_cosine_clusters_are_measured_by_direction():
    rng = np.random.default_rng(0)
    angles, lengths = rng.uniform(0.2, 1, 5000), rng.uniform(1, 9, (5000, 1))
    points = lengths * np.column_stack([np.cos(angles), np.sin(angles)])
    tree, _ = grow(points, np.zeros(5000, int), space=Space("cosine"))
    assert tree.dimensions[0, tree.q == 2] == pytest.approx(1, abs=0.1)
