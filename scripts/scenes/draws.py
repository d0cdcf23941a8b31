"""Random inputs from families that are hard on a spatial index. A draw can be made at any size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from mpi_cluster.base.arrays import Floats

# From a generator for the shape, which no size may affect, one for the rows, and the array's size.
Family: TypeAlias = Callable[[Generator, Generator, tuple[int, int]], Floats]

MOST_COLUMNS = 100
FILLED_COLUMNS = 10  # points that fill more have no neighbours to find
CLUMP = 400  # points


def skewed(shape: Generator, rows: Generator, size: tuple[int, int]) -> Floats:
    """Log-normal, as incomes are."""
    return rows.lognormal(0, shape.uniform(1, 3), size)


def tailed(shape: Generator, rows: Generator, size: tuple[int, int]) -> Floats:
    return rows.standard_t(shape.uniform(0.5, 3), size)


def discrete(shape: Generator, rows: Generator, size: tuple[int, int]) -> Floats:
    """Counts, with a mean of their own in each column."""
    return rows.poisson(10 ** shape.uniform(-1, 2, size[1]), size).astype(np.float64)


def one_hot(shape: Generator, rows: Generator, size: tuple[int, int]) -> Floats:
    """Categories in all columns but the last, which is a measurement."""
    values = int(shape.integers(2, 6))
    chosen = rows.integers(values, size=(size[0], size[1] // values + 1))
    points = np.eye(values)[chosen].reshape(size[0], -1)[:, : size[1]].copy()
    points[:, -1] = rows.random(size[0])
    return points


def duplicated(shape: Generator, rows: Generator, size: tuple[int, int]) -> Floats:
    """A few points are repeated very often, and most a few times."""
    return rows.standard_normal(size)[rows.zipf(shape.uniform(1.05, 1.5), size[0]) % size[0]]


def nested(shape: Generator, rows: Generator, size: tuple[int, int]) -> Floats:
    """Clumps of clumps, twelve levels deep."""
    branches, shrink, points = shape.integers(3, 9), shape.uniform(0.1, 0.5), np.zeros(size)
    for level in range(12):
        offsets = shape.standard_normal((branches, size[1])) * shrink**level
        points += offsets[rows.integers(branches, size=size[0])]
    return points


def thin(shape: Generator, rows: Generator, size: tuple[int, int]) -> Floats:
    """A curve or a sheet that bends through all the columns."""
    along = rows.random((size[0], shape.integers(1, 3)))
    bent = np.sin(along @ shape.normal(0, 6, (along.shape[1], size[1])) + shape.random(size[1]))
    return np.asarray(bent + rows.normal(0, 10 ** shape.uniform(-8, -3), size))


def uneven(shape: Generator, rows: Generator, size: tuple[int, int]) -> Floats:
    """Blobs whose widths span four orders of magnitude."""
    centres, widths = shape.random((30, size[1])), 10 ** shape.uniform(-5, -1, (30, 1))
    member = rows.integers(30, size=size[0])
    return centres[member] + widths[member] * rows.standard_normal(size)


FAMILIES: dict[str, Family] = {
    family.__name__: family
    for family in (skewed, tailed, discrete, one_hot, duplicated, nested, thin, uneven)
}


@dataclass(frozen=True)
class Draw:
    family: str
    columns: int
    layout: str  # of many columns: "turned" out of a few, or "clumped"; otherwise ""
    twist: str  # "weighted", "periodic" or ""
    min_samples: int
    seed: int

    @classmethod
    def of(cls, seed: int) -> "Draw":
        rng = np.random.default_rng(seed)
        widest = rng.choice([FILLED_COLUMNS, MOST_COLUMNS])
        columns = int((widest + 1) ** rng.random() ** 0.5)
        layout = rng.choice(["turned", "clumped"]) if columns > FILLED_COLUMNS else ""
        twist = rng.choice(["", "", "", "weighted", "periodic"])
        family, min_samples = rng.choice(list(FAMILIES)), rng.choice([5, 10, 10, 40])
        return cls(str(family), columns, str(layout), str(twist), int(min_samples), seed)

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.family, self.layout, self.twist)))

    def points(self, count: int) -> Floats:
        """If periodic, in a box of side 1."""
        shape, rows = (np.random.default_rng([self.seed, stream]) for stream in (1, 2))
        filled = int(shape.integers(2, 7)) if self.layout == "turned" else self.columns
        points = FAMILIES[self.family](shape, rows, (count, filled))
        if self.layout == "turned":
            points = points @ shape.standard_normal((filled, self.columns))
        elif self.layout == "clumped":
            centres = rows.normal(0, 10 * _width(points), (count // CLUMP + 1, self.columns))
            points += centres[rows.integers(len(centres), size=count)]
        return points / _width(points) % 1 % 1 if self.twist == "periodic" else points

    def weights(self, count: int) -> Floats | None:
        rng = np.random.default_rng([self.seed, 3])
        return rng.lognormal(-0.5, 1, count) if self.twist == "weighted" else None


def _width(points: Floats) -> float:
    """Of the widest column, without its tails."""
    return float(np.ptp(np.quantile(points[:4096], [0.01, 0.99], axis=0), axis=0).max()) or 1.0
