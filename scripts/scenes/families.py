"""Families of small labelled sets, of the kinds that clustering benchmarks hold.

Each maps a random generator to `(points, truth)`, and draws its own sizes and spacings, so that
seeds differ in difficulty. The automatic rule's constants were tuned on seeds of `TUNED` under
400, those of `peaks` also on the later lists, and none on `HELD_BACK`.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from mpi_cluster.base.arrays import NOISE, Floats
from scenes.shapes import Labelled

Family = Callable[[Generator], Labelled]


def _joined(rng: Generator, parts: Sequence[Floats], noise: float = 0) -> Labelled:
    """The parts in shuffled rows, with a share `noise` of uniform points over their box."""
    points = np.concatenate(parts)
    truth = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    extra = round(len(points) * noise / (1 - noise))
    background = rng.uniform(points.min(axis=0), points.max(axis=0), (extra, points.shape[1]))
    order = rng.permutation(len(points) + extra)
    truth = np.r_[truth, np.full(extra, NOISE)].astype(np.int32)
    return np.concatenate([points, background])[order], truth[order]


def _centres(rng: Generator, count: int, apart: float, dims: int = 2, room: float = 1.5) -> Floats:
    """Random places at least `apart` from each other."""
    side, centres = room * apart * count ** (1 / dims), np.empty((0, dims))
    while len(centres) < count:
        centre = rng.random(dims) * side
        if (np.linalg.norm(centres - centre, axis=1) >= apart).all():
            centres = np.vstack([centres, centre])
    return centres


def _normal(rng: Generator, count: int, centre: Floats | Sequence[float], width: float) -> Floats:
    return rng.normal(centre, width, (count, len(centre)))


def _polar(radius: Floats | float, angle: Floats) -> Floats:
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def _blurred(rng: Generator, points: Floats, width: float) -> Floats:
    return points + width * rng.standard_normal(points.shape)


def _ellipse(rng: Generator, count: int, centre: Floats, widths: Floats) -> Floats:
    turn = np.linalg.qr(rng.standard_normal((len(centre), len(centre))))[0]
    return np.asarray(centre + (rng.standard_normal((count, len(centre))) * widths) @ turn)


def _disc(rng: Generator, count: int, radius: float) -> Floats:
    return _polar(radius * np.sqrt(rng.random(count)), rng.uniform(0, 2 * np.pi, count))


def touching(rng: Generator) -> Labelled:
    """10 to 40 round Gaussians whose tails overlap."""
    centres = _centres(rng, int(rng.integers(10, 40)), rng.uniform(3.8, 5), room=1.35)
    size = int(rng.integers(80, 200))
    return _joined(rng, [_normal(rng, size, centre, 1) for centre in centres])


def square(rng: Generator) -> Labelled:
    """Four close Gaussians, the first up to ten times the size of the others."""
    corners = rng.uniform(4, 5.5) * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    shares = np.array([rng.choice([1, 3, 10]), 1, 1, 1])
    sizes = 1000 * shares // shares.sum()
    return _joined(rng, [_normal(rng, *each, 1) for each in zip(sizes, corners, strict=True)])


def ellipses(rng: Generator) -> Labelled:
    """Gaussians of mixed size, shape and density."""
    centres = _centres(rng, int(rng.integers(3, 12)), 11)
    sizes = rng.integers(30, 500, len(centres))
    pairs = zip(sizes, centres, strict=True)
    return _joined(rng, [_ellipse(rng, *each, rng.uniform(0.4, 2.5, 2)) for each in pairs])


def long(rng: Generator) -> Labelled:
    """Two long, parallel Gaussians."""
    size, widths = int(rng.integers(150, 600)), [rng.uniform(6, 14), 1]
    gap = rng.uniform(7, 11)
    return _joined(rng, [_normal(rng, size, [0, y], 1) * widths for y in (0, gap)])


def rings(rng: Generator) -> Labelled:
    """Thin concentric rings round a blob."""
    size, width = int(rng.integers(100, 400)), rng.uniform(0.01, 0.08)
    circles = [_polar(r, rng.uniform(0, 2 * np.pi, size * r)) for r in (1, 2)]
    parts = [_blurred(rng, circle, width) for circle in circles]
    return _joined(rng, [*parts, _normal(rng, size // 2, [0, 0], 0.1)])


def spirals(rng: Generator) -> Labelled:
    """Two arms, sampled evenly or at random."""
    size, even = int(rng.integers(200, 600)), rng.random() < 0.5
    along = np.linspace(0, 1, size) if even else np.sqrt(rng.random(size))
    arms = [_polar(0.5 + 3 * along, 9 * along + turn) for turn in (0, np.pi)]
    return _joined(rng, [_blurred(rng, arm, 0.005 if even else 0.06) for arm in arms])


def smile(rng: Generator) -> Labelled:
    """Two eyes and a mouth in a ring."""
    size = int(rng.integers(80, 300))
    face = _blurred(rng, _polar(1, rng.uniform(0, 2 * np.pi, size)), 0.015)
    mouth = _blurred(rng, _polar(0.55, rng.uniform(3.7, 5.7, size)), 0.015)
    return _joined(rng, [face, mouth, *(_normal(rng, size, [x, 0.3], 0.04) for x in (-0.3, 0.3))])


def noisy_blobs(rng: Generator) -> Labelled:
    """A few Gaussians in 5% to 30% of noise."""
    centres = _centres(rng, int(rng.integers(3, 9)), 12)
    sizes = rng.integers(100, 700, len(centres))
    parts = [
        _normal(rng, *each, rng.uniform(0.7, 1.3)) for each in zip(sizes, centres, strict=True)
    ]
    return _joined(rng, parts, rng.uniform(0.05, 0.3))


def bars(rng: Generator) -> Labelled:
    """Uniform strips and a disc, with or without noise."""
    size, width = int(rng.integers(150, 900)), rng.uniform(0.2, 1)
    parts = [rng.random((size, 2)) * [10, width] + [0, 2 * y] for y in range(3)]
    return _joined(rng, [*parts, _disc(rng, size, 1.5) + np.array([13, 2])], rng.choice([0, 0.08]))


def columns(rng: Generator) -> Labelled:
    """Gaussians in 3 to 32 columns."""
    dims = int(rng.choice([3, 5, 10, 32]))
    centres = _centres(rng, int(rng.integers(3, 10)), 5 + dims / 4, dims)
    return _joined(rng, [_normal(rng, int(rng.integers(50, 300)), c, 1) for c in centres])


def few(rng: Generator) -> Labelled:
    """Two to four groups of 8 to 30 points."""
    centres = _centres(rng, int(rng.integers(2, 5)), 10)
    return _joined(rng, [_normal(rng, int(rng.integers(8, 30)), c, 1) for c in centres])


def moons(rng: Generator) -> Labelled:
    """Two interlocking half circles."""
    size, width = int(rng.integers(100, 1500)), rng.uniform(0.04, 0.1)
    upper, lower = (_polar(1, rng.uniform(0, np.pi, size)) for _ in range(2))
    return _joined(rng, [_blurred(rng, p, width) for p in (upper, np.array([1, 0.5]) - lower)])


def unbalanced(rng: Generator) -> Labelled:
    """Three large, tight Gaussians and five small, loose ones."""
    large = [_normal(rng, 2000, centre, 1) for centre in _centres(rng, 3, 10)]
    return _joined(rng, [*large, *(_normal(rng, 100, c + 60, 2.5) for c in _centres(rng, 5, 18))])


def lines(rng: Generator) -> Labelled:
    """Four thin segments of unequal length."""
    size = int(rng.integers(100, 300))
    parts = [rng.random((size, 2)) * [rng.uniform(2, 8), 0.03] + [0, y] for y in range(4)]
    return _joined(rng, parts)


def discs(rng: Generator) -> Labelled:
    """Uniform discs of mixed density in 5% of noise."""
    centres = _centres(rng, int(rng.integers(4, 12)), 3)
    parts = [c + _disc(rng, int(rng.integers(200, 600)), rng.uniform(0.7, 1.2)) for c in centres]
    return _joined(rng, parts, 0.05)


def heavy_tails(rng: Generator) -> Labelled:
    """Three to six clusters from Student's distribution."""
    centres = _centres(rng, int(rng.integers(3, 7)), 9)
    return _joined(rng, [c + rng.standard_t(5, (int(rng.integers(200, 900)), 2)) for c in centres])


