"""Seeded inputs for property tests: lattices, copies, huge ranges and periodic boxes."""

import numpy as np
from reference import reduced_distances


def on_a_line(*x):
    return np.column_stack([x, np.zeros(len(x))])


def random_points(rng, n, dims):
    shape = rng.choice(["lattice", "uniform", "blobs", "copies", "thin", "exponential"])
    if shape == "lattice":  # many pairs at exactly eps
        return rng.integers(0, 2 + int(2 * n ** (1 / dims)), (n, dims)).astype(float)
    if shape == "uniform":
        return rng.random((n, dims)) * 10 + rng.choice([0, 1e5])
    if shape == "blobs":
        centres = rng.random((6, dims)) * 20
        return centres[rng.integers(6, size=n)] + rng.normal(size=(n, dims)) * rng.random((n, 1))
    if shape == "copies":
        return rng.random((12, dims))[rng.integers(12, size=n)] * 5
    if shape == "thin":
        return rng.random((n, dims)) * np.geomspace(50, 1e-3, dims)
    return rng.choice([-1, 1], (n, dims)) * 2.0 ** rng.uniform(-100, 100, (n, dims))


def random_case(seed, most_points, widths):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([1, 2, 5, 17, 300, most_points // 2, most_points, most_points]))
    points = random_points(rng, n, int(rng.choice(widths))).astype(rng.choice(["f4", "f8"]))
    keys = {"metric": str(rng.choice(["euclidean", "euclidean", "manhattan", "chebyshev"]))}
    keys["min_samples"] = int(rng.choice([1, 2, 3, 5, 10, 40, 150]))
    # A distance that occurs, so that some pair is at eps or a rounding away.
    around = np.sort(reduced_distances(points[:1], points, keys["metric"])[0])
    reduced = around[min(int(keys["min_samples"] * rng.choice([0.7, 1, 3])), n - 1)] or 0.5
    keys["eps"] = float(np.sqrt(reduced) if keys["metric"] == "euclidean" else reduced)
    spans = np.ptp(points.astype(float), axis=0)
    if rng.random() < 0.25 and spans.max() < 1e3:
        boxes = np.ceil(np.maximum(spans / rng.choice([1, 1.45]), 2 * keys["eps"]))
        keys["periodic"] = [float(box) if rng.random() < 0.8 else None for box in boxes]
    weights = rng.integers(rng.choice([-2, 0, 1]), 9, n) / 4 if rng.random() < 0.25 else None
    return points, keys, weights
