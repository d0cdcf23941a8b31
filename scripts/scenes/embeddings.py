"""Generated sets of many columns, with their classes: like embeddings, and like single cells."""

import numpy as np

from mpi_cluster.base.arrays import Array, Ints


def topics(rows: int, dims: int, count: int, seed: int, apart: float = 0.6) -> tuple[Array, Ints]:
    """Classes of unequal sizes. Each spreads along 12 directions of its own, with noise."""
    rng = np.random.default_rng(seed)
    truth = _classes(rng, rows, count, 0.7)
    points = 0.6 * rng.standard_normal((rows, dims), np.float32)
    order = np.argsort(truth)
    for members in np.split(order, np.bincount(truth).cumsum()[:-1]):
        axes = rng.standard_normal((12, dims), np.float32) / np.float32(12**0.5)
        along = rng.standard_normal((len(members), 12), np.float32) @ axes
        points[members] += along + apart * rng.standard_normal(dims, np.float32)
    return points, truth


def balls(rows: int, dims: int, count: int, seed: int, apart: float = 0.8) -> tuple[Array, Ints]:
    """Round Gaussians that overlap, in which few neighbours are shared."""
    rng = np.random.default_rng(seed)
    truth, centres = _classes(rng, rows, count, 0.7), rng.standard_normal((count, dims), np.float32)
    return apart * centres[truth] + rng.standard_normal((rows, dims), np.float32), truth


def cells(rows: int, dims: int, count: int, seed: int) -> tuple[Array, Ints]:
    """Principal components of log counts of 600 genes. The types come in lineages of three."""
    rng, genes = np.random.default_rng(seed), 600

    def programmes(number: int, share: float) -> Array:
        return np.asarray(rng.normal(size=(number, genes)) * (rng.random((number, genes)) < share))

    types = programmes(count, 0.15)[np.arange(count) // 3] + programmes(count, 0.06)
    truth = _classes(rng, rows, count, 1)
    states = rng.normal(size=(rows, 3)) @ (0.12 * programmes(3, 1)) + rng.normal(0, 0.3, (rows, 1))
    counts = rng.poisson(np.exp(rng.normal(-1, 1.2, genes) + types[truth] + states))
    logs = np.log1p(500 * counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
    logs -= logs.mean(axis=0)
    return logs @ np.linalg.eigh(logs.T @ logs)[1][:, -dims:], truth


def _classes(rng: np.random.Generator, rows: int, count: int, spread: float) -> Ints:
    shares = rng.lognormal(0, spread, count)
    return rng.choice(count, rows, p=shares / shares.sum())