def shells(rng: Generator) -> Labelled:
    """Concentric spheres in three columns."""
    size = int(rng.integers(300, 900))
    directions = [_normal(rng, size * radius, [0, 0, 0], 1) for radius in (1, 2)]
    spheres = [r * p / np.linalg.norm(p, axis=1)[:, None] for r, p in enumerate(directions, 1)]
    return _joined(rng, [_blurred(rng, sphere, 0.06) for sphere in spheres])


def rounded(rng: Generator) -> Labelled:
    """Gaussians whose coordinates were rounded, so that most points are repeats."""
    centres = _centres(rng, int(rng.integers(3, 8)), 22)
    return _joined(rng, [np.round(_normal(rng, 1000, centre, 3)) for centre in centres])


def bananas(rng: Generator) -> Labelled:
    """Three thick, nested arcs."""
    size, width = int(rng.integers(200, 1500)), rng.uniform(0.06, 0.13)
    arcs = [_polar(radius, rng.uniform(0, 2.5, size)) for radius in (2, 3, 4)]
    return _joined(rng, [_blurred(rng, arc, width) for arc in arcs])


def lattice(rng: Generator) -> Labelled:
    """9 to 49 small Gaussians in rows and columns."""
    side, size = int(rng.integers(3, 8)), int(rng.integers(30, 120))
    centres = rng.uniform(5, 8) * np.indices((side, side)).reshape(2, -1).T
    return _joined(rng, [_normal(rng, size, centre, 1) for centre in centres])


