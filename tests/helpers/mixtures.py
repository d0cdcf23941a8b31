"""Many small Gaussians, and repeated rows: the data that an automatic scale must follow."""

import numpy as np
from scipy.spatial import KDTree

SPACING = 20  # standard deviations


def gaussians(count, size, dims, layout="grid", copies=1, seed=0):
    """Points and truth, sorted by cluster. `size` and `copies` may be arrays."""
    rng = np.random.default_rng(seed)
    if layout == "random":
        centres = rng.random((2 * count + 20, dims)) * SPACING * (6 * count) ** (1 / dims)
        close = KDTree(centres).query_pairs(SPACING, output_type="ndarray")
        centres = np.delete(centres, close[:, 1], axis=0)
    else:
        side = int(np.ceil(count ** (1 / dims) - 1e-9))
        shape = (count // 4, 4) if layout == "strip" else (side,) * dims
        centres = SPACING * np.indices(shape).reshape(dims, -1).T
    truth = np.repeat(np.arange(count), size)
    points = centres[truth] + rng.normal(size=(len(truth), dims))
    return points.repeat(copies, axis=0), truth.repeat(copies)


def shuffled(points):
    return np.random.default_rng(1).permutation(points)


def assert_finds_each(truth, labels, share):
    """Each true cluster is one found cluster, and over `share` of all points are in one."""
    kept, count = labels >= 0, truth.max() + 1
    assert labels.max() + 1 == count and kept.mean() > share
    assert len(np.unique(truth[kept] * count + labels[kept])) == count


# For `gaussians`, by name.
SMALL_OR_REPEATED = {
    "2,500 on a grid": (2500, 200, 2),
    "2,500 at random": (2500, 200, 2, "random"),
    "a grid in 3-D": (343, 50, 3),
    "at random in 3-D": (100, 200, 3, "random"),
    "a strip": (1000, 100, 2, "strip"),
    "unequal": (300, np.geomspace(50, 1000, 300).astype(int), 2, "random"),
    "repeated": (4, 200, 2, "grid", 100),
    "repeated in 3-D": (4, 200, 3, "random", 100),
    "unevenly repeated": (4, 200, 2, "grid", np.arange(800) % 199 + 1),
    "many and repeated": (400, 50, 2, "grid", 10),
}
