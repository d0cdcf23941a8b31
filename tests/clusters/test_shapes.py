"""Radii, peaks, hulls and rectangles, against shapely, pyproj and all pairs."""

import numpy as np
import pyproj
import pytest
import shapely
from simulated_ranks import simulate
from support import my_rows, spread

from mpi_cluster.clusters import densest
from mpi_cluster.clusters.shapes import ClusterShapes
from mpi_cluster.clusters.table import cluster_table
from mpi_cluster.parallel.comm import Comm
from mpi_cluster.points.space import EARTH_RADIUS, Space

OPEN, EARTH = Space(), Space("geographic")
SIZES = [1, 2, 3, 4, 7, 20, 31, 60, 128, 129, 700]


def shapes_of(points, labels, comm, space=OPEN, scale=None, threads=1, **columns):
    cloud, own = spread(points, comm, threads, **columns), my_rows(np.asarray(labels), comm)
    table = cluster_table(cloud, own, int(np.max(labels, initial=-1)) + 1, space)
    shapes = ClusterShapes(cloud, own, table, space, scale)
    found = shapes.columns() | {"centroid": table.centroid}
    if cloud.dims in (2, 3):
        found["counts"], found["corners"] = shapes.outlines(space == EARTH)
    return {name: comm.concatenate(column) for name, column in found.items()}


