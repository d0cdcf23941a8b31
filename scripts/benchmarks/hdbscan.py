"""HDBSCAN: a whole fit in memory, beside quitefastmst's spanning tree alone and fast_hdbscan."""

import math
from dataclasses import replace
from itertools import chain
from statistics import geometric_mean

import numpy as np
from scenes.workloads import WORKLOADS
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

import mpi_cluster
from benchmarks.harness import SMALLER, Bench, Case, Row, Rows, beside, figure
from benchmarks.peers import MEAN_COLUMNS
from benchmarks.sweeps import SHAPES
from mpi_cluster.domain.blocks import Domain
from mpi_cluster.estimators.base import Estimator
from mpi_cluster.methods.hdbscan.spanning import span
from mpi_cluster.neighbours.tree import TreeIndex
from mpi_cluster.points.cloud import Cloud
from mpi_cluster.points.space import EUCLIDEAN

SIZE, MIN_SAMPLES = 1_000_000, 10
PEERS = ("quitefastmst", "fast_hdbscan")
TOLERANCE = 1e-6  # quitefastmst measures float32 points in float32


def peers(bench: Bench) -> Rows:
    """Every set is taken as Euclidean, which is all that the peers have."""
    made = (bench.workload(name, bench.size(SIZE // SMALLER.get(name, 1))) for name in WORKLOADS)
    ratios: dict[str, list[float]] = {f"x {name}": [] for name in PEERS}
    for case in chain(made, bench.real_sets()):
        points = case.points.astype(np.result_type(case.points, np.float32))
        row = _against(bench, replace(case, points=points, min_samples=MIN_SAMPLES), *PEERS)
        for name, found in ratios.items():
            if row[name] != "-" and points.shape[1] <= MEAN_COLUMNS:
                found.append(float(row[name]))
        yield row
    means = {name: figure(geometric_mean(found)) for name, found in ratios.items() if found}
    yield {"set": f"geometric mean, to {MEAN_COLUMNS} columns", **means}


def variations(bench: Bench) -> Rows:
    """Of min_samples and of size, and the hard shapes."""
    usual, rng = bench.workload("blobs3", bench.size(SIZE)), np.random.default_rng(bench.seed)
    cases = chain(
        (replace(usual, name=f"min_samples {k:,}", min_samples=k) for k in (2, 5, 30, 100, 1000)),
        (
            replace(bench.workload("blobs3", size), min_samples=MIN_SAMPLES)
            for size in (1000, 30_000)
        ),
        (Case(name, make(rng, bench.size(SIZE)), 1, MIN_SAMPLES) for name, make in SHAPES.items()),
    )
    for case in cases:
        yield _against(bench, case, "quitefastmst")


def tails(bench: Bench) -> Rows:
    """Skewed columns, and rows of many columns that repeat or lie in a periodic box."""
    rng, size = np.random.default_rng(bench.seed), bench.size(SIZE // 5)
    for dims in (3, 6, 10):
        shape = size, dims
        for name, points in {
            "log-normal": rng.lognormal(0, 2, shape),
            "log-normal, 40% zeros": rng.lognormal(0, 2, shape) * (rng.random(shape) < 0.6),
            "Cauchy": rng.standard_cauchy(shape),
        }.items():
            yield _against(bench, Case(name, points, 1, MIN_SAMPLES), "quitefastmst")
    for rows in (size // 25, size * 10 // 25):
        clumps = rng.random((20, 20))[rng.integers(20, size=rows)] + rng.normal(0, 0.02, (rows, 20))
        for name, points, periodic in (
            ("one-hot", np.eye(4)[rng.integers(4, size=(rows, 4))].reshape(rows, -1), None),
            ("8% ones", (rng.random((rows, 20)) < 0.08).astype(float), None),
            ("periodic clumps", clumps % 1, 1.0),
        ):
            model = mpi_cluster.HDBSCAN(MIN_SAMPLES, periodic=periodic)
            seconds = _time(bench, model, Case(name, points, 1, MIN_SAMPLES))
            shape_of = {"points": f"{rows:,}", "columns": str(points.shape[1])}
            yield {"set": name, **shape_of, "ours (s)": figure(seconds)}


def _time(bench: Bench, model: Estimator, case: Case) -> float:
    return bench.time(lambda: model.fit(case.points))[0]


def _against(bench: Bench, case: Case, *names: str) -> Row:
    seconds = _time(bench, mpi_cluster.HDBSCAN(case.min_samples), case)
    count, dims = case.points.shape
    row = {"set": case.name, "points": f"{count:,}", "columns": str(dims)}
    row["ours (s)"] = figure(seconds)
    found = {name: bench.peer(name, case) for name in names}
    for name, theirs in found.items():
        row |= beside(seconds, theirs, name)
    row["tree's weight"] = "-"
    if theirs := found["quitefastmst"]:
        ours, expected = _tree_weight(case), float(theirs[1])
        same = math.isclose(ours, expected, rel_tol=TOLERANCE)
        row["tree's weight"] = bench.verdict(None if same else f"{ours}, not {expected}", "equal")
    return row


def _tree_weight(case: Case) -> float:
    """In a basin, every point but the densest has an edge of its own core distance."""
    cloud = Cloud.of(np.ascontiguousarray(case.points))
    graph = span(cloud, TreeIndex(Domain(cloud, EUCLIDEAN)), case.min_samples)
    densest = np.full(graph.count, np.inf)
    np.minimum.at(densest, graph.basins, graph.cores)
    # SciPy drops the edges that close cycles. It takes 0 for no edge, and adds up repeated ones.
    ends, firsts = np.unique(np.sort(graph.ends, axis=1), axis=0, return_index=True)
    edges = coo_array((graph.levels[firsts] + 1e-300, ends.T.astype(np.int32)), (graph.count,) * 2)
    return math.fsum(np.r_[graph.cores, -densest, minimum_spanning_tree(edges).data])


SUITES = {
    "hdbscan": peers,
    "hdbscan-variations": variations,
    "hdbscan-tails": tails,
}
