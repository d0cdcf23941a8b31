"""The image kernels against plain loops."""

import itertools
import math

import numpy as np
import pytest

from mpi_cluster.kernels.grid_gradient.region_merging import merge_regions
from mpi_cluster.kernels.grid_gradient.watershed import basins, gradient_ridges, join_hills

SHAPES = [(1,), (40,), (13, 17), (1, 9), (6, 7, 5)]


def face_pairs(shape):
    cells = np.arange(math.prod(shape)).reshape(shape)
    for axis in range(len(shape)):
        along = cells.swapaxes(0, axis)
        yield from zip(along[:-1].flat, along[1:].flat, strict=True)


@pytest.mark.parametrize("shape", SHAPES)
def test_ridges_peak_along_the_nearest_direction(shape):
    image = np.random.default_rng(0).random(shape)
    inner = (slice(1, -1),) * len(shape)
    parts = [np.gradient(np.pad(image, 1, "edge"), axis=axis)[inner] for axis in range(image.ndim)]
    gradient = np.stack(parts, axis=-1)
    magnitude, ridges = gradient_ridges(image)
    np.testing.assert_allclose(magnitude, np.linalg.norm(gradient, axis=-1))
    steps = np.array([s for s in itertools.product([-1, 0, 1], repeat=image.ndim) if any(s)])
    for cell in np.ndindex(shape):
        step = steps[(steps @ gradient[cell] / np.linalg.norm(steps, axis=1)).argmax()]
        ahead, behind = np.clip([cell + step, cell - step], 0, np.array(shape) - 1)
        assert ridges[cell] == (magnitude[*ahead] < magnitude[cell] >= magnitude[*behind])


@pytest.mark.parametrize("shape", SHAPES)
def test_cells_share_a_basin_when_they_drain_to_one_cell(shape):
    rng = np.random.default_rng(1)
    image = rng.random(shape)
    value, fields = image.reshape(-1), rng.integers(-1, 2, image.size, np.int32)
    drain = np.arange(image.size)
    for pair in face_pairs(shape):
        for cell, other in (pair, pair[::-1]):
            if fields[cell] in (-1, fields[other]) and value[other] < value[drain[cell]]:
                drain[cell] = other
    for _ in range(10):
        drain = drain[drain]
    expected = np.unique(drain, return_inverse=True)[1]
    np.testing.assert_array_equal(basins(image, fields).reshape(-1), expected)


def test_a_flat_image_is_one_basin():
    assert not basins(np.zeros((5, 6, 7)), np.full(210, -1, np.int32)).any()


def test_hills_part_at_other_seeds_and_at_deep_valleys():
    seeds, peaks = np.array([7, -1, 8, 8, 8], np.int32), np.array([9.0, 5, 9, 9, 4])
    pairs = np.array([[0, 1], [1, 2], [2, 3], [3, 4]], np.int32)
    assert join_hills(seeds, peaks, pairs, np.array([6.0, 10, 8, 5])).tolist() == [0, 0, 2, 3, 3]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(5))
def test_merging_leaves_connected_regions_with_no_like_neighbour(shape, seed):
    from scipy import ndimage

    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.choice([0, 3, 12], shape)).reshape(-1).astype(float)
    image = np.arange(counts.size, dtype=np.int32).reshape(shape)
    ones, edges = np.ones(counts.size, int), rng.random(shape) < 0.3
    merged = merge_regions(image, counts, ones, edges, 6, 1.25)
    points, cells = np.bincount(merged, counts), np.bincount(merged)

    def fit(*regions):
        total = points[list(regions)].sum()
        return total * math.log(total / cells[list(regions)].sum()) if total else 0

    assert all(ndimage.label(merged.reshape(shape) == each)[1] == 1 for each in set(merged))
    for a, b in {(merged[a], merged[b]) for a, b in face_pairs(shape) if merged[a] != merged[b]}:
        assert 2 * (fit(a) + fit(b) - fit(a, b)) >= 6
        low, high = sorted([points[a] * cells[b], points[b] * cells[a]])
        assert high >= 1.25 * low


def test_a_doubtful_region_merges_across_its_open_border():
    image, points = np.repeat(np.arange(3, dtype=np.int32), 2), np.array([80.0, 100, 120])
    for edge, partner in ((1, 2), (4, 0)):
        merged = merge_regions(image, points, np.full(3, 2), np.arange(6) == edge, 3, 1)
        assert merged[1] == merged[partner] != merged[2 - partner]
