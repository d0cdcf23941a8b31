"""Principal component analysis of a sample."""

import numpy as np

from mpi_cluster.base.arrays import Floats, Points

FAR = 10  # times the distance from the median that holds nine tenths of the points
SPARE_AXES, ITERATIONS = 7, 6  # of the subspace iteration


def centred_bulk(sample: Points) -> tuple[Floats, Floats]:
    """The sample less its far outliers, which would choose for all, from its mean; and the mean."""
    few = sample[:: -(-len(sample) // 255)]
    offsets = np.abs(sample - np.median(few, axis=0)).max(axis=1)
    bulk = sample[offsets <= FAR * (np.quantile(offsets, 0.9) or np.inf)]
    centre = bulk.mean(axis=0, dtype=np.float64)
    return bulk - centre, centre


def principal_axes(centred: Floats, count: int) -> tuple[Floats, Floats]:
    """The `count` directions of most variance, as columns, and their shares of it."""
    centred = centred / (np.abs(centred).max() or 1)  # so that squares stay in range
    total, dims, basis = np.square(centred).sum() or 1, centred.shape[1], None
    if count + SPARE_AXES < dims:  # subspace iteration keeps the cost linear in the columns
        basis = np.random.default_rng(0).normal(size=(dims, count + SPARE_AXES))
        for _ in range(ITERATIONS):
            basis = np.linalg.qr(centred.T @ (centred @ basis)).Q
        centred = centred @ basis
    variances, turns = np.linalg.eigh(centred.T @ centred)
    axes = turns[:, : -count - 1 : -1]
    axes = axes if basis is None else basis @ axes
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])])
    return np.ascontiguousarray(axes), np.maximum(variances[: -count - 1 : -1], 0) / total