def widths(rng: Generator) -> Labelled:
    """Three to six Gaussians, the widest up to eight times the narrowest."""
    centres = _centres(rng, int(rng.integers(3, 7)), 22)
    size = int(rng.integers(100, 1000))
    return _joined(rng, [_normal(rng, size, c, 0.4 * 8 ** rng.random()) for c in centres])


def many_blobs(rng: Generator, count: int, size: int, noise: float = 0) -> Labelled:
    """`count` Gaussians of `size` points, at least 8 widths apart."""
    return _joined(rng, [_normal(rng, size, c, 1) for c in _centres(rng, count, 8, room=4)], noise)


def unequal(rng: Generator) -> Labelled:
    """2 to 8 Gaussians over 15 widths apart, in 2 to 5 columns, of 100 to 63,000 points each."""
    centres = _centres(rng, int(rng.integers(2, 9)), 15, int(rng.integers(2, 6)))
    sizes = 10 ** rng.uniform(2, 4.8, len(centres))
    return _joined(rng, [_normal(rng, int(n), c, 1) for n, c in zip(sizes, centres, strict=True)])


def shapes_in_noise(rng: Generator, count: int, noise: float) -> Labelled:
    """A ring round a disc, a strip and a Gaussian, well apart; the noise falls on them too."""
    size = round(count * (1 - noise) / 10)
    ring = _polar(np.sqrt(rng.uniform(17**2, 20**2, 4 * size)), rng.uniform(0, 2 * np.pi, 4 * size))
    strip = rng.random((2 * size, 2)) * [80, 4] + [-20, -50]
    parts = [ring, _disc(rng, 2 * size, 6), strip, _normal(rng, 2 * size, [50, 0], 2.5)]
    return _joined(rng, parts, noise)


def uneven(rng: Generator) -> Labelled:
    """2 to 11 touching Gaussians of unequal size and width, in 2 to 4 columns."""
    count, dims = int(rng.integers(2, 12)), int(rng.choice([2, 2, 2, 3, 4]))
    centres, size = _centres(rng, count, rng.uniform(3.6, 5), dims, 1.35), 10 ** rng.uniform(2, 3.2)
    draws = zip(size * rng.uniform(0.4, 1.6, count), centres, strict=True)
    return _joined(rng, [_normal(rng, int(n), c, rng.uniform(0.6, 1.2)) for n, c in draws])


def pair(rng: Generator) -> Labelled:
    """Two Gaussians 3.2 to 4.5 widths apart, in 2 to 8 columns."""
    dims, size = int(rng.choice([2, 2, 3, 4, 8])), int(10 ** rng.uniform(2.5, 3.6))
    other = np.full(dims, rng.uniform(3.2, 4.5) / np.sqrt(dims))
    return _joined(rng, [_normal(rng, size, centre, 1) for centre in (0 * other, other)])


