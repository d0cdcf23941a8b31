"""Pixels, colours, frames and projections, against plain NumPy."""

import numpy as np
import pytest

from mpi_cluster.kernels.reporting.raster import PIXEL, pixels_of, plot, spread
from mpi_cluster.points.space import Space
from mpi_cluster.reporting.canvas import View, framing
from mpi_cluster.reporting.colours import LIKENESS, NOISE_GREY, PALETTE, Colouring
from mpi_cluster.reporting.markup import percent, shortened, tag
from mpi_cluster.reporting.projection import choose_projection

UNIT = (0.0, 1.0, 0.0, 1.0)


def plotted(points, labels, shape=(20, 30)):
    pixels = np.zeros(shape, PIXEL)
    points = np.asarray(points)
    places, outside = pixels_of(points[:, 0], points[:, 1], UNIT, shape)
    plot(pixels.reshape(-1), places, np.asarray(labels, np.int64))
    return pixels, outside


def picture_of(owners):
    pixels = np.zeros(owners.shape, PIXEL)
    pixels["label"], pixels["count"] = owners, owners >= 0
    return pixels


def projected(points, metric="euclidean", scale=None):
    scale = np.ones(points.shape[1]) if scale is None else np.array(scale, float)
    projection = choose_projection(points, ["a"] * points.shape[1], Space(metric), scale)
    return projection, projection(points, np.arange(len(points)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_point_is_counted_in_its_pixel(dtype):
    rng = np.random.default_rng(0)
    points = rng.random((10_001, 2)).astype(dtype)
    pixels, outside = plotted(points, rng.integers(0, 5, len(points)))
    expected = np.histogram2d(*points.T.astype(float), (30, 20), [(0, 1), (0, 1)])[0]
    assert outside == 0
    assert np.array_equal(pixels["count"], expected.T[::-1])


def test_points_outside_the_frame_go_on_its_edge():
    pixels, outside = plotted([[-1e308, 0.99], [np.inf, -5], [1, 1]], [1, 2, 3])
    assert outside == 2
    assert pixels["label"][[0, -1, 0], [0, -1, -1]].tolist() == [1, 2, 3]


@pytest.mark.parametrize("seed", range(10))
def test_a_majority_takes_the_pixel_from_other_clusters_and_any_amount_of_noise(seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation([2**40] * 21 + [*rng.integers(0, 3, 20)] + [-1] * 500)
    pixels, _ = plotted(np.full((len(labels), 2), 0.5), labels, (1, 1))
    assert (pixels["label"].item(), pixels["count"].item()) == (2**40, 41)


def test_dots_are_discs_cut_off_at_the_edge():
    pixels, _ = plotted([[0.001, 0.999], [0.51, 0.49]], [7, -1])
    dots = spread(pixels, 3, 1)
    rows, columns = np.indices(dots.shape)
    assert np.array_equal(dots["label"] == 7, rows**2 + columns**2 <= 9)
    assert np.array_equal(dots["label"] == -1, (rows - 10) ** 2 + (columns - 15) ** 2 <= 1)


@pytest.mark.parametrize("gap", [0, 2])
def test_none_of_100_000_clusters_looks_like_a_neighbour(gap):
    labels = np.random.default_rng(1).permutation(100_000).reshape(250, 400)
    owners = np.full(np.multiply(labels.shape, gap + 1), -1)
    owners[:: gap + 1, :: gap + 1] = labels
    colouring = Colouring.of([picture_of(owners)])
    colours = colouring.colours[np.argsort(colouring.labels)][labels]
    for first, second in [
        (colours[1:], colours[:-1]),
        (colours[:, 1:], colours[:, :-1]),
        (colours[1:, 1:], colours[:-1, :-1]),
        (colours[1:, :-1], colours[:-1, 1:]),
    ]:
        assert (first != second).all()
        assert LIKENESS[first, second].mean() < LIKENESS[~np.eye(len(PALETTE), dtype=bool)].mean()


def test_specks_between_two_clusters_do_not_hide_them_from_each_other():
    owners = 1000 + np.arange(200 * 200).reshape(200, 200)
    for label, (row, column) in enumerate(np.ndindex(10, 10)):
        owners[20 * row : 20 * row + 16, 20 * column : 20 * column + 16] = label
    colours = np.reshape(Colouring.of([picture_of(owners)]).of_labels(range(100)), (10, 10))
    assert (colours[1:] != colours[:-1]).all() and (colours[:, 1:] != colours[:, :-1]).all()
    assert (colours[1:, 1:] != colours[:-1, :-1]).all()


def test_few_clusters_all_differ_and_keep_their_colour_in_every_view():
    owners = np.repeat(np.arange(12) * 2**33, 3).reshape(4, 9)
    pictures = [picture_of(owners), picture_of(owners.T.copy())]
    colouring = Colouring.of(pictures)
    assert set(colouring.of_labels(np.unique(owners))) == set(PALETTE)
    assert colouring.of_labels([5, -1]) == [NOISE_GREY] * 2
    first, second = map(np.asarray, colouring.paint(pictures))
    assert np.array_equal(first, second.T)


def test_the_frame_takes_in_unsampled_points_but_no_fill_value():
    sample = np.random.default_rng(2).random((1000, 2))
    sample[:5, 0] = -9999
    frame = framing(sample, (np.array([-9999, -0.3]), np.array([1e300, 1.0])))
    assert np.allclose(frame, [[0, 1], [-0.3, 1]], atol=0.05)


def test_scale_sets_the_shape_of_a_view():
    points = np.random.default_rng(3).random((1000, 2)) * [1, 1000]
    projection, places = projected(points, scale=[1, 0.0005])
    width, height = View.of(projection, (0, 1), framing(places, None)).size_within(800, 800)
    assert (width, height) == (800, pytest.approx(400, abs=5))


def test_a_map_has_longitude_across_and_keeps_the_pacific_whole():
    _, fiji = projected(np.array([[-17.0, 178], [-18, -179], [-16, 179]]), "geographic")
    assert np.array_equal(fiji, [[178, -17], [181, -18], [179, -16]])
    world = np.column_stack([np.zeros(36), np.arange(5.0, 360, 10)])
    assert np.array_equal(np.sort(projected(world, "geographic")[1][:, 0]), range(-175, 180, 10))


@pytest.mark.parametrize("dims", [4, 300])
def test_components_are_the_principal_ones_despite_a_fill_value(dims):
    rng = np.random.default_rng(4)
    deviations = np.r_[9, 5, 3, np.full(dims - 3, 0.5)]
    turn = np.linalg.qr(rng.normal(size=(dims, dims))).Q
    points = rng.normal(size=(2000, dims)) * deviations @ turn + 1e6
    expected = np.linalg.svd(points - points.mean(0), full_matrices=False)
    _, places = projected(np.vstack([points, np.full(dims, -1e30)]))
    assert np.allclose(np.abs(places[:-1]), np.abs(expected.U * expected.S)[:, :3], atol=1e-4)


def test_plain_strings_are_text():
    assert tag("p", "<b>&", tag("i", "x"), title='"') == (
        '<p title="&quot;">&lt;b&gt;&amp;<i>x</i></p>'
    )
    assert shortened("abc\udcff\x00", 9) == "abc\ufffd\ufffd"
    assert shortened("abcdefghij", 5) == "ab…ij"


def test_a_share_never_rounds_to_none_or_all():
    shares = [percent(part, 10**6) for part in (0, 1, 125_000, 10**6 - 1, 10**6)]
    assert shares == ["0.0%", "<0.1%", "12.5%", ">99.9%", "100.0%"]