def scene(seed, dims, sizes=SIZES, step=None):
    """Tilted clouds and some noise, in no order. With a `step`, many tie or lie on a line."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(-1, len(sizes)), [30, *sizes])
    tilts = rng.normal(size=(len(sizes) + 1, dims, dims)) / np.sqrt(dims)
    points = np.einsum("ij,ijk->ik", rng.normal(size=(len(labels), dims)), tilts[labels])
    points += rng.uniform(-4, 4, (len(sizes) + 1, dims))[labels]
    order = rng.permutation(len(labels))
    return (points if step is None else (points / step).round() * step)[order], labels[order]


def densest_of(points, order=2, weights=None):
    gaps = np.abs(points[:, None] - points).astype(float)
    gaps = (gaps**2).sum(axis=2) if order == 2 else np.linalg.norm(gaps, order, axis=2)
    weights = np.ones(len(points)) if weights is None else weights
    nearest, need = gaps.argsort(axis=1), min(16, len(points) // 2 + 1)
    enough = weights[nearest].cumsum(axis=1) * len(points) >= need * weights.sum()
    radii = np.take_along_axis(gaps, nearest, 1)[np.arange(len(points)), enough.argmax(axis=1)]
    return np.lexsort((-weights, radii))[0]


def assert_measures(found, label, plane, rtol=1e-9, atol=1e-9):
    hull = shapely.MultiPoint(plane).convex_hull
    area, length, width, heading = (found[n][label] for n in ("area", "length", "width", "heading"))
    least = shapely.oriented_envelope(hull).area
    assert [area, length * width] == pytest.approx([hull.area, least], rtol, atol)
    cos, sin = np.cos(np.radians(heading)), np.sin(np.radians(heading))
    sides = np.ptp(plane @ [[cos, -sin], [sin, cos]], axis=0)
    assert [length, width] == pytest.approx(sides, rtol, atol)
    assert 0 <= heading < 180 and length >= width


@pytest.mark.parametrize(
    ("dims", "step", "dtype"), [(2, None, "f8"), (3, 0.25, "f4"), (2, 1, "f8")]
)
def test_shapes_are_those_of_shapely(comm, dims, step, dtype):
    points, labels = scene(dims, dims, step=step)
    points, scale = points.astype(dtype), np.array([2, 0.5, 4])[:dims] if step else None
    found = shapes_of(points, labels, comm, scale=scale)
    outlines = np.split(found["corners"], found["counts"].cumsum()[:-1])
    for label, corners in enumerate(outlines):
        rows = np.flatnonzero(labels == label)
        scaled = points[rows].astype(float) * (1 if scale is None else scale)
        assert found["radius"][label] == pytest.approx(np.sqrt(scaled.var(axis=0).sum()), 1e-12)
        assert found["peak_row"][label] == rows[densest_of(scaled)]
        assert_measures(found, label, scaled[:, :2])
        hull = shapely.MultiPoint(points[rows, :2]).convex_hull
        assert sorted(corners.tolist()) == np.unique(shapely.get_coordinates(hull), axis=0).tolist()
        assert len(corners) < 3 or shapely.LinearRing(corners).is_ccw
    np.testing.assert_array_equal(found["peak"], points[found["peak_row"]])


def test_a_point_a_line_and_a_box(comm):
    along = np.arange(200.0)
    clusters = [
        [[3, 4]],
        [[1, 1]] * 150,
        np.column_stack([along, -along]),
        [[0, 0], [0, 5], [0, 2]],
        [[0, 0], [4, 0], [4, 2], [0, 2], [2, 0], [1, 1]],
    ]
    labels = np.repeat(np.arange(5), list(map(len, clusters)))
    found = shapes_of(np.concatenate(clusters), labels, comm)
    assert found["counts"].tolist() == [1, 1, 2, 2, 4]
    assert found["area"].tolist() == [0, 0, 0, 0, 8]
    assert found["width"].tolist() == [0, 0, 0, 0, 2]
    assert found["length"] == pytest.approx([0, 0, 199 * 2**0.5, 5, 4])
    assert found["heading"] == pytest.approx([0, 0, 135, 90, 0])
    assert found["radius"][:2].tolist() == [0, 0] and found["peak_row"][:2].tolist() == [0, 1]


def test_corners_that_rounding_would_bend(comm):
    """Nearly on a line, nearly at one place, all on the hull, and far from the origin."""
    rng, turn = np.random.default_rng(0), np.linspace(0, 4 * np.pi, 601)
    along = rng.random(300)
    clusters = [
        np.column_stack([along * 0.3, along * 0.7 + 0.1]),
        np.column_stack([np.cos(turn) * 3, np.sin(turn)]),
        [[0.3, 0], [0.1 + 0.2, 1e-17], [5, 0.3], [5, 0.1 + 0.2], [1e-17, 7], [0, 7 - 1e-15]],
        rng.random((200, 2)) + np.array([5e6, 4e5]),
    ]
    labels = np.repeat(np.arange(4), list(map(len, clusters)))
    found = shapes_of(np.concatenate(clusters), labels, comm)
    for label, members in enumerate(map(np.array, clusters)):
        assert_measures(found, label, members - members[0])


@pytest.mark.parametrize(
    ("metric", "dims"), [("manhattan", 2), ("chebyshev", 5), ("euclidean", 1), ("cosine", 20)]
)
def test_each_metric_measures_its_own_way(comm, metric, dims):
    points, labels = scene(5, dims, [1, 5, 40, 300])
    found = shapes_of(points, labels, comm, Space(metric))
    assert ("area" in found) == (dims == 2)
    order = {"manhattan": 1, "chebyshev": np.inf}.get(metric, 2)
    for label, centre in enumerate(found["centroid"]):
        members = points[labels == label]
        gaps = np.linalg.norm(members - centre, order, axis=1)
        if metric == "cosine":
            members /= np.linalg.norm(members, axis=1, keepdims=True)
            gaps = 1 - members @ centre / np.linalg.norm(centre)
        assert found["radius"][label] == pytest.approx(np.sqrt(np.mean(gaps**2)), 1e-9)
        assert (
            found["peak_row"][label] == np.flatnonzero(labels == label)[densest_of(members, order)]
        )


def test_clusters_across_periodic_edges_are_whole(comm):
    points, labels = scene(7, 3, step=1 / 64)
    whole = shapes_of(points, labels, comm)
    found = shapes_of(
        points % [32, 32, 1e3] - [0, 16, 0], labels, comm, Space(periods=(32, 32, 1e3))
    )
    np.testing.assert_array_equal(found["peak_row"], whole["peak_row"])
    for name in ("radius", "area", "length", "width", "heading", "counts"):
        np.testing.assert_allclose(found[name], whole[name], 1e-9, 1e-9)


@pytest.mark.parametrize("centre", [(52, 13), (-17, 180), (89.99, 0)])
def test_the_globe_is_measured_in_metres(comm, centre):
    plane, labels = scene(9, 2, [1, 2, 12, 300])
    sphere = {"R": EARTH_RADIUS}
    to_globe = pyproj.Proj(proj="aeqd", lat_0=centre[0], lon_0=centre[1], **sphere)
    points = np.column_stack(to_globe(*(plane * 500).T, inverse=True)[::-1])
    found, geodesic = shapes_of(points, labels, comm, EARTH), pyproj.Geod(a=EARTH_RADIUS, f=0)
    for label, (latitude, longitude) in enumerate(found["centroid"]):
        north, east = points[labels == label].T
        gaps = geodesic.inv(east, north, east * 0 + longitude, north * 0 + latitude)[2]
        assert found["radius"][label] == pytest.approx(np.sqrt(np.mean(gaps**2)), 1e-6, 1e-6)
        local = pyproj.Proj(proj="laea", lat_0=latitude, lon_0=longitude, **sphere)
        assert_measures(found, label, np.column_stack(local(east, north)[::-1]), 1e-6, 1e-3)


def test_weights_and_heights_move_the_peak(comm):
    points, labels = scene(11, 2, [1, 8, 64, 256], step=0.25)
    rng = np.random.default_rng(1)
    weights, heights = 2.0 ** rng.integers(0, 8, len(labels)), rng.integers(9, size=len(labels))
    heavy = shapes_of(points, labels, comm, weights=weights)["peak_row"]
    high = shapes_of(points, labels, comm, heights=heights.astype(float))["peak_row"]
    for label in range(4):
        rows = np.flatnonzero(labels == label)
        assert heavy[label] == rows[densest_of(points[rows], weights=weights[rows])]
        assert high[label] == rows[heights[rows].argmax()]
    even = shapes_of(points, labels, comm, weights=np.full(len(labels), 0.1))
    np.testing.assert_array_equal(even["peak_row"], shapes_of(points, labels, comm)["peak_row"])


@pytest.mark.parametrize("weighted", [False, True])
def test_the_peak_of_a_large_cluster_is_its_knot(comm, weighted):
    rng = np.random.default_rng(2)
    points = rng.normal(size=(5 * densest.SAMPLED_MEMBERS, 2))
    labels, knots = np.arange(len(points)) % 2, np.arange(0, len(points), 101)
    weights = np.where(np.arange(len(points)) % 101, 1, 3) if weighted else None
    points[knots] = points[knots] * 0.01 + [2, -1]
    peaks = shapes_of(points, labels, comm, weights=weights)["peak_row"]
    for label in (0, 1):
        rows = knots[labels[knots] == label]
        assert peaks[label] in rows and (weighted or peaks[label] == rows[densest_of(points[rows])])


def test_no_clusters(comm):
    for rows in (0, 5):
        found = shapes_of(np.zeros((rows, 2)), np.full(rows, -1), comm)
        assert {len(column) for column in found.values()} == {0}


@pytest.mark.parametrize("space", [Space(periods=(9, np.inf)), EARTH])
def test_every_bit_is_the_same_on_any_ranks_and_threads(monkeypatch, space):
    points, labels = scene(13, 2, [*SIZES, 6000, *[5] * 300], step=0.1)
    points = points % [9, 360] - [0, 180]
    alone = shapes_of(points, labels, Comm(), space, threads=3)
    monkeypatch.setattr(densest, "INDEXED_ROWS", 100)
    for ranks in (3, 8):
        found = simulate(ranks, lambda comm, _: shapes_of(points, labels, comm, space))[0].value
        np.testing.assert_equal(found, alone)
