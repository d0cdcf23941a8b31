"""FCHO: the paper's first pass from its own tables, its dimensions, and its tree of D2-20K."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from scenes.fractals import KNOWN, d2_20k
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from experiments import Row
from mpi_cluster import pipeline
from mpi_cluster.base.arrays import Array, Floats
from mpi_cluster.methods.fcho import rules
from mpi_cluster.methods.fcho.dimensions import measure
from mpi_cluster.methods.fcho.hierarchy import build_hierarchy
from mpi_cluster.methods.grid_density.method import DensityGrid
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.index import Index
from mpi_cluster.points.space import Space

PAPER = "Yan, Li and Dang, Finding natural cluster hierarchies based on multifractal"


class Table(NamedTuple):
    """From the paper, whose clusters count from 1. Dimensions are (D_-10, D_2, D_10)."""

    dimensions: list[tuple[float, float, float]]
    epsilon: list[float]
    groups: list[list[int]]


# fmt: off
TABLES = {
    "D2-20K": Table(
        [
            (1.4616, 1.2740, 1.1590), (1.4019, 1.2986, 1.2153), (1.4117, 1.2978, 1.2102),
            (1.4462, 1.2970, 1.1980), (1.4201, 1.2926, 1.1648), (2.6774, 1.8365, 1.6522),
            (2.6536, 1.8281, 1.6586), (2.7270, 1.8276, 1.6217), (2.6975, 1.8222, 1.6436),
        ],
        [0.33, 0.14, 0.12],
        [[1, 2, 3, 4, 5], [6, 7, 8, 9]],
    ),
    "t8": Table(
        [
            (2.5794, 1.8222, 1.6802), (2.3735, 1.8231, 1.6551), (2.0987, 1.6492, 1.5136),
            (2.6623, 1.8438, 1.7639), (2.5900, 1.7976, 1.6960), (2.7411, 1.8245, 1.7261),
            (2.2856, 1.9380, 1.8168), (2.3700, 1.8505, 1.6596),
        ],
        [0.16, 0.07, 0.07],
        [[1, 4, 5, 6], [2, 8], [3], [7]],
    ),
}
T8_UNIONS = {  # of the pairs that share a group
    (1, 4): (2.3881, 1.6327, 1.5240), (1, 5): (2.3644, 1.8379, 1.7091),
    (1, 6): (2.3186, 1.6797, 1.5966), (2, 8): (1.6221, 1.1933, 1.0360),
    (4, 5): (2.2323, 1.7034, 1.5829), (4, 6): (2.4793, 1.8459, 1.7229),
    (5, 6): (2.3223, 1.7412, 1.5983),
}
# fmt: on
T8_MERGES = [[1, 5], [4, 6]]
CORRELATION_DIMENSIONS = {
    "cluto-t7-10k": [1.7197, 1.7881, 1.7364, 1.7226, 1.9356, 1.8427, 1.6706, 1.9228, 1.6947],
    "cluto-t8-8k": [row[rules.PAIRS] for row in TABLES["t8"].dimensions],
}
SEEDS = 20


def run(data: Path | None) -> Iterator[Row]:
    yield from (first_groups(name) for name in TABLES)
    yield first_merges()
    for name in CORRELATION_DIMENSIONS:
        yield real_clusters(data, name)
        yield real_dimensions(data, name)
    yield known_dimensions()
    for scale in 1, 10:
        yield from families(scale)


def first_groups(name: str) -> Row:
    table = TABLES[name]
    dimensions = np.array(table.dimensions)
    epsilon = rules.thresholds(dimensions)
    group = rules.groups(dimensions, epsilon)
    groups = sorted((np.flatnonzero(group == each) + 1).tolist() for each in set(group))
    printed = (np.floor(100 * epsilon) / 100).tolist()
    return Row(
        f"{name}: thresholds and groups, from the paper's dimensions",
        f"{table.epsilon}; {table.groups}",
        f"{printed}; {groups}",
        (printed, groups) == (table.epsilon, table.groups),
    )


def first_merges() -> Row:
    dimensions, pairs = np.array(TABLES["t8"].dimensions), np.array(list(T8_UNIONS))
    unions = np.array(list(T8_UNIONS.values()))
    allowed, shifts = rules.judge(dimensions[pairs - 1], unions, rules.thresholds(dimensions))
    merges = sorted(pairs[allowed][rules.disjoint(pairs[allowed], shifts[allowed])].tolist())
    title = "t8: first merges, from the paper's dimensions"
    return Row(title, str(T8_MERGES), str(merges), merges == T8_MERGES)


def real_clusters(data: Path | None, name: str) -> Row:
    title, count = f"{name}: first clusters", len(CORRELATION_DIMENSIONS[name])
    if (loaded := _load(data, name)) is None:
        return Row(title, str(count), "", None, f"needs labelled/{name}.h5")
    found = pipeline.cluster(loaded[0], DensityGrid())
    ours = f"{found.count}, ARI {adjusted_rand_score(loaded[1], found.labels):.2f}"
    return Row(title, str(count), ours, found.count == count, "with the automatic grid")


def real_dimensions(data: Path | None, name: str) -> Row:
    theirs = np.sort(CORRELATION_DIMENSIONS[name])
    title, claim = f"{name}: D_2 of each cluster", f"{theirs[0]:.2f} to {theirs[-1]:.2f}"
    if (loaded := _load(data, name)) is None:
        return Row(title, claim, "", None, f"needs labelled/{name}.h5")
    cloud, truth = loaded
    _, shapes = measure(cloud, truth, len(theirs), np.full(2, np.inf))
    ours = np.sort(shapes.dimensions[:, rules.PAIRS])
    error = float(np.abs(ours - theirs).mean())
    found = f"{ours[0]:.2f} to {ours[-1]:.2f}, {error:.3f} off on average"
    return Row(title, claim, found, error <= 0.05, "clusters are paired in order of D_2")


def known_dimensions() -> Row:
    errors = {}
    for name, known in KNOWN.items():
        points = known.sample(0, 100_000)
        tree = build_hierarchy(Cloud.of(points), np.zeros(len(points), np.int32), 1, Space())
        errors[name] = float(tree.dimensions[0, tree.q == 2][0] - known.dimension(2))
    return Row(
        "Sets of known dimension, 100,000 points: error in D_2",
        "not in the paper",
        ", ".join(f"{name} {error:+.3f}" for name, error in errors.items()),
        max(map(abs, errors.values())) <= 0.06,
    )


def families(scale: int, seeds: int = SEEDS) -> Iterator[Row]:
    nine, fcho, single, complete = np.sum([_trial(seed, scale) for seed in range(seeds)], axis=0)
    name = f"D2-20K at {20_000 * scale:,} points"
    yield Row(f"{name}: first clusters", "9", f"9 in {nine} of {seeds} seeds", bool(nine == seeds))
    yield Row(
        f"{name}: the last merge joins crosses to rings",
        "FCHO yes; single and complete linkage no",
        f"of {seeds} seeds: FCHO {fcho}, single {single}, complete {complete}",
        bool(fcho == seeds and single == complete == 0),
    )


def _load(data: Path | None, name: str) -> tuple[Cloud, Array] | None:
    if data is None or not (path := data / "labelled" / f"{name}.h5").exists():
        return None
    with h5py.File(path) as file:
        return Cloud.of(file["points"][()]), file["truth"][()].astype(np.int32)


def _trial(seed: int, scale: int) -> list[bool]:
    """Whether grid-density finds the nine clusters, and whether each tree parts the families."""
    points, truth, family = d2_20k(seed, scale)
    cloud = Cloud.of(points)
    found = pipeline.cluster(cloud, DensityGrid())
    members = [np.flatnonzero(found.labels == label) for label in range(found.count)]
    if sorted(np.unique(truth[rows]).tolist() for rows in members) != [[i] for i in range(9)]:
        return [False] * 4
    trees = [build_hierarchy(cloud, found.labels, found.count, Space()).linkage]
    trees += _distance_trees([points[rows] for rows in members])
    rings = np.array([family[rows[0]] for rows in members])
    return [True, *(_parts(tree, rings) for tree in trees)]


def _distance_trees(clusters: list[Floats]) -> list[Floats]:
    """Single and complete linkage of whole clusters."""
    indexes = [Index(points) for points in clusters]
    hulls = [points[ConvexHull(points).vertices] for points in clusters]
    pairs = list(combinations(range(len(clusters)), 2))
    nearest = [np.sqrt(indexes[a].nearest(clusters[b], 1)[0].min()) for a, b in pairs]
    farthest = [cdist(hulls[a], hulls[b]).max() for a, b in pairs]
    return [linkage(nearest, "single"), linkage(farthest, "complete")]


def _parts(tree: Floats, family: Array) -> bool:
    halves = fcluster(tree, 2, "maxclust")
    return bool(((halves == halves[0]) == (family == family[0])).all())
