"""Write the demo set: 45,727 points in ten clusters of varied shape, with noise.

Usage: python scripts/make_demo_data.py [data/points.h5]
"""

import sys
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.complex128]  # x + iy
Curve = Callable[[NDArray[np.float64]], Plane]  # from [0, 1]

DEFAULT_PATH = Path(__file__).resolve().parents[1] / "data" / "points.h5"
POINTS = 45_727
WIDTH, HEIGHT = 620, 400


def arc(centre: complex, radius: float, start: float, turns: float) -> Curve:
    return lambda t: centre + radius * np.exp(2j * np.pi * (start + turns * t))


def path(*corners: complex) -> Curve:
    steps = np.linspace(0, 1, len(corners))
    return lambda t: np.interp(t, steps, np.array(corners, complex)).astype(np.complex128)


def spiral(t: NDArray[np.float64]) -> Plane:
    along = np.sqrt(0.03 + 0.97 * t)  # for an even density
    return np.asarray(500 + 290j + 88 * along * np.exp(2j * np.pi * 2.4 * along))


def wave(t: NDArray[np.float64]) -> Plane:
    return np.asarray(40 + 330 * t + 1j * (50 + 20 * np.sin(2 * np.pi * 2.5 * t)))


# Each cluster is the stroke of a round brush: its curve, the brush's radius, and its points.
STROKES: list[tuple[Curve, float, int]] = [
    (arc(105 + 295j, 68, 0, 1), 12, 6_500),  # a ring
    (path(105 + 295j), 28, 2_200),  # a disc inside it
    (arc(270 + 305j, 50, 0, 0.5), 11, 2_900),  # two moons
    (arc(320 + 322j, 50, 0.5, 0.5), 11, 2_900),
    (spiral, 8, 7_600),
    (wave, 10, 5_800),
    (path(40 + 120j, 75 + 185j, 110 + 120j, 145 + 185j, 180 + 120j), 9, 3_700),  # a zigzag
    (path(245 + 140j, 345 + 200j), 24, 4_600),  # a bar
    (path(450 + 45j, 580 + 45j, 515 + 155j, 450 + 45j), 10, 5_600),  # a triangle
    (path(405 + 135j), 19, 1_200),  # a small disc
]


def demo_points() -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """The points in shuffled order, and the stroke that each came from: -1 for noise."""
    rng = np.random.default_rng(0)
    parts = [
        curve(rng.random(n)) + radius * np.sqrt(rng.random(n)) * np.exp(2j * np.pi * rng.random(n))
        for curve, radius, n in STROKES
    ]
    counts = [len(part) for part in parts]
    noise = POINTS - sum(counts)
    plane = np.concatenate([*parts, WIDTH * rng.random(noise) + 1j * HEIGHT * rng.random(noise)])
    truth = np.repeat([*range(len(STROKES)), -1], [*counts, noise])
    order = rng.permutation(POINTS)
    return np.column_stack([plane.real, plane.imag]).astype(np.float32)[order], truth[order]


if __name__ == "__main__":
    target = Path(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_PATH
    target.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(target, "w") as file:
        file["points"] = demo_points()[0]