def crowded_lattice(rng: Generator) -> Labelled:
    """9 to 36 Gaussians in rows and columns, 3.6 to 4.6 widths apart."""
    side, size = int(rng.integers(3, 7)), int(rng.integers(100, 500))
    centres = rng.uniform(3.6, 4.6) * np.indices((side, side)).reshape(2, -1).T
    return _joined(rng, [_normal(rng, size, centre, 1) for centre in centres])


def touching_in_columns(rng: Generator) -> Labelled:
    """2 to 8 Gaussians 4.5 to 6 widths apart, in 4 to 10 columns."""
    count, dims = int(rng.integers(2, 9)), int(rng.choice([4, 5, 6, 8, 10]))
    centres, size = _centres(rng, count, rng.uniform(4.5, 6), dims, 1.1), 10 ** rng.uniform(2, 3)
    return _joined(rng, [_normal(rng, int(size * rng.uniform(0.5, 1.5)), c, 1) for c in centres])


def microscopy(rng: Generator) -> Labelled:
    """10 to 100 clusters of 10 to 100 points, which may overlap, in 20% to 80% of background."""
    count, size = int(rng.choice([10, 20, 100])), int(rng.choice([10, 15, 15, 30, 100]))
    centres = rng.random((count, 2)) * (120 if count > 50 else 80)
    parts = [_normal(rng, size, centre, rng.choice([1, 1, 1.5])) for centre in centres]
    return _joined(rng, parts, rng.choice([0.2, 0.5, 0.5, 0.8]))


def heavy_background(rng: Generator) -> Labelled:
    """1 to 7 tight Gaussians of 200 points among 1,000 or 9,000 even ones, in 2 to 5 columns."""
    centres = rng.uniform(2, 18, (int(rng.integers(1, 8)), int(rng.choice([2, 2, 3, 5]))))
    parts = [_normal(rng, 200, centre, rng.uniform(0.1, 0.4)) for centre in centres]
    points, truth = _joined(rng, parts)
    even = rng.uniform(0, 20, (int(rng.choice([1000, 9000])), centres.shape[1]))
    return np.concatenate([points, even]), np.r_[truth, np.full(len(even), NOISE, np.int32)]


def near_copies(rng: Generator) -> Labelled:
    """Four far Gaussians, each point 2 to 10 times with an error of a thousandth of their width."""
    size, copies = int(rng.choice([200, 750])), int(rng.choice([2, 3, 5, 10]))
    points, truth = _joined(rng, [_normal(rng, size, c, 1) for c in _centres(rng, 4, 20)])
    return _blurred(rng, points.repeat(copies, axis=0), 0.001), truth.repeat(copies)


def tiny(rng: Generator) -> Labelled:
    """5 to 79 Gaussians of 6 to 19 points."""
    centres = _centres(rng, int(rng.integers(5, 80)), 12)
    return _joined(rng, [_normal(rng, int(rng.integers(6, 20)), c, 1) for c in centres])


def _one(rng: Generator, draw: Callable[..., Floats]) -> Labelled:
    """200 to 16,000 points in 1 to 10 columns, half of the time stretched along the first."""
    points = draw(size=(int(10 ** rng.uniform(2.3, 4.2)), int(rng.choice([1, 2, 2, 2, 3, 5, 10]))))
    points[:, 0] *= rng.choice([1, 10])
    return _joined(rng, [points])


def even_box(rng: Generator) -> Labelled:
    return _one(rng, rng.uniform)


def one_gaussian(rng: Generator) -> Labelled:
    return _one(rng, rng.normal)


TUNED: list[Family] = [
    *(touching, square, ellipses, long, rings, spirals),
    *(smile, noisy_blobs, bars, columns, few, moons, unbalanced, rounded),
]
HELD_BACK: list[Family] = [lines, discs, heavy_tails, shells, bananas, lattice, widths]
TOUCHING: list[Family] = [uneven, pair, crowded_lattice, touching_in_columns]
IN_BACKGROUND: list[Family] = [microscopy, heavy_background]
SMALL_SCALE: list[Family] = [near_copies, tiny]
STRUCTURELESS: list[Family] = [even_box, one_gaussian]
