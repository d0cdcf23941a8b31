"""Changes to a labelled set that should leave a method's quality alone, and the score for it."""

import numpy as np

FILL = -9999.0


def with_rows(points, truth, extra):
    return np.vstack([points, extra]), truth


def sort_rows(points, truth):
    order = np.argsort(points[:, 0])
    return points[order], truth[order]


VARIANTS = {
    "shifted": lambda p, t: (p + 1.7e9, t),
    "shrunk": lambda p, t: (p * 1e-9, t),
    "enlarged": lambda p, t: (p * 1e12, t),
    "swapped": lambda p, t: (p[:, ::-1], t),
    "mirrored": lambda p, t: (-p, t),
    "sorted": sort_rows,
    "float32": lambda p, t: (p.astype(np.float32), t),
    "rounded": lambda p, t: (p.round(), t),
    "constant column": lambda p, t: (np.insert(p, 1, 7.0, axis=1), t),
    "one outlier": lambda p, t: with_rows(p, t, [[FILL, FILL]]),
    "extreme outliers": lambda p, t: with_rows(p, t, [[1e308, -1e308], [-1e308, 3]]),
    "fill values": lambda p, t: with_rows(p, t, np.full((len(p) // 50, 2), FILL)),
    "fill in one column": lambda p, t: with_rows(p, t, p[::50] * [0, 1] + [FILL, 0]),
}


def ari(truth, labels):
    """The adjusted Rand index of the rows that have a truth, with noise as one class."""
    from sklearn.metrics import adjusted_rand_score

    return adjusted_rand_score(truth, labels[: len(truth)])


def labelled(datasets, name):
    import h5py

    with h5py.File(datasets / "labelled" / f"{name}.h5") as file:
        return file["points"][:], file["truth"][:]
